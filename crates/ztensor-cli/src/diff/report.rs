//! The readable and the JSON form of `zt diff`.

use std::io::{self, Write};
use std::path::Path;

use serde_json::{Map, json};
use ztensor::{Object, Reader, Value};

use super::compare::Values;
use super::state::Difference;
use super::{Changed, Diff, Metadata};
use crate::json;
use crate::state::all_skipped;
use crate::terminal::{count, escape};

pub fn text(
    out: &mut dyn Write,
    diff: &Diff,
    readers: &[Reader; 2],
    paths: [&Path; 2],
) -> io::Result<()> {
    let paths = paths.map(|path| escape(ztensor::display_name(path)));
    for (names, path) in diff.only.iter().zip(&paths) {
        for name in names {
            writeln!(out, "{}: only in {path}", escape(name))?;
        }
    }
    for changed in &diff.changed {
        writeln!(
            out,
            "{}: {}",
            escape(changed.name),
            escape(describe(changed))
        )?;
    }
    for Difference { path, values } in &diff.state {
        let [a, b] = values
            .each_ref()
            .map(|it| it.as_deref().unwrap_or("absent"));
        writeln!(out, "{}", escape(format_args!("state {path}: {a} and {b}")))?;
    }
    for Metadata {
        tensor,
        key,
        values,
    } in &diff.metadata
    {
        let owner = tensor.map_or(String::new(), |name| format!(" of {}", escape(name)));
        let [a, b] = values.map(|value| value.map_or("absent".to_owned(), json::shortened));
        writeln!(out, "metadata {}{owner}: {a} and {b}", escape(key))?;
    }

    let tensors = |number: usize| count(number as u64, "tensor");
    let [only_a, only_b] = diff.only.each_ref().map(Vec::len);
    if diff.is_equal() {
        write!(out, "equal: {}", tensors(diff.equal))?;
        if let Some(largest) = diff.tolerated {
            write!(
                out,
                ", within the tolerance; largest difference {}",
                rounded(largest)
            )?;
        }
    } else {
        let (changed, equal, [a, b]) = (tensors(diff.changed.len()), diff.equal, &paths);
        write!(
            out,
            "not equal: {changed} changed, {equal} equal, {only_a} only in {a}, {only_b} only in {b}"
        )?;
        if let differences @ 1.. = diff.state.len() as u64 {
            write!(out, "; {} in the state", count(differences, "difference"))?;
        }
    }
    match readers.iter().map(|reader| all_skipped(reader).len()).sum() {
        0 => writeln!(out),
        skipped => writeln!(out, "; {skipped} skipped and not compared"),
    }
}

fn describe(
    Changed {
        objects, values, ..
    }: &Changed,
) -> String {
    let mut differences = Vec::new();
    let mut compare = |what: &str, property: fn(&Object) -> String| {
        let [a, b] = objects.map(property);
        differences.extend((a != b).then(|| format!("{what} {a} and {b}")));
    };
    compare("types", |object| object.type_name().to_owned());
    compare("shapes", |object| format!("{:?}", object.shape));
    if objects
        .iter()
        .any(|object| !object.is_dense() || object.components.len() > 1)
    {
        compare("layouts", layout);
    }
    differences.extend(values.map(|values| {
        let Values {
            differing,
            largest,
            unit,
            ..
        } = values;
        let share = format!("{differing} of {} differ", count(values.count, unit));
        match largest {
            _ if differing == 0 => "the values are equal".to_owned(),
            Some(largest) => format!("{share}, largest difference {}", rounded(largest)),
            None => share,
        }
    }));
    differences.join("; ")
}

/// Such as `sparse_coo (coords: 48 B of u64, values: 12 B of f32)`.
fn layout(object: &Object) -> String {
    let parts = object.components.iter();
    let mut parts = Vec::from_iter(
        parts.map(|(role, part)| format!("{role}: {} B of {}", part.byte_len(), part.type_name())),
    );
    parts.sort_unstable();
    format!("{} ({})", object.format, parts.join(", "))
}

/// To six significant digits.
fn rounded(number: f64) -> String {
    let number = format!("{number:.5e}").parse().unwrap_or(number);
    if (1e-4..1e6).contains(&number) {
        number.to_string()
    } else {
        format!("{number:e}")
    }
}

pub fn json(out: &mut dyn Write, diff: &Diff, readers: &[Reader; 2]) -> io::Result<()> {
    let changed = diff.changed.iter().map(
        |Changed {
             name,
             objects,
             values,
         }| {
            let mut entry = json!({
                "dtype": objects.map(Object::type_name),
                "shape": objects.map(|object| object.shape.as_slice()),
                "format": objects.map(|object| object.format.as_str()),
                "compared": values.map(|values| values.count),
                "differing": values.map(|values| values.differing),
            });
            let largest = values.and_then(|values| values.largest);
            entry["largest_difference"] = json::value(&largest.map_or(Value::Null, Value::Float));
            (name.to_string(), entry)
        },
    );
    let metadata = diff.metadata.iter().map(|Metadata { tensor, key, values }| {
        json!({"tensor": tensor, "key": key, "values": values.map(|value| value.map(json::value))})
    });
    let state = diff
        .state
        .iter()
        .map(|it| json!({"path": it.path, "values": it.values}));
    let skipped = readers
        .each_ref()
        .map(|reader| Vec::from_iter(all_skipped(reader).into_iter().map(|entry| entry.name)));
    let document = json!({
        "equal": diff.is_equal(),
        "equal_tensors": diff.equal,
        "only_in_a": diff.only[0],
        "only_in_b": diff.only[1],
        "changed": Map::from_iter(changed),
        "state": Vec::from_iter(state),
        "metadata": Vec::from_iter(metadata),
        "skipped": skipped,
    });
    writeln!(out, "{}", json::text(&document))
}
