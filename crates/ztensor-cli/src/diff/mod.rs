//! `zt diff`

mod compare;
mod report;
mod state;
mod stream;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;

use anyhow::Result;
use ztensor::{Attributes, Object, Reader, State, Value};

use self::compare::{Tolerance, Values};
use self::stream::Stream;
use crate::model::LimitArgs;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// A tensor file, a shard index or a model's folder, by path or URL (https://, s3://, hf://)
    a: PathBuf,

    /// The model to compare it with, in any format
    b: PathBuf,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    /// Do not compare the plain values of training checkpoints, such as the step
    #[arg(long)]
    tensors_only: bool,

    #[command(flatten)]
    tolerance: Tolerance,

    #[command(flatten)]
    limits: LimitArgs,
}

/// How two models differ. Each pair is of A and then B.
struct Diff<'a> {
    /// Tensors of the same name that are equal.
    equal: usize,
    /// The largest difference within those, if there is a tolerance.
    tolerated: Option<f64>,
    only: [Vec<&'a str>; 2],
    changed: Vec<Changed<'a>>,
    state: Vec<state::Difference>,
    metadata: Vec<Metadata<'a>>,
}

struct Changed<'a> {
    name: &'a str,
    objects: [&'a Object; 2],
    /// `None` if the shapes or the layouts leave no values to pair.
    values: Option<Values>,
}

struct Metadata<'a> {
    /// `None` for the model's own.
    tensor: Option<&'a str>,
    key: &'a str,
    values: [Option<&'a Value>; 2],
}

impl Diff<'_> {
    fn is_equal(&self) -> bool {
        self.changed.is_empty() && self.state.is_empty() && self.only.iter().all(Vec::is_empty)
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let readers = [
        args.limits.open_and_warn(&args.a)?,
        args.limits.open_and_warn(&args.b)?,
    ];
    let diff = diff(&readers, args.tolerance);
    // First, since a file that changes while it is read looks damaged.
    readers.iter().try_for_each(Reader::check_unchanged)?;
    let mut diff = diff?;
    if !args.tensors_only {
        diff.state = state::differences(&readers);
    }
    readers.iter().for_each(terminal::report_skipped);
    // The verdict stands even if nobody reads the report to its end.
    terminal::print(|out| match args.json {
        true => report::json(out, &diff, &readers),
        false => report::text(out, &diff, &readers, [&args.a, &args.b]),
    })?;
    Ok(ExitCode::from(u8::from(!diff.is_equal())))
}

fn diff(readers @ [a, b]: &[Reader; 2], tolerance: Tolerance) -> Result<Diff<'_>> {
    readers.iter().try_for_each(Reader::verify_archive)?;
    let only = [(a, b), (b, a)].map(|(this, other)| {
        Vec::from_iter(
            this.tensors()
                .keys()
                .filter(|name| other.get(name).is_none()),
        )
    });
    let pairs = a.tensors().iter();
    let pairs = Vec::from_iter(pairs.filter_map(|(name, in_a)| Some((name, [in_a, b.get(name)?]))));
    let paired = || {
        pairs
            .iter()
            .filter(|(_, objects)| compare::can_pair(*objects))
    };
    let mut diff = Diff {
        equal: 0,
        tolerated: tolerance.is_given().then_some(0.0),
        only,
        changed: Vec::new(),
        state: Vec::new(),
        metadata: metadata(None, [a.attributes(), b.attributes()]).collect(),
    };
    let progress = terminal::progress(paired().map(|(_, [in_a, _])| in_a.byte_len()).sum());
    thread::scope(|scope| {
        let mut streams = readers.each_ref().map(|reader| {
            let parts = paired().flat_map(|&(name, [in_a, _])| {
                in_a.components.iter().map(move |(role, _)| (name, role))
            });
            Stream::start(scope, reader, parts)
        });
        for &(name, objects) in &pairs {
            let values = compare::can_pair(objects)
                .then(|| compare::values(objects, tolerance, &mut streams, &progress))
                .transpose()?;
            let same_types = compare::same_types(objects, tolerance);
            if same_types && values.is_some_and(|values| values.differing == 0) {
                diff.equal += 1;
                let largest = values.and_then(|values| values.largest).unwrap_or(0.0);
                diff.tolerated = diff.tolerated.map(|so_far| so_far.max(largest));
            } else {
                diff.changed.push(Changed {
                    name,
                    objects,
                    values,
                });
            }
            let attributes = objects.map(Object::attributes);
            diff.metadata.extend(metadata(Some(name), attributes));
        }
        streams.into_iter().try_for_each(Stream::finish)
    })?;
    Ok(diff)
}

fn metadata<'a>(
    tensor: Option<&'a str>,
    sides: [&'a Attributes; 2],
) -> impl Iterator<Item = Metadata<'a>> {
    let keys = BTreeSet::from_iter(sides.into_iter().flat_map(Attributes::keys));
    keys.into_iter().filter_map(move |key| {
        let values @ [a, b] = sides.map(|side| side.get(key));
        // As text too, since a NaN is not equal to itself.
        let differs = key != State::KEY && a != b && format!("{a:?}") != format!("{b:?}");
        differs.then_some(Metadata {
            tensor,
            key,
            values,
        })
    })
}
