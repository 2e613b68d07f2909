//! `ztbench advise`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::Exit;
use super::output::{print, say, warn};
use super::session::Session;
use crate::analysis::advice::advise;
use crate::measure;
use crate::model::{Sample, Status, Storage};
use crate::plan::{Amount, Capacity, Language, LoaderFlags, Plan, Settings, Sweep, Workers};
use crate::platform::disk;
use crate::remote;
use crate::render::advice::{convert_command, screen};
use crate::text;

/// In minutes.
const DEFAULT_BUDGET: f64 = 5.0;
/// The share of the budget that is kept for the race from idle, whose every sample follows a rest.
const IDLE_SHARE: f64 = 0.35;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  ztbench advise model.safetensors\n  \
    ztbench advise HuggingFaceTB/SmolLM2-135M-Instruct --json")]
pub struct Args {
    /// A file, a shard index, a folder, a URL, or OWNER/REPO in the Hugging Face cache; it is only read
    #[arg(required_unless_present = "loader")]
    model: Option<PathBuf>,
    /// The language to answer for [default: python where Python loaders run, and otherwise rust]
    #[arg(long = "for", value_name = "LANGUAGE", ignore_case = true)]
    language: Option<Language>,
    /// Answer for emulated storage instead of the model's disk: cloud-disk, network, bucket, or
    /// delay=2ms,stream=200MiB,total=1GiB
    #[arg(long, value_name = "NAME", default_value_t = Storage::Local)]
    storage: Storage,
    /// Where converted copies are tried, best on the model's own disk; for a URL, s3://BUCKET/PREFIX
    #[arg(long, value_name = "SCRATCH", default_value = ".")]
    dir: PathBuf,
    /// Stop after this long; a larger budget also times more of a large model
    #[arg(long, value_name = "MINUTES", default_value_t = Amount(DEFAULT_BUDGET))]
    budget: Amount,
    /// Where results and charts go [default: a new folder under results/local, and plots/local]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Print the advice as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    loaders: LoaderFlags,
}

pub fn run(mut args: Args) -> Result<Exit> {
    let model = args.model.or_else(|| args.loaders.take_stray());
    let model = model.context("`advise` needs a model")?;
    let mut session = Session::new(&args.dir, args.out.as_deref());
    session.check_out_is_free()?;
    let settings = Settings {
        budget: Some(args.budget.0),
        ..Settings::default()
    };
    let mut sweep = Sweep::of_heats(
        model,
        args.storage,
        &settings,
        Capacity::under(session.dir, None),
    );
    sweep.store = session.store.map(Path::to_owned);
    sweep.find_models(Path::new(""))?;
    let workers = Workers {
        python: args.loaders.python.as_deref(),
        ..Workers::default()
    };
    let own = sweep.define_loaders(&args.loaders)?;
    let roster = sweep.gather(&sweep.own_workers(workers.python, None)?, workers)?;
    let heats = Plan::new(&sweep, &roster)?;
    let mut language = args.language;
    for name in &own {
        let mut cells = heats.reads().map(|(.., cell)| cell);
        let cell = cells
            .find(|it| it.contender.answers_to(name))
            .with_context(|| {
                format!(
                    "`{name}` does not read this model as it is; race it with `ztbench run --model`"
                )
            })?;
        language = language.or(Some(Language::of(cell)));
    }
    let dataset = &heats.datasets[0];
    let checkpoint = (dataset.checkpoint.as_ref()).context("a model has a checkpoint")?;
    warn(&dataset.notes);
    check_place_of_copies(&checkpoint.path, &session)?;
    let path = PathBuf::from(ztensor::display_name(&checkpoint.path));

    let scratch = session.scratch()?;
    heats
        .inputs()
        .map_err(|error| Exit::Failed.because(error))?;
    let machine = measure::detect_machine(scratch.path(), session.store).id;
    let race = |plan: &Plan, earlier: &[Sample]| -> Result<Vec<Sample>> {
        let mut samples = Vec::new();
        let mut record = |sample| {
            samples.push(sample);
            Ok(())
        };
        measure::run(
            plan,
            &scratch,
            earlier,
            &mut record,
            session.options(plan, &machine),
        )?;
        Ok(samples)
    };
    let mut startups = Vec::new();
    if language != Some(Language::Rust) {
        for plan in sweep.startups(checkpoint.info.bytes(), workers)? {
            startups.extend(race(&plan, &[])?);
        }
    }
    let languages = language.map_or(vec![Language::Python, Language::Rust], |it| vec![it]);
    let mut raced = None;
    for heats in languages
        .into_iter()
        .filter_map(|it| heats.for_language(it))
    {
        let (_, samples) = raced.insert((heats.clone(), race(&heats.without_ceiling(), &[])?));
        if samples.iter().any(|it| it.status == Status::Ok) {
            break;
        }
    }
    let (heats, mut samples) = raced.context(
        "no loader of that language is here for this format; `ztbench peers install` adds Python's",
    )?;
    let plan = heats.into_final(&samples, &roster)?;
    samples.extend(startups);
    for sample in &mut samples {
        (sample.warmup, sample.trial) = (true, true);
    }
    let model = &plan.datasets[0]
        .checkpoint
        .as_ref()
        .context("a model has a checkpoint")?
        .info;
    // With nothing to test from idle yet, the final goes on for the rest of the budget.
    let mut chosen = Vec::new();
    for share in [1.0 - IDLE_SHARE, 1.0] {
        let mut part = plan.clone();
        part.settings.budget = Some(args.budget.0 * share);
        samples.extend(race(&part, &samples)?);
        let so_far = advise(model, &samples, session.rule);
        let picks = so_far.recommended.iter().chain(so_far.alternative());
        chosen.extend(picks.map(|it| (it.contender.clone(), it.as_is)));
        if !chosen.is_empty() {
            break;
        }
    }
    let plan = plan.idle_race(&chosen).unwrap_or(plan);
    session.trials = &samples;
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
    if language.is_none() && advice.language == "Rust" {
        say("No Python loader ran; `ztbench peers install --torch` adds them.");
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
