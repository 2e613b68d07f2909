//! The command line. Each subcommand is a file with an `Args` and a `run`.

mod exit;
mod list;
mod peers;
mod worker;

use clap::{Parser, Subcommand};

pub use exit::Exit;

/// Benchmarks tensor file formats on this machine, and checks every byte that it times.
#[derive(Debug, Parser)]
#[command(name = "ztbench", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// List the contenders, sweeps, scenarios and datasets
    List(list::Args),
    /// Manage the Python contenders
    Peers(peers::Args),
    /// Serve the Rust contenders to a runner on standard input and output
    #[command(hide = true)]
    Worker,
}

/// Runs the command that the process's arguments name.
pub fn main() -> Exit {
    let outcome = match Cli::parse().command {
        Command::List(args) => list::run(args),
        Command::Peers(args) => peers::run(args),
        Command::Worker => worker::run(),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        Exit::of(&error)
    })
}
