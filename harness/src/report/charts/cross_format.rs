//! A format's own library against ours, on the same file.

use super::Source;
use super::panels::{bar, ranking, side_by_side};
use crate::report::draw::{Bars, Chart};
use crate::report::metric::{Metric, is_owned_load};
use crate::report::select::{Dataset, Family, by_cache, describe, filter, group, one_size_each};
use crate::results::{CEILING, Row};

const NPZ_CHECKS: &str = " The npz library always checks CRC-32, and ztensor does not here.";

pub fn cross_format(source: &Source) -> Vec<Chart> {
    let loads = filter(&source.rows, is_owned_load);
    let chart = |(family, guests): (Family, Vec<&Row>)| {
        let dataset = Dataset::of(guests[0]);
        let rows = filter(&loads, |row| {
            let shares_a_file = guests.iter().any(|guest| guest.file_of == file(row));
            Dataset::of(row) == dataset && (shares_a_file || row.format == CEILING)
        });
        let has_npz = rows.iter().any(|row| row.format == "npz");
        let caveat = if has_npz { NPZ_CHECKS } else { "" };
        let words = [
            "Which reads a file faster: a library made for its format, or ztensor?".to_owned(),
            format!(
                "Loading {}: {}. Each pair reads one file: first a third-party library, then ztensor.{caveat}",
                family.subject(),
                describe(&rows)
            ),
        ];
        let panels = by_cache(&rows).into_iter().map(pairs).collect();
        source.chart("cross-format", &rows, words, vec![side_by_side(panels)])
    };
    let guests = filter(&loads, |row| {
        row.format.starts_with("zt_read_") && !row.file_of.is_empty()
    });
    one_size_each(&guests).into_iter().map(chart).collect()
}

/// The contender that wrote the file which `row` read.
fn file(row: &Row) -> &str {
    match row.file_of.as_str() {
        "" => &row.format,
        writer => writer,
    }
}

fn pairs((heading, rows): (&str, Vec<&Row>)) -> Bars {
    let mut bars = Vec::new();
    let files = group(&rows, |row| (row.format != CEILING, file(row).to_owned()));
    for mut readers in files.into_values() {
        readers.sort_by_key(|row| (&row.file_of, &row.format));
        let first = bars.len();
        bars.extend(readers.iter().map(|row| bar(row, Metric::READ_RATE)));
        bars[first].starts_group = first > 0;
    }
    Bars {
        bars,
        ..ranking(heading, &rows, Metric::READ_RATE)
    }
}
