//! A format's own libraries against ours.

use super::Source;
use super::panels::{bar, ranking, side_by_side};
use crate::model::{Role, Row};
use crate::render::draw::{Bars, Chart};
use crate::render::metric::{Metric, is_on_cpu, is_owned_load};
use crate::render::select::{Dataset, Family, by_cache, describe, filter, group, one_size_each};

const PYTHON_FILES: &str = " A Python library reads its own file, of the same tensors.";
const NPZ_CHECKS: &str = " The npz libraries always check CRC-32, and ztensor does not here.";

pub fn cross_format(source: &Source) -> Vec<Chart> {
    let chart = |(family, rows): (Family, Vec<&Row>)| {
        let caveat =
            |text, applies: fn(&&Row) -> bool| if rows.iter().any(applies) { text } else { "" };
        let words = [
            "Which reads a file faster: a library made for its format, or ztensor?".to_owned(),
            format!(
                "Loading {}: {}. Each group is one format, with ztensor last. A Rust library reads the same file.{}{}",
                family.subject(),
                describe(&rows),
                caveat(PYTHON_FILES, |row| row.contender.name.starts_with("py_")),
                caveat(NPZ_CHECKS, |row| ["npz", "py_npz"]
                    .contains(&&*row.contender.name)),
            ),
        ];
        let panels = by_cache(&rows).into_iter().map(groups).collect();
        source.chart("cross-format", &rows, words, vec![side_by_side(panels)])
    };
    let loads = filter(&source.rows, |row| is_owned_load(row) && is_on_cpu(row));
    let datasets = group(&loads, Dataset::of).into_values();
    let rows: Vec<&Row> = datasets.flat_map(|loads| race(&loads)).collect();
    one_size_each(&rows).into_iter().map(chart).collect()
}

/// Of one dataset's loads: our readers, the libraries of their formats, and the ceiling.
/// Empty if there is no such library, since the chart could not answer its question.
fn race<'a>(loads: &[&'a Row]) -> Vec<&'a Row> {
    let is_ours = |row: &Row| row.contender.name.starts_with("zt_read_");
    let we_read =
        |row: &Row| (loads.iter()).any(|it| is_ours(it) && it.profile.file_of == format(row));
    if !loads.iter().any(|row| we_read(row) && !is_ours(row)) {
        return Vec::new();
    }
    filter(loads, |row| {
        we_read(row) || row.profile.role == Role::Ceiling
    })
}

/// The format that `row` read, by the name of the Rust contender that writes it.
fn format(row: &Row) -> &str {
    match (row.profile.file_of.as_str(), row.contender.name.as_str()) {
        ("", "py_h5py") => "hdf5",
        ("", own) => own.strip_prefix("py_").unwrap_or(own),
        (writer, _) => writer,
    }
}

fn groups((heading, rows): (&str, Vec<&Row>)) -> Bars {
    let mut bars = Vec::new();
    let formats = group(&rows, |row| {
        (row.profile.role != Role::Ceiling, format(row).to_owned())
    });
    for mut readers in formats.into_values() {
        readers.sort_by_key(|row| {
            (
                &row.profile.file_of,
                row.contender.name.starts_with("py_"),
                &row.contender.name,
            )
        });
        let first = bars.len();
        bars.extend(readers.iter().map(|row| bar(row, Metric::READ_RATE)));
        bars[first].starts_group = first > 0;
    }
    Bars {
        bars,
        ..ranking(heading, &rows, Metric::READ_RATE)
    }
}
