//! A worker made of one function that loads, and perhaps one that saves.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::{Value, json};
use smallvec::SmallVec;

use crate::protocol::{Digest, Measurement, Mode};
use crate::{Delivered, Runner, Timer, Unsupported, usage};

/// A tensor's bytes, little-endian and row-major, and what they stand for.
#[derive(Clone, Debug)]
pub struct Tensor<'a> {
    pub name: Cow<'a, str>,
    /// `f64`, `f32`, `f16`, `bf16`, `i64` to `i8`, `u64` to `u8`, or `bool`, in any letter case.
    pub dtype: String,
    pub shape: SmallVec<[usize; 4]>,
    pub data: &'a [u8],
}

impl<'a> Tensor<'a> {
    pub fn new(
        name: impl Into<Cow<'a, str>>,
        dtype: impl Display,
        shape: &[usize],
        data: &'a [u8],
    ) -> Self {
        Self {
            name: name.into(),
            dtype: dtype.to_string(),
            shape: shape.into(),
            data,
        }
    }
}

impl<'a> Delivered<'a> for &'a Tensor<'_> {
    fn data(&self) -> &'a [u8] {
        self.data
    }

    fn digest(&self) -> Digest {
        Digest {
            name: self.name.to_string(),
            dtype: self.dtype.to_lowercase(),
            shape: self.shape.iter().map(|&extent| extent as u64).collect(),
            crc32: crc32fast::hash(self.data),
        }
    }
}

impl Timer<'_> {
    /// Ends a [`Loader`]'s load. The tensors count as views if over a hundredth of their bytes lie
    /// in a mapped file.
    pub fn deliver<'a>(self, tensors: impl IntoIterator<Item = Tensor<'a>>) -> Measurement {
        let tensors = Vec::from_iter(tensors);
        let measurement = self.finish(Mode::Owned, &tensors);
        let files = usage::mapped_files();
        let (mut all, mut mapped) = (0, 0);
        for Tensor { data, .. } in &tensors {
            all += data.len();
            if files.iter().any(|it| it.contains(&data.as_ptr().addr())) {
                mapped += data.len();
            }
        }
        let mode = (mapped > all / 100).then_some(Mode::View);
        Measurement {
            mode: mode.or(measurement.mode),
            ..measurement
        }
    }
}

/// The built-in contender that writes files of `format` for others to read.
pub fn writer_of(format: &str) -> &str {
    match format {
        "zt" => "ztensor",
        // The Rust one writes no numpy arrays.
        "pickle" => "py_pickle",
        _ => format,
    }
}

type Save = dyn Fn(&[Tensor], &Path) -> Result<()>;

/// One contender, under whichever name the user gives it.
pub struct Loader {
    format: String,
    version: String,
    save: Option<Box<Save>>,
}

/// The part of a job that whole loads need.
#[derive(Deserialize)]
struct Job {
    action: String,
    path: PathBuf,
    as_is: Option<Vec<PathBuf>>,
    manifest: PathBuf,
    scenario: Option<String>,
    selection: Option<HashSet<String>>,
    #[serde(default)]
    hold: bool,
}

#[derive(Deserialize)]
struct Manifest {
    spool: PathBuf,
    tensors: Vec<Spooled>,
}

#[derive(Deserialize)]
struct Spooled {
    name: String,
    dtype: String,
    shape: Vec<usize>,
    offset: usize,
    length: usize,
}

impl Loader {
    /// It is given files of `format`, as `zt info` names it.
    pub fn reading(format: &str) -> Self {
        Self {
            format: format.to_lowercase(),
            version: String::new(),
            save: None,
        }
    }

    /// It reads a `format` of its own, which `save` writes. `save` need not sync.
    pub fn with_saver(
        format: &str,
        save: impl Fn(&[Tensor], &Path) -> Result<()> + 'static,
    ) -> Self {
        Self {
            save: Some(Box::new(save)),
            ..Self::reading(format)
        }
    }

    /// The version that rows show, such as `env!("CARGO_PKG_VERSION")`.
    pub fn version(self, version: &str) -> Self {
        let version = version.to_owned();
        Self { version, ..self }
    }

    /// Serves `ztbench` on standard input and output. The timer is running when `load` is called,
    /// and `load` ends with [`Timer::deliver`].
    pub fn serve(self, load: impl Fn(&Path, Timer) -> Result<Measurement>) -> Result<()> {
        let describe = |names: &[String]| names.iter().map(|name| self.describe(name)).collect();
        let sample = |job: Job, runner: &mut Runner| match job.action.as_str() {
            "write" => self.write(&job, runner),
            _ => read(&job, runner, &load),
        };
        crate::serve(io::stdin().lock(), io::stdout(), describe, sample)
    }

    fn describe(&self, name: &str) -> Value {
        json!({
            "name": name,
            "library": name,
            "loader": name,
            "version": self.version,
            "format": self.format,
            "extension": self.format,
            "reads": [self.format],
            "file_of": self.save.is_none().then(|| writer_of(&self.format)),
            "scenarios": ["full_load", "zero_copy", "fastest", "selective"],
        })
    }

    fn write(&self, job: &Job, runner: &mut Runner) -> Result<()> {
        let save = self.save.as_ref().context("this loader has no saver")?;
        let manifest: Manifest = serde_json::from_slice(&fs::read(&job.manifest)?)?;
        let spool = fs::read(&manifest.spool)?;
        let tensors = Vec::from_iter(manifest.tensors.iter().map(|it| {
            let data = &spool[it.offset..][..it.length];
            Tensor::new(&it.name, &it.dtype, &it.shape, data)
        }));
        let measurement = runner.time(false, |timer| {
            save(&tensors, &job.path)?;
            Ok(timer.stop())
        })?;
        runner.done(measurement)
    }
}

fn read(
    job: &Job,
    runner: &mut Runner,
    load: impl Fn(&Path, Timer) -> Result<Measurement>,
) -> Result<()> {
    // A model's folder that holds one file of tensors stands for that file.
    let path = match job.as_is.as_deref() {
        Some([file]) => file,
        _ => &job.path,
    };
    let mut measurement = runner.time(job.hold, |timer| load(path, timer))?;
    if job.scenario.as_deref() == Some("zero_copy") && measurement.mode != Some(Mode::View) {
        bail!(Unsupported("the loader gives no views".into()));
    }
    if let Some(names) = &job.selection {
        measurement.tensors.retain(|it| names.contains(&it.name));
        measurement.note = Some("the loader loads the whole file".into());
    }
    runner.done(measurement)
}
