//! The axes of a group of cells. Each is declared once, as a flag and as the key of that name in a
//! scenario file's `[[group]]`.

use std::path::PathBuf;

use serde::Deserialize;

use super::values::{Count, Device, one_or_many};
use super::{DatasetPlan, Loader, Plan};
use crate::model::{Backend, Cache, Distribution, Dtype, Scenario, Storage, Style, Task};

/// Declares [`Group`]. An axis with `when` tunes cells: a flag replaces the sweep's values, and
/// the test tells whether a planned cell feels it.
macro_rules! axes {
    ($($(#[$meta:meta])* $axis:ident: $Value:ty $(, when $applies:expr)?;)+) => {
        /// Its cells are all combinations of its axes. An empty axis means that axis's default.
        #[derive(Clone, Debug, Default, PartialEq, Deserialize, clap::Args)]
        #[serde(default, deny_unknown_fields)]
        #[command(next_help_heading = "Cells")]
        pub struct Group {
            $(
                #[arg(long, num_args = 1..)]
                $(#[$meta])*
                #[serde(deserialize_with = "one_or_many")]
                pub $axis: Vec<$Value>,
            )+

            /// With --model: time the loaders on your very files, and write nothing
            #[arg(long, requires = "model")]
            pub as_is: bool,

            /// Like `formats`, but left out without a row where they are not installed.
            #[arg(skip)]
            #[serde(deserialize_with = "one_or_many")]
            pub optional: Vec<String>,

            /// `false` leaves the writes untimed, which shortens a group that is about loads.
            #[arg(skip)]
            pub time_writes: Option<bool>,

            /// The baseline of its races, in place of the sweep's.
            #[arg(skip)]
            pub baseline: Option<String>,
        }

        impl Group {
            fn replace_tuning_axes(&mut self, flags: &Self) {
                $($(
                    let _: Applies = $applies;
                    self.$axis = or(&flags.$axis, &self.$axis);
                )?)+
            }

            /// The flags among these that no cell of `plan` feels.
            pub fn idle_flags(&self, plan: &Plan) -> Vec<String> {
                let mut idle = Vec::new();
                $($(
                    if !self.$axis.is_empty() && !plan.has_cell($applies) {
                        idle.push(format!("--{}", stringify!($axis).replace('_', "-")));
                    }
                )?)+
                idle
            }
        }
    };
}

/// A test of a cell's dataset and task, and of its reader or its writer.
pub(super) type Applies = fn(&DatasetPlan, Task, &Loader) -> bool;

axes! {
    /// Contenders, or sets of them, as `ztbench list` names them [default: raw native]
    #[arg(value_name = "NAME", value_delimiter = ',')]
    formats: String;

    /// What a read has to deliver [default: full_load]
    #[arg(value_delimiter = ',')]
    scenario: Scenario;

    /// The names and shapes of the tensors [default: mixed, or samples for blocks]
    #[arg(value_delimiter = ',')]
    dist: Distribution;

    /// The values in the tensors [default: random]
    #[arg(value_name = "STYLE", value_delimiter = ',')]
    data_style: Style;

    /// The size of the dataset in MiB; llama-1b and single have their own [default: 512]
    #[arg(value_name = "MB", value_delimiter = ',')]
    size: Count<{ 1 << 26 }>, when |dataset, _, _| dataset.key.size_mb.is_some();

    /// The element type [default: that of the style]
    #[arg(value_name = "TYPE", value_delimiter = ',')]
    dtype: Dtype, when |dataset, _, _| dataset.spec.dtype.is_some();

    /// The length of the one tensor of `single` [default: 1000000000]
    #[arg(value_name = "N")]
    elements: Count<{ 1 << 44 }>, when |dataset, _, _| dataset.key.elements.is_some();

    /// Your own checkpoint by path or URL, or OWNER/REPO in the Hugging Face cache; it is only read
    #[arg(value_name = "PATH", conflicts_with_all = ["size", "dist", "data_style", "dtype", "elements"])]
    model: PathBuf, when |dataset, _, _| dataset.checkpoint.is_some();

    /// What the page cache holds of the file [default: cold warm]
    #[arg(value_name = "STATE", value_delimiter = ',')]
    cache: Cache, when |_, task, _| task.cache != Some(Cache::Remote);

    /// The disk as it is (local), or emulated: cloud-disk, network, bucket, or your own, such as delay=2ms,stream=200MiB,total=1GiB [default: local]
    #[arg(value_name = "NAME")]
    storage: Storage, when |_, task, _| task.cache != Some(Cache::Remote);

    /// The threads of `blocks` [default: 4]
    #[arg(value_name = "N", value_delimiter = ',')]
    workers: Count<1024>, when |_, task, _| task.workers.is_some();

    /// The processes that load at once, timed until the last is done [default: 1, or 2 for tensor_parallel]
    #[arg(value_name = "N", value_delimiter = ',')]
    processes: Count<256>, when |_, _, _| true;

    /// The chunk size of the Zarr contenders in KiB [default: 1024]
    #[arg(value_name = "KB", value_delimiter = ',')]
    chunk_kb: Count<{ 1 << 30 }>, when |_, _, loader| loader.key.chunk_kb.is_some();

    /// What the Python contenders take and return [default: numpy, or torch on a GPU]
    #[arg(value_delimiter = ',')]
    backend: Backend, when |_, _, loader| loader.key.backend.is_some();

    /// Where the torch backend keeps its tensors: cpu, cuda or cuda:N [default: cpu]
    #[arg(value_delimiter = ',')]
    device: Device, when |_, _, loader| loader.key.backend.is_some();

    /// Deliver floating-point tensors in this type: f64, f32, f16 or bf16. A rival casts as its users would
    #[arg(value_name = "DTYPE", value_delimiter = ',')]
    cast: Dtype, when |_, task, _| task.cast.is_some();
}

/// `axis`, or `default` if it is empty.
pub(super) fn or<T: Clone>(axis: &[T], default: &[T]) -> Vec<T> {
    if axis.is_empty() { default } else { axis }.to_vec()
}

impl Group {
    pub(super) fn scenarios(&self) -> Vec<Scenario> {
        match self.dist[..] {
            [Distribution::Training] => or(&self.scenario, &[Scenario::Checkpoint]),
            _ => or(&self.scenario, &[Scenario::FullLoad]),
        }
    }

    pub(super) fn trains(&self) -> bool {
        self.scenarios() == [Scenario::Checkpoint]
    }

    pub(super) fn distributions(&self, scenario: Scenario) -> Vec<Distribution> {
        let default = match scenario {
            _ if !self.model.is_empty() => Distribution::Model,
            _ if !self.elements.is_empty() => Distribution::Single,
            Scenario::Checkpoint => Distribution::Training,
            Scenario::Blocks => Distribution::Samples,
            _ => Distribution::Mixed,
        };
        or(&self.dist, &[default])
    }

    pub(super) fn styles(&self) -> Vec<Style> {
        or(&self.data_style, &[Style::Random])
    }

    pub(super) fn starts_up(&self) -> bool {
        self.scenario == [Scenario::Startup]
    }

    pub(super) fn names_remote(&self) -> bool {
        self.cache.contains(&Cache::Remote)
    }

    /// Whether it leaves the choice of contenders to us.
    pub(super) fn names_nobody(&self) -> bool {
        self.formats.is_empty() && self.optional.is_empty()
    }

    /// Takes the values of `flags` for the axes that scale or tune a group, where they make sense.
    pub(super) fn override_with(&mut self, flags: &Self) {
        let mut flags = flags.clone();
        // A training state is always generated.
        if self.trains() {
            flags.model.clear();
        }
        if !flags.model.is_empty() {
            (self.model, self.as_is) = (flags.model.clone(), self.as_is || flags.as_is);
            (self.dist, self.data_style, self.size) = Default::default();
            (self.dtype, self.elements) = Default::default();
        }
        if !self.model.is_empty() {
            (flags.size, flags.dtype) = Default::default();
        }
        // This style is defined by its types.
        if self.data_style.contains(&Style::MixedDtype) {
            flags.dtype.clear();
        }
        if !self.dist.contains(&Distribution::Single) && self.elements.is_empty() {
            flags.elements.clear();
        }
        // Neither of these two makes sense with just any value of the other.
        if !(flags.backend.is_empty() && flags.device.is_empty()) {
            (self.backend, self.device) = Default::default();
        }
        self.replace_tuning_axes(&flags);
    }
}

impl Plan {
    pub fn has_cell(&self, applies: Applies) -> bool {
        self.reads().any(|(dataset, race, cell)| {
            let mut loaders = dataset.files[cell.file].writer.iter().chain([&cell.loader]);
            loaders.any(|loader| applies(dataset, race.task, loader))
        })
    }
}
