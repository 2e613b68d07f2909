//! `ztbench advise`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::Exit;
use super::output::{print, say, warn};
use super::session::Session;
use crate::measure;
use crate::model::Sample;
use crate::plan::{Amount, Capacity, Plan, Roster, Settings, Sweep, Workers};
use crate::platform::disk;
use crate::remote;
use crate::render::advice::{convert_command, screen};
use crate::text;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  ztbench advise model.safetensors\n  \
    ztbench advise HuggingFaceTB/SmolLM2-135M-Instruct --json")]
pub struct Args {
    /// A file, a shard index, a folder, a URL, or OWNER/REPO in the Hugging Face cache; it is only read
    model: PathBuf,
    /// Where converted copies are tried, best on the model's own disk; for a URL, s3://BUCKET/PREFIX
    #[arg(long, value_name = "SCRATCH", default_value = ".")]
    dir: PathBuf,
    /// Stop after this long; a larger budget also times more of a large model
    #[arg(long, value_name = "MINUTES", default_value_t = Amount(Settings::default().minutes()))]
    budget: Amount,
    /// Where results and charts go [default: a new folder under results/local, and plots/local]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Print the advice as JSON
    #[arg(long)]
    json: bool,
    /// Run the Python contenders in this interpreter
    #[arg(long, value_name = "PATH")]
    python: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<Exit> {
    let mut session = Session::new(&args.dir, args.out.as_deref());
    session.check_out_is_free()?;
    let settings = Settings {
        budget: Some(args.budget.0),
        ..Settings::default()
    };
    let mut sweep = Sweep::of_heats(args.model, &settings, Capacity::under(session.dir, None));
    sweep.store = session.store.map(Path::to_owned);
    sweep.find_models(Path::new(""))?;
    let workers = Workers {
        python: args.python.as_deref(),
        ..Workers::default()
    };
    let roster = Roster::gather(&sweep.contender_names(), &sweep.contenders, workers)?;
    let heats = Plan::new(&sweep, &roster)?;
    let dataset = &heats.datasets[0];
    let path = dataset
        .checkpoint
        .as_ref()
        .context("a model has a checkpoint")?
        .path
        .clone();
    warn(&dataset.notes);
    check_place_of_copies(&path, &session)?;
    let path = PathBuf::from(ztensor::display_name(path));

    let scratch = session.scratch()?;
    heats
        .inputs()
        .map_err(|error| Exit::Failed.because(error))?;
    let (mut samples, first) = (Vec::new(), heats.without_ceiling());
    let mut record = |sample| {
        samples.push(sample);
        Ok(())
    };
    let machine = measure::detect_machine(scratch.path(), session.store).id;
    measure::run(
        &first,
        &scratch,
        &[],
        &mut record,
        session.options(&first, &machine),
    )?;
    let plan = heats.into_final(&samples, &roster)?;
    let as_trial = |sample| Sample {
        warmup: true,
        trial: true,
        ..sample
    };
    let trials = Vec::from_iter(samples.into_iter().map(as_trial));
    session.trials = &trials;
    let finished = session.measure(&plan, scratch)?;
    let advice = finished
        .run
        .advice
        .as_ref()
        .context("a run of `advise` gives advice")?;

    if args.json {
        let mut data = serde_json::to_value(advice)?;
        if let Some(conversion) = &advice.conversion {
            data["conversion"]["command"] = convert_command(conversion, Some(&path)).into();
        }
        data["path"] = path.display().to_string().into();
        data["results"] = finished.folder.display().to_string().into();
        data["not_raced"] = serde_json::to_value(&plan.left_out)?;
        print(text::json(&data)? + "\n")?;
    } else {
        print(screen(advice, Some(&path)))?;
    }
    for reason in plan.left_out.keys() {
        say(&format!("Not raced: {reason}"));
    }
    session.report(&finished)?;
    Ok(if advice.usual.is_some() {
        Exit::Fine
    } else {
        Exit::Failed
    })
}

/// A converted copy tells whether converting pays only if it is read from where the model is.
fn check_place_of_copies(model: &Path, session: &Session) -> Result<()> {
    match (remote::scheme(model).as_deref(), session.store) {
        (None, Some(_)) => bail!(
            "a local model is timed on its own disk; to time it in a store, use `ztbench run --model`"
        ),
        (None, None) if disk::file_system_id(model) != disk::file_system_id(session.dir) => {
            warn(["converted copies are timed on another disk than the model's; see --dir"]);
        }
        (Some(_), None) => say("To try converted copies too, give --dir s3://BUCKET/PREFIX."),
        (Some(scheme), Some(_)) if scheme != "s3" => {
            warn(["converted copies are timed on another server than the model's"]);
        }
        _ => {}
    }
    Ok(())
}
