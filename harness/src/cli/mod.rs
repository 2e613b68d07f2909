//! The command line. Each subcommand is a file with an `Args` and a `run`.

mod advise;
mod compare;
mod completions;
mod dry_run;
mod emulate;
mod exit;
mod export;
mod history;
mod list;
mod measure;
mod merge;
mod output;
mod peers;
mod plot;
mod publish;
mod regress;
mod releases;
mod run;
mod session;
mod sweep;
mod worker;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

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
    /// Find the fastest way to load your model, and whether converting it pays
    Advise(advise::Args),
    /// Measure a built-in sweep or a scenario file, and draw its charts
    Sweep(Box<sweep::Args>),
    /// Measure the cells that the flags describe
    Run(Box<run::Args>),
    /// List the contenders, sweeps, scenarios and datasets
    List(list::Args),
    /// Manage the Python contenders
    #[command(after_help = "Example:\n  ztbench peers install --torch")]
    Peers(peers::Args),
    /// Serve the Rust contenders to a runner on standard input and output
    #[command(hide = true)]
    Worker,
    /// Serve a folder as slow storage, for a runner on standard input and output
    #[command(hide = true)]
    Emulate(emulate::Args),
    /// Draw the charts and the report of a stored run
    Plot(plot::Args),
    /// Show the ratios between two stored runs
    Compare(compare::Args),
    /// Race your loader or this build against an older revision, and say whether it is slower
    Regress(Box<regress::Args>),
    /// Chart stored runs, or race several revisions and name those at which the time stepped
    History(Box<history::Args>),
    /// Print a run's times as JSON for a benchmark tracker
    Export(export::Args),
    /// Join the shards of a sweep
    Merge(merge::Args),
    /// Copy a run to results/, and update plots/ and the marked tables
    Publish(publish::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
}

/// Runs the command that the process's arguments name.
pub fn main() -> Exit {
    let any_case = |arg: clap::Arg| {
        let takes_values = arg.get_action().takes_values();
        arg.ignore_case(takes_values)
    };
    let command = Cli::command().mut_subcommands(|it| it.mut_args(any_case));
    let matches = command.clone().try_get_matches().unwrap_or_else(|error| {
        // The message quotes arguments, so it is made again of ones without secrets.
        let shown = command.try_get_matches_from(std::env::args_os().map(ztensor::display_name));
        shown.err().unwrap_or(error).exit()
    });
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    execute(cli.command).unwrap_or_else(|error| {
        for line in format!("error: {error:#}").lines() {
            output::say(line);
        }
        Exit::of(&error)
    })
}

fn execute(command: Command) -> anyhow::Result<Exit> {
    // Left to start by itself, the pool would panic where threads are refused.
    if !matches!(
        command,
        Command::Worker | Command::Emulate(_) | Command::List(_) | Command::Completions(_)
    ) {
        rayon::ThreadPoolBuilder::new()
            .build_global()
            .map_err(|error| {
                Exit::Failed.because(anyhow::anyhow!(
                    "cannot start a thread: {error}; raise the limit on processes (ulimit -u)"
                ))
            })?;
    }
    match command {
        Command::Advise(args) => advise::run(args),
        Command::Completions(args) => completions::run(args),
        Command::Sweep(args) => sweep::run(*args),
        Command::Run(args) => run::run(*args),
        Command::List(args) => list::run(args),
        Command::Peers(args) => peers::run(args),
        Command::Worker => worker::run(),
        Command::Emulate(args) => emulate::run(args),
        Command::Plot(args) => plot::run(args),
        Command::Compare(args) => compare::run(args),
        Command::Regress(args) => regress::run(*args),
        Command::History(args) => history::run(*args),
        Command::Export(args) => export::run(args),
        Command::Merge(args) => merge::run(args),
        Command::Publish(args) => publish::run(args),
    }
}
