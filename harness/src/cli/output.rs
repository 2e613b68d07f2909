//! What commands say.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write as _};

use anyhow::Result;

use super::Exit;
use crate::text;

/// Writes to standard output. A reader that stops early, as `head` does, is no error.
pub fn print(text: impl Display) -> Result<Exit> {
    match write!(io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(Exit::Fine),
    }
}

pub fn warn(warnings: impl IntoIterator<Item = impl AsRef<str>>) {
    for warning in warnings {
        say(&format!("warning: {}", warning.as_ref()));
    }
}

/// A line on standard error. Unlike `eprintln!`, it outlasts a terminal or pipe that has closed.
pub fn say(line: &str) {
    let line = ztensor::without_secrets(line);
    writeln!(io::stderr(), "{}", text::visible(&line)).ok();
}
