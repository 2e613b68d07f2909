//! The axes of a group of cells: a `[[group]]` in a scenario file, and the flags of the same names.

use std::path::PathBuf;

use serde::Deserialize;

use super::values::{Count, Device, one_or_many};
use crate::model::{Backend, Cache, Distribution, Dtype, Scenario, Style};

/// Its cells are all combinations of its axes. An empty axis means that axis's default.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[command(next_help_heading = "Cells")]
pub struct Group {
    /// Contenders, or sets of them, as `ztbench list` names them [default: raw native]
    #[arg(long, value_name = "NAME", num_args = 1.., value_delimiter = ',')]
    #[serde(deserialize_with = "one_or_many")]
    pub formats: Vec<String>,

    /// Like `formats`, but left out without a row where they are not installed.
    #[arg(skip)]
    #[serde(deserialize_with = "one_or_many")]
    pub optional: Vec<String>,

    /// `false` writes each file once, untimed, which shortens a group that is about loads.
    #[arg(skip)]
    pub time_writes: Option<bool>,

    /// What a read has to deliver [default: full_load]
    #[arg(long, num_args = 1.., value_delimiter = ',')]
    #[serde(deserialize_with = "one_or_many")]
    pub scenario: Vec<Scenario>,

    /// The names and shapes of the tensors [default: mixed, or samples for blocks]
    #[arg(long, num_args = 1.., value_delimiter = ',')]
    #[serde(deserialize_with = "one_or_many")]
    pub dist: Vec<Distribution>,

    /// The values in the tensors [default: random]
    #[arg(long, value_name = "STYLE", num_args = 1.., value_delimiter = ',')]
    #[serde(deserialize_with = "one_or_many")]
    pub data_style: Vec<Style>,

    /// The size of the dataset in MiB; llama-1b and single have their own [default: 512]
    #[arg(long, value_name = "MB", num_args = 1.., value_delimiter = ',')]
    #[serde(deserialize_with = "one_or_many")]
    pub size: Vec<Count<{ 1 << 26 }>>,

    /// The element type, such as f32, f16, bf16 or i8 [default: that of the style]
    #[arg(long, value_name = "TYPE", num_args = 1.., value_delimiter = ',')]
    #[serde(deserialize_with = "one_or_many")]
    pub dtype: Vec<Dtype>,

    /// The length of the one tensor of `single` [default: 1000000000]
    #[arg(long, value_name = "N", num_args = 1..)]
    #[serde(deserialize_with = "one_or_many")]
    pub elements: Vec<Count<{ 1 << 44 }>>,

    /// Your own checkpoint instead of generated tensors; it is only read
    #[arg(long, value_name = "PATH", num_args = 1.., conflicts_with_all = ["size", "dist", "data_style", "dtype", "elements"])]
    #[serde(deserialize_with = "one_or_many")]
    pub model: Vec<PathBuf>,

    /// Whether the file is in the page cache [default: cold warm]
    #[arg(long, value_name = "STATE", num_args = 1.., value_delimiter = ',')]
    #[serde(deserialize_with = "one_or_many")]
    pub cache: Vec<Cache>,

    /// The threads of `blocks` [default: 4]
    #[arg(long, value_name = "N", num_args = 1.., value_delimiter = ',')]
    #[serde(deserialize_with = "one_or_many")]
    pub workers: Vec<Count<1024>>,

    /// The chunk size of the Zarr contenders in KiB [default: 1024]
    #[arg(long, value_name = "KB", num_args = 1.., value_delimiter = ',')]
    #[serde(deserialize_with = "one_or_many")]
    pub chunk_kb: Vec<Count<{ 1 << 30 }>>,

    /// What the Python contenders take and return [default: numpy, or torch on a GPU]
    #[arg(long, num_args = 1.., value_delimiter = ',')]
    #[serde(deserialize_with = "one_or_many")]
    pub backend: Vec<Backend>,

    /// Where the torch backend keeps its tensors: cpu, cuda or cuda:N [default: cpu]
    #[arg(long, num_args = 1.., value_delimiter = ',')]
    #[serde(deserialize_with = "one_or_many")]
    pub device: Vec<Device>,
}

/// `axis`, or `default` if it is empty.
pub(super) fn or<T: Clone>(axis: &[T], default: &[T]) -> Vec<T> {
    if axis.is_empty() { default } else { axis }.to_vec()
}

impl Group {
    pub(super) fn scenarios(&self) -> Vec<Scenario> {
        or(&self.scenario, &[Scenario::FullLoad])
    }

    pub(super) fn distributions(&self, scenario: Scenario) -> Vec<Distribution> {
        let default = match scenario {
            _ if !self.model.is_empty() => Distribution::Model,
            _ if !self.elements.is_empty() => Distribution::Single,
            Scenario::Blocks => Distribution::Samples,
            _ => Distribution::Mixed,
        };
        or(&self.dist, &[default])
    }

    pub(super) fn styles(&self) -> Vec<Style> {
        or(&self.data_style, &[Style::Random])
    }

    /// Takes the values of `flags` for the axes that scale or tune a group.
    pub(super) fn override_with(&mut self, flags: &Self) {
        if !flags.model.is_empty() {
            self.model.clone_from(&flags.model);
            (self.dist, self.data_style, self.size) = Default::default();
            (self.dtype, self.elements) = Default::default();
        } else if self.model.is_empty() {
            self.size = or(&flags.size, &self.size);
            // This style is defined by its types.
            if !self.data_style.contains(&Style::MixedDtype) {
                self.dtype = or(&flags.dtype, &self.dtype);
            }
            if self.dist.contains(&Distribution::Single) || !self.elements.is_empty() {
                self.elements = or(&flags.elements, &self.elements);
            }
        }
        self.cache = or(&flags.cache, &self.cache);
        self.workers = or(&flags.workers, &self.workers);
        self.chunk_kb = or(&flags.chunk_kb, &self.chunk_kb);
        // Neither of these two makes sense with just any value of the other.
        if !(flags.backend.is_empty() && flags.device.is_empty()) {
            self.backend.clone_from(&flags.backend);
            self.device.clone_from(&flags.device);
        }
    }
}
