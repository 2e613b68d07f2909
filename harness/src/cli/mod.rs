//! The command line. Each subcommand is a file with an `Args` and a `run`.

mod compare;
mod exit;
mod export;
mod history;
mod list;
mod merge;
mod output;
mod peers;
mod plot;
mod publish;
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
    /// Draw the charts and the report of a stored run
    Plot(plot::Args),
    /// Show the ratios between two stored runs
    Compare(compare::Args),
    /// Chart the headline cells across stored runs
    History(history::Args),
    /// Print a run's times as JSON for a benchmark tracker
    Export(export::Args),
    /// Join the shards of a sweep
    Merge(merge::Args),
    /// Copy a run to results/, and update plots/ and the marked tables
    Publish(publish::Args),
}

/// Runs the command that the process's arguments name.
pub fn main() -> Exit {
    let outcome = match Cli::parse().command {
        Command::List(args) => list::run(args),
        Command::Peers(args) => peers::run(args),
        Command::Worker => worker::run(),
        Command::Plot(args) => plot::run(args),
        Command::Compare(args) => compare::run(args),
        Command::History(args) => history::run(args),
        Command::Export(args) => export::run(args),
        Command::Merge(args) => merge::run(args),
        Command::Publish(args) => publish::run(args),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        Exit::of(&error)
    })
}
