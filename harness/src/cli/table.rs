//! The tables that end a run: one for each dataset and task, fastest first.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::model::{Mode, Scenario, Status};
use crate::results::{CEILING, CellKey, GIB, Row, WIDE_RANGE, write_note};
use crate::text::{self, Table};

pub fn render(rows: &[Row]) -> String {
    // By key, the writes of a dataset come before its reads.
    let mut sections: BTreeMap<CellKey, Vec<&Row>> = BTreeMap::new();
    for row in rows {
        let key = CellKey {
            format: String::new(),
            chunk_kb: None,
            backend: None,
            device: String::new(),
            ..row.key()
        };
        if row.durable_seconds.is_some() {
            let writes = sections.entry(key.write()).or_default();
            if writes
                .iter()
                .all(|other| other.key().write() != row.key().write())
            {
                writes.push(row);
            }
        }
        sections.entry(key).or_default().push(row);
    }
    let mut page = Page::default();
    for (key, rows) in sections {
        let title = format!("{}: {}", key.dataset_label(), key.task_label());
        match key.scenario {
            None => page.writes(&title, rows),
            Some(scenario) => page.reads(&title, scenario, rows),
        }
    }
    page.finish()
}

#[derive(Default)]
struct Page {
    text: String,
    notes: Vec<String>,
    has_wide_range: bool,
}

impl Page {
    fn writes(&mut self, title: &str, mut rows: Vec<&Row>) {
        let ceiling = rank(&mut rows, |row| row.durable_seconds);
        let mut table = Table::new([
            "Contender",
            "Library",
            "Durable",
            "Range",
            "GiB/s",
            "Of raw",
            "Returned",
            "GiB/s",
            "CPU",
            "File",
            "Note",
        ]);
        for row in rows {
            table.row([
                row.key().contender_label(),
                row.library.clone(),
                seconds(row.durable_seconds),
                self.range(
                    row.durable_min_seconds,
                    row.durable_seconds,
                    row.durable_max_seconds,
                ),
                figure(row.durable_write_gbs),
                share(ceiling, row.durable_seconds),
                seconds(row.write_seconds),
                figure(row.write_gbs),
                seconds(row.write_cpu_seconds),
                size(row.file_size_gb),
                self.footnote(write_note(row)),
            ]);
        }
        self.section(title, &table);
    }

    /// Views and owned loads get a table each, since they are not the same work.
    fn reads(&mut self, title: &str, scenario: Scenario, mut rows: Vec<&Row>) {
        let ceiling = rank(&mut rows, |row| row.read_seconds);
        let usual = if scenario == Scenario::ZeroCopy {
            Mode::View
        } else {
            Mode::Owned
        };
        let extra: &[&str] = match scenario {
            Scenario::Blocks => &[
                "Samples/s",
                "p50",
                "p95",
                "Read",
                "Transform",
                "Collate",
                "File",
            ],
            Scenario::Selective => &["Memory", "From disk"],
            _ => &["Memory"],
        };
        let mut tables: BTreeMap<Mode, Table> = BTreeMap::new();
        for row in rows {
            let mut cells = vec![row.key().contender_label(), row.library.clone()];
            let mode = row.mode.unwrap_or(usual);
            cells.extend([
                seconds(row.read_seconds),
                self.range(row.read_min_seconds, row.read_seconds, row.read_max_seconds),
                figure(row.read_gbs),
                // In `fastest` either kind is a fair answer, so the ceiling holds for both.
                share(
                    ceiling.filter(|_| mode == usual || scenario == Scenario::Fastest),
                    row.read_seconds,
                ),
                seconds(row.read_cpu_seconds),
            ]);
            if scenario == Scenario::Blocks {
                cells.push(figure(row.samples_per_second));
                cells.extend([row.latency_p50_seconds, row.latency_p95_seconds].map(seconds));
                let stages = [
                    row.stage_read_seconds,
                    row.stage_transform_seconds,
                    row.stage_collate_seconds,
                ];
                cells.extend(stages.map(seconds));
                cells.push(size(row.file_size_gb));
            } else {
                cells.extend(
                    [row.peak_memory_gb, row.disk_read_gb]
                        .map(size)
                        .into_iter()
                        .take(extra.len()),
                );
            }
            cells.push(self.note(row));
            let common = [
                "Contender",
                "Library",
                "Time",
                "Range",
                "GiB/s",
                "Of raw",
                "CPU",
            ];
            let header = || Table::new([&common, extra, &["Note"]].concat());
            tables.entry(mode).or_insert_with(header).row(cells);
        }
        for (mode, table) in tables {
            match mode {
                _ if mode == usual && scenario != Scenario::Fastest => self.section(title, &table),
                Mode::Owned => self.section(&format!("{title}, owned"), &table),
                Mode::View => self.section(&format!("{title}, views"), &table),
            }
        }
    }

    fn section(&mut self, title: &str, table: &Table) {
        write!(self.text, "\n{}\n{table}", text::visible(title)).ok();
    }

    /// Such as `-3% +12%`, around the median.
    fn range(&mut self, min: Option<f64>, median: Option<f64>, max: Option<f64>) -> String {
        let Some(((min, median), max)) =
            min.zip(median).zip(max).filter(|((min, _), max)| min < max)
        else {
            return String::new();
        };
        let wide = max - min > WIDE_RANGE * median;
        self.has_wide_range |= wide;
        let [below, above] = [median - min, max - median].map(|gap| 100.0 * gap / median);
        format!("-{below:.0}% +{above:.0}%{}", if wide { "!" } else { " " })
    }

    /// The status, and the number of the footnote that holds the row's note.
    fn note(&mut self, row: &Row) -> String {
        let status = if row.status == Status::Ok {
            ""
        } else {
            row.status.name()
        };
        let mark = self.footnote(&row.note);
        format!("{status} {mark}").trim().to_owned()
    }

    /// The mark of the footnote that holds `note`, if there is anything to say.
    fn footnote(&mut self, note: &str) -> String {
        if note.is_empty() {
            return String::new();
        }
        let index = self
            .notes
            .iter()
            .position(|known| known == note)
            .unwrap_or_else(|| {
                self.notes.push(note.to_owned());
                self.notes.len() - 1
            });
        format!("[{}]", index + 1)
    }

    fn finish(mut self) -> String {
        self.text.push('\n');
        for (index, note) in self.notes.iter().enumerate() {
            writeln!(self.text, "[{}] {}", index + 1, text::visible(note)).ok();
        }
        if self.has_wide_range {
            self.text += "warning: a range marked ! is wider than a quarter of its median; \
                          use an idle machine or more --runs\n";
        }
        self.text
    }
}

/// Sorts `rows` by `time`, those without one last, and gives the time of the ceiling.
fn rank(rows: &mut [&Row], time: fn(&Row) -> Option<f64>) -> Option<f64> {
    let or_last = |row| time(row).unwrap_or(f64::INFINITY);
    rows.sort_by(|a, b| or_last(a).total_cmp(&or_last(b)));
    rows.iter()
        .find(|row| row.format == CEILING)
        .and_then(|row| time(row))
}

fn share(ceiling: Option<f64>, time: Option<f64>) -> String {
    ceiling
        .zip(time)
        .map(|(ceiling, time)| format!("{:.2}", ceiling / time))
        .unwrap_or_default()
}

fn seconds(value: Option<f64>) -> String {
    value.map(text::seconds).unwrap_or_default()
}

fn figure(value: Option<f64>) -> String {
    value.map(text::figure).unwrap_or_default()
}

fn size(gib: Option<f64>) -> String {
    gib.map(|gib| text::bytes((gib * GIB as f64) as u64))
        .unwrap_or_default()
}
