//! `zt`: inspects, verifies and converts tensor files.

mod convert;
mod info;
mod model;
mod terminal;
mod verify;

use std::io;
use std::process::ExitCode;

use clap::Parser;

/// Inspects, verifies and converts tensor files.
///
/// Reads .zt, safetensors, torch, pickle, npy, npz, GGUF, ONNX and HDF5, and sharded checkpoints.
#[derive(Parser)]
#[command(name = "zt", version)]
enum Command {
    /// List a model's tensors and metadata
    Info(info::Args),
    /// Read every tensor and check every stored checksum
    Verify(verify::Args),
    /// Write a model of any format as one .zt file
    Convert(convert::Args),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Info(args) => info::run(&args),
        Command::Verify(args) => verify::run(&args),
        Command::Convert(args) => convert::run(&args),
    };
    match outcome {
        Err(error) if !is_closed_pipe(&error) => {
            terminal::report(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Whoever reads our output has seen enough, as `head` does. The library's errors are never this.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
