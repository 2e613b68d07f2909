//! Child processes that cannot outlive this one.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// A process group that is killed when this value is dropped, or this process dies in any way.
///
/// Its leader is a shell that waits for a pipe from us to close, and then kills its own group.
/// Unlike `PR_SET_PDEATHSIG`, that also reaches a worker behind a wrapper script.
#[derive(Debug)]
pub struct ProcessGroup(Option<Child>);

impl ProcessGroup {
    /// Makes a group, which `command` joins when it is spawned.
    pub fn around(command: &mut Command) -> Self {
        let leader = Command::new("/bin/sh")
            .args(["-c", "trap '' HUP INT TERM; read line; kill -s KILL 0"])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .ok();
        command.process_group(leader.as_ref().map_or(0, |leader| leader.id() as i32));
        Self(leader)
    }

    pub fn kill(&mut self) {
        if let Some(mut leader) = self.0.take() {
            // `wait` closes the pipe first.
            leader.wait().ok();
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.kill();
    }
}
