//! How to start a worker.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{env, io};

use super::{Limits, Worker};
use crate::model::SampleError;
use crate::protocol::{self, Contender, Reply, Request};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct WorkerCommand {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    /// Where it starts, if not in our working folder.
    pub folder: Option<PathBuf>,
}

/// What a worker says about itself.
#[derive(Clone, Debug)]
pub struct Description {
    pub protocol: u32,
    pub contenders: Vec<Contender>,
    pub debug_build: Option<bool>,
}

impl WorkerCommand {
    pub fn new(
        program: impl Into<PathBuf>,
        args: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        Self {
            program: program.into(),
            args: args.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }

    /// The worker inside this very binary.
    pub fn built_in() -> io::Result<Self> {
        // This link keeps working when a rebuild replaces the binary in the middle of a sweep.
        let link = PathBuf::from(format!("/proc/{}/exe", std::process::id()));
        let program = env::current_exe()?;
        let usable = link.read_link().is_ok_and(|target| target == program);
        Ok(Self::new(if usable { link } else { program }, ["worker"]))
    }

    pub(super) fn to_command(&self) -> Command {
        // Our binary by its own name while that still exists, so that `top` shows what a worker is.
        let target = self.program.read_link().ok();
        let target = target.filter(|target| self.program.starts_with("/proc") && target.exists());
        let mut command = Command::new(target.as_ref().unwrap_or(&self.program));
        command.args(&self.args).envs(self.env.iter().cloned());
        command.env(crate::remote::IGNORE_CACHE, "1");
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        command
    }

    /// Asks the worker for its contenders. `names` are those that the user asked for.
    pub fn describe(&self, names: &[String], time: Duration) -> Result<Description, SampleError> {
        let request = Request::Describe {
            protocol: protocol::VERSION,
            names: names.to_vec(),
        };
        match Worker::spawn(self, Limits::of_time(time))?.ask(&request)? {
            Reply::Description {
                protocol,
                contenders,
                debug_build,
            } => Ok(Description {
                protocol,
                contenders,
                debug_build,
            }),
            _ => Err(SampleError::Failed(
                "the worker did not answer `describe` with `description`".into(),
            )),
        }
    }
}
