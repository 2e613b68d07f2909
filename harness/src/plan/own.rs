//! The user's own loaders: as flags name them, and as the workers that run them.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::{self, Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::{json, to_value};
use ztbench_worker::writer_of;

use super::built_in::{CONTROL, SETS, set_names};
use super::{Count, Sweep, rehearsal};
use crate::client::WorkerCommand;
use crate::dataset::DatasetSpec;
use crate::model::{Distribution, unknown};
use crate::peers;

/// The interpreter of the user's functions, unless `--python` names another.
pub const PYTHON: &str = "python3";
pub(super) const USUAL_FORMAT: &str = "safetensors";
/// As `zt info` names them.
const FORMATS: [&str; 11] = [
    "safetensors",
    "zt",
    "torch",
    "gguf",
    "npz",
    "npy",
    "pickle",
    "onnx",
    "hdf5",
    "zarr",
    "flax",
];

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Your own loader")]
pub struct LoaderFlags {
    /// A Python function from a path to a mapping of arrays, as package.module:function or file.py:function; or the path of a worker program
    #[arg(long, value_name = "[NAME=]TARGET", num_args = 1..)]
    pub loader: Vec<String>,
    /// The format that the function is given [default: safetensors, or the model's own]. A number is instead the number of reads in `blocks` [default: 64]
    #[arg(long, value_name = "FORMAT")]
    pub reads: Option<Reads>,
    /// For a format of your own: a function of the tensors and a path
    #[arg(long, value_name = "NAME=TARGET", num_args = 1.., requires = "loader")]
    pub saver: Vec<String>,
    /// The interpreter for your functions and the Python contenders [default: python3, and the installed peers]
    #[arg(long, value_name = "PATH")]
    pub python: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub enum Reads {
    Format(Format),
    Blocks(Count<1_000_000>),
}

/// One of the formats that `zt info` names.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Format(pub(super) String);

/// A Python function.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Target {
    /// A dotted name, or the path of a source file.
    module: String,
    function: String,
}

/// A contender that is a pair of Python functions.
#[derive(Clone, Debug)]
pub struct Functions {
    pub load: Target,
    pub save: Option<Target>,
    pub reads: Option<Format>,
    pub env: Vec<(OsString, OsString)>,
    /// Where relative paths start, and imports look first.
    pub folder: PathBuf,
}

/// A copy of the user's repository at one revision. All its paths are canonical.
#[derive(Clone, Debug)]
pub struct Checkout {
    pub repository: PathBuf,
    /// It holds the sources and the environment, and nothing else.
    pub folder: PathBuf,
    pub sources: PathBuf,
    pub environment: Option<peers::Overlay>,
}

impl LoaderFlags {
    /// Takes back a positional argument that followed `--loader`, which takes any number of values.
    pub fn take_stray(&mut self) -> Option<PathBuf> {
        let is_loader = |it: &str| it.parse::<Target>().is_ok() || is_program(Path::new(it));
        let lists = [&mut self.loader, &mut self.saver].into_iter();
        let mut longer = lists.filter(|list| list.len() > 1);
        let stray = longer.find_map(|list| list.pop_if(|it| !is_loader(split_name(it).1)));
        stray.map(PathBuf::from)
    }

    pub fn format(&self) -> Option<Format> {
        match &self.reads {
            Some(Reads::Format(format)) => Some(format.clone()),
            _ => None,
        }
    }

    pub fn block_reads(&self) -> Option<Count<1_000_000>> {
        match self.reads {
            Some(Reads::Blocks(count)) => Some(count),
            _ => None,
        }
    }
}

impl Sweep {
    /// Defines the loaders that `flags` name, and gives their names. No group has them yet.
    pub fn define_loaders(&mut self, flags: &LoaderFlags) -> Result<Vec<String>> {
        let folder = env::current_dir().context("cannot find the working folder")?;
        let mut names = Vec::new();
        for given in &flags.loader {
            let (name, target) = split_name(given);
            if !target.contains(':') && target.contains('/') && !target.ends_with(".py") {
                let stem = Path::new(target).file_stem().unwrap_or_default();
                let name = name.map_or(stem.to_string_lossy().into_owned(), str::to_owned);
                self.check_new_name(&name)?;
                let command = WorkerCommand {
                    folder: Some(folder.clone()),
                    ..WorkerCommand::new(folder.join(target), [""; 0])
                };
                self.contenders.insert(name.clone(), command);
                names.push(name);
                continue;
            }
            let load: Target = target.parse().map_err(|it| anyhow!("--loader: {it}"))?;
            let modules = flags.loader.iter().map(|it| split_name(it).1.parse());
            let is_alike = |it: &Target| it.default_name(false) == load.default_name(false);
            let is_shared = modules.flatten().filter(is_alike).count() > 1;
            let name = name.map_or_else(|| load.default_name(is_shared), str::to_owned);
            self.check_new_name(&name)?;
            let functions = Functions {
                load,
                save: None,
                reads: flags.format(),
                env: Vec::new(),
                folder: folder.clone(),
            };
            self.functions.insert(name.clone(), functions);
            names.push(name);
        }
        ensure!(
            flags.format().is_none() || names.iter().any(|it| self.functions.contains_key(it)),
            "--reads names the format of a function that --loader names, and there is none"
        );
        // They load whole files, and so must their rivals.
        self.part_bytes = self.part_bytes.filter(|_| names.is_empty());
        for given in &flags.saver {
            let (name, target) = split_name(given);
            let only = Some(&*names[0]).filter(|_| names.len() == 1);
            let name = (name.or(only)).context("--saver needs NAME=, to tell whose it is")?;
            let mut functions = self.functions.iter_mut();
            let Some((_, functions)) = functions.find(|it| it.0.eq_ignore_ascii_case(name)) else {
                let known = self.functions.keys().map(String::as_str);
                bail!("--saver: {}", unknown("loader function", name, known));
            };
            functions.save = Some(target.parse().map_err(|it| anyhow!("--saver: {it}"))?);
        }
        Ok(names)
    }

    /// Refuses what cannot be the name of one more contender of the user's.
    pub(super) fn check_new_name(&self, name: &str) -> Result<()> {
        let plain = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '.');
        ensure!(
            name.starts_with(char::is_alphanumeric) && name.chars().all(plain) && name.len() <= 64,
            "a contender's name is up to 64 letters, digits, `_`, `-` and `.`, not {name:?}"
        );
        ensure!(
            set_names().all(|set| !set.eq_ignore_ascii_case(name)),
            "`{name}` is the name of a set of contenders"
        );
        ensure!(!self.is_own(name), "contender `{name}` is defined twice");
        Ok(())
    }

    pub fn has_functions(&self) -> bool {
        !self.functions.is_empty()
    }

    /// Whether the user has defined a contender of this name.
    pub fn is_own(&self, name: &str) -> bool {
        let mut own = self.contenders.keys().chain(self.functions.keys());
        own.any(|it| it.to_lowercase() == name.to_lowercase())
    }

    /// The worker of each contender of the user's: as it lies there, or in a `checkout`.
    pub fn own_workers(
        &self,
        python: Option<&Path>,
        checkout: Option<&Checkout>,
    ) -> Result<BTreeMap<String, WorkerCommand>> {
        let mut workers = BTreeMap::new();
        for (name, command) in &self.contenders {
            let moved = checkout.map_or(Ok(command.clone()), |it| it.command(command));
            let moved = moved.with_context(|| format!("contender `{name}`"))?;
            workers.insert(name.clone(), moved);
        }
        for (name, functions) in &self.functions {
            let format = self.format_given_to(functions);
            let worker = functions.worker(name, format, python, checkout)?;
            workers.insert(name.clone(), worker);
        }
        Ok(workers)
    }

    /// The format that `functions` is mostly given, unless it writes its own files.
    pub(super) fn format_given_to(&self, functions: &Functions) -> Option<String> {
        let named = functions.reads.clone().map(|it| it.0);
        let mut as_is = self.groups.iter().filter(|(group, _)| group.as_is);
        let model = || format_of(as_is.find_map(|(group, _)| group.model.first())?);
        let format = named.or_else(model).unwrap_or(USUAL_FORMAT.into());
        functions.save.is_none().then_some(format)
    }
}

/// `None` for a model that cannot be read, which planning reports.
pub(super) fn format_of(model: &Path) -> Option<String> {
    let spec = DatasetSpec {
        distribution: Distribution::Model,
        model: Some(model.to_owned()),
        ..DatasetSpec::default()
    };
    Some(spec.layout().ok()?.checkpoint?.info.format)
}

impl Functions {
    fn worker(
        &self,
        name: &str,
        format: Option<String>,
        python: Option<&Path>,
        checkout: Option<&Checkout>,
    ) -> Result<WorkerCommand> {
        let in_copy = |path: &Path| checkout.and_then(|it| it.place_of(path));
        let environment = checkout.and_then(|it| it.environment.as_ref());
        let mut paths = Vec::from_iter(environment.map(|it| it.packages.clone()));
        for folder in [&self.folder, &env::current_dir()?] {
            match in_copy(folder) {
                Some(copy) => paths.extend([copy.clone(), copy.join("src")]),
                None => paths.push(folder.clone()),
            }
        }
        let describe = |target: &Target| {
            let file = target.is_file().then(|| self.folder.join(&target.module));
            let file = file.map(|file| match in_copy(&file).filter(|it| it.exists()) {
                Some(copy) => Ok(copy),
                None => {
                    (file.canonicalize()).with_context(|| format!("cannot read {}", target.module))
                }
            });
            let (module, function) = (&target.module, &target.function);
            let file = to_value(file.transpose()?)?;
            anyhow::Ok(json!({"module": module, "function": function, "file": file}))
        };
        let reads = self.reads.as_ref().map(|it| it.0.as_str());
        let writer = writer_of(reads.unwrap_or(USUAL_FORMAT));
        let argument = json!({
            "name": name,
            "load": describe(&self.load)?,
            "save": self.save.as_ref().map(describe).transpose()?,
            "reads": reads,
            "file_of": self.save.is_none().then_some(writer),
            "rehearsal": to_value(format.as_deref().map(rehearsal::folder).transpose()?)?,
            "paths": to_value(paths)?,
            "repository": to_value(checkout.map(|it| &it.repository))?,
            "copy": to_value(checkout.map(|it| &it.folder))?,
        });
        let python = match environment {
            Some(environment) => environment.python(),
            None => interpreter(python)?,
        };
        let start = in_copy(&self.folder).filter(|it| it.is_dir());
        let start = start.or(checkout.map(|it| it.sources.clone()));
        Ok(WorkerCommand {
            env: self.env.clone(),
            folder: Some(start.unwrap_or(self.folder.clone())),
            ..WorkerCommand::new(python, [peers::worker()?, argument.to_string().into()])
        })
    }
}

/// What `--python` means from any folder. A link is not followed, since it may make an environment.
pub fn interpreter(python: Option<&Path>) -> Result<PathBuf> {
    let python = python.unwrap_or(Path::new(PYTHON));
    match python.components().count() {
        1 => Ok(python.to_owned()),
        _ => Ok(path::absolute(python)?),
    }
}

impl Checkout {
    /// Where `path` lies in the copy, if it is part of the repository. It need not exist.
    fn place_of(&self, path: &Path) -> Option<PathBuf> {
        // Its last part may be a link that leads out of the repository.
        let mut folders = path.ancestors().skip(usize::from(!path.is_dir()));
        let (known, real) = folders.find_map(|it| Some((it, it.canonicalize().ok()?)))?;
        let inside = real.strip_prefix(&self.repository).ok()?;
        let parts = inside.iter().chain(path.strip_prefix(known).ok()?);
        Some(self.sources.iter().chain(parts).collect())
    }

    /// `command`, run from this copy.
    fn command(&self, command: &WorkerCommand) -> Result<WorkerCommand> {
        let moved = |path: &Path| {
            let is_interpreter = path.ancestors().any(|it| it.join("pyvenv.cfg").exists());
            let copy = (path.is_absolute() && !is_interpreter).then(|| self.place_of(path));
            copy.flatten().unwrap_or(path.to_owned())
        };
        let mut copy = WorkerCommand {
            program: moved(&command.program),
            args: Vec::from_iter(command.args.iter().map(|it| moved(it.as_ref()).into())),
            folder: command.folder.as_deref().map(moved),
            env: Vec::from_iter(self.environment.iter().flat_map(peers::Overlay::variables)),
        };
        copy.env.extend(command.env.iter().cloned());
        let has_moved_script = copy.folder != command.folder && !command.args.is_empty();
        ensure!(
            copy.program != command.program || copy.args != command.args || has_moved_script,
            "its program is no part of this repository, so every revision would run the same code"
        );
        ensure!(
            copy.program == command.program || copy.program.exists(),
            "the revision has no {}; give --install a command that builds it",
            (copy.program.strip_prefix(&self.sources)?).display()
        );
        Ok(copy)
    }
}

impl Target {
    fn is_file(&self) -> bool {
        self.module.ends_with(".py")
    }

    /// The module's. The function's is added where that alone `is_ambiguous`, or is built in.
    pub(super) fn default_name(&self, is_ambiguous: bool) -> String {
        let file = self.module.rsplit('/').next().unwrap_or_default();
        let module = file.strip_suffix(".py").unwrap_or(file).replace(' ', "_");
        let module = module.trim_start_matches('_');
        let members = SETS.iter().flat_map(|(_, members)| members.iter().copied());
        let others = FORMATS.into_iter().chain(["raw", CONTROL]);
        let mut built_in = members
            .chain(others)
            .chain(set_names())
            .chain(peers::names());
        match is_ambiguous || built_in.any(|it| it.eq_ignore_ascii_case(module)) {
            true => format!("{module}.{}", self.function),
            false => module.to_owned(),
        }
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_name = |name: &str| {
            let is_word = |it: &str| it.chars().all(|c| c.is_alphanumeric() || c == '_');
            name.split('.').all(|it| !it.is_empty() && is_word(it))
        };
        let (module, function) = text.trim().rsplit_once(':').unwrap_or_default();
        let target = Self {
            module: module.to_owned(),
            function: function.to_owned(),
        };
        let is_valid = is_name(function) && (target.is_file() || is_name(module));
        let mistake =
            || format!("expected package.module:function or file.py:function, not {text:?}");
        is_valid.then_some(target).ok_or_else(mistake)
    }
}

impl TryFrom<String> for Target {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = FORMATS.into_iter().find(|it| it.eq_ignore_ascii_case(text));
        let all = FORMATS.join(", ");
        known.map(|it| Self(it.to_owned())).ok_or(format!(
            "unknown format {text:?}; there are {all}, and one of your own needs a saver instead"
        ))
    }
}

impl TryFrom<String> for Format {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl FromStr for Reads {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.starts_with(|c: char| c.is_ascii_digit()) {
            true => text.parse().map(Self::Blocks),
            false => text.parse().map(Self::Format),
        }
    }
}

/// Splits `[NAME=]TARGET`. A path may hold `=` too.
fn split_name(given: &str) -> (Option<&str>, &str) {
    match given.split_once('=') {
        Some((name, target)) if !name.contains(['/', ':']) => (Some(name), target),
        _ => (None, given),
    }
}

fn is_program(path: &Path) -> bool {
    let is_executable = rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok();
    path.extension().is_none() && path.is_file() && is_executable
}
