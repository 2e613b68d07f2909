//! `zt`: inspects, verifies, compares and converts tensor files.

mod convert;
mod diff;
mod folder;
mod info;
mod json;
mod model;
mod number;
mod prefetch;
mod state;
mod terminal;
mod verify;

use std::process::ExitCode;

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use clap_complete::Shell;

/// Inspects, verifies, compares and converts tensor files.
///
/// Reads .zt, safetensors, torch, pickle, npy, npz, GGUF, ONNX, HDF5, Zarr, Orbax, TensorFlow and Flax, and sharded checkpoints.
/// Writes .zt, safetensors, GGUF and npz.
#[derive(Parser)]
#[command(name = "zt", version)]
enum Command {
    /// List a model's tensors, its metadata, and its parameters and bytes by type
    #[command(after_help = "Examples:
  zt info model.safetensors
  zt info path/to/model --json --sha256
  zt info hf://HuggingFaceTB/SmolLM2-135M-Instruct")]
    Info(info::Args),

    /// Read every tensor and check every stored checksum
    #[command(after_help = "Examples:
  zt verify checkpoint.pt
  zt verify runs/checkpoint-* --finite")]
    Verify(verify::Args),

    /// Write a model of any format as .zt, safetensors, GGUF or npz
    #[command(after_help = "Examples:
  zt convert pytorch_model.bin -o model.safetensors
  zt convert path/to/model -o out/model.safetensors --max-shard-size 5GB
  zt convert path/to/model -o smaller/ --planes
  zt convert last.ckpt -o model.safetensors --select state_dict --dtype bf16")]
    Convert(convert::Args),

    /// Compare the names, types, shapes and values of two models, in any formats
    #[command(
        after_help = "Exits with 0 if the tensors are equal, 1 if not, and 2 if a model cannot be read.

Examples:
  zt diff pytorch_model.bin model.safetensors
  zt diff f32.safetensors bf16.safetensors --rtol 0.004"
    )]
    Diff(diff::Args),

    /// Read a model into the page cache, as far as it fits, so that the next load is warm
    #[command(after_help = "Examples:
  zt prefetch path/to/model & python serve.py
  zt prefetch HuggingFaceTB/SmolLM2-135M-Instruct")]
    Prefetch(prefetch::Args),

    /// Print the script that completes zt's commands and options in a shell
    #[command(after_help = "Examples:
  source <(zt completions bash)
  zt completions fish > ~/.config/fish/completions/zt.fish")]
    Completions {
        /// The shell that will run the script
        shell: Shell,
    },
}

fn main() -> ExitCode {
    let command = Command::try_parse().unwrap_or_else(|error| {
        // The message quotes arguments, so it is made again of ones without secrets.
        let shown = std::env::args_os().map(ztensor::display_name);
        Command::try_parse_from(shown).err().unwrap_or(error).exit()
    });
    run(&command).unwrap_or_else(|error| {
        terminal::report_error(&error);
        // As with cmp and diff, 1 says that the two differ.
        ExitCode::from(if let Command::Diff(_) = command { 2 } else { 1 })
    })
}

fn run(command: &Command) -> Result<ExitCode> {
    match command {
        Command::Info(args) => info::run(args)?,
        Command::Verify(args) => return Ok(verify::run(args)),
        Command::Convert(args) => match args.conflict() {
            Some(problem) => clap::Error::raw(ErrorKind::ArgumentConflict, problem + "\n").exit(),
            None => convert::run(args)?,
        },
        Command::Diff(args) => return diff::run(args),
        Command::Prefetch(args) => prefetch::run(args)?,
        Command::Completions { shell } => {
            // Into memory, since the generator panics on a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Command::command(), "zt", &mut script);
            terminal::print(|out| out.write_all(&script))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
