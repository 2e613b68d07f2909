//! The readable form of `zt info`.

use std::io::{self, Write};
use std::path::Path;

use indicatif::HumanBytes;
use ztensor::{Reader, Value};

use super::{Entry, json};
use crate::model;
use crate::terminal::{self, escape};

/// One long name does not push every other row off the screen.
const MAX_COLUMN: usize = 72;
/// Metadata can hold a whole vocabulary.
const MAX_VALUE: usize = 100;
const SIZE_COLUMN: usize = 3;

type Row = [String; 6];

pub fn write(
    out: &mut impl Write,
    path: &Path,
    reader: &Reader,
    entries: &[Entry],
) -> io::Result<()> {
    let (format, size) = (reader.file_format(), HumanBytes(model::byte_len(reader)));
    writeln!(
        out,
        "{}: {format}, {}, {size}",
        escape(path.display()),
        terminal::tally(reader)
    )?;
    if let Some(first) = entries.first() {
        let hash = if first.hashes.is_empty() {
            ""
        } else {
            "SHA-256"
        };
        let mut rows = vec![["NAME", "TYPE", "SHAPE", "SIZE", "STORAGE", hash].map(String::from)];
        rows.extend(entries.iter().map(row));
        writeln!(out)?;
        write_rows(out, &rows)?;
    }
    let metadata = reader
        .attributes()
        .iter()
        .map(|(key, value)| (key, shortened(value)));
    write_list(out, "Metadata", metadata)?;
    write_list(
        out,
        "Skipped",
        reader
            .skipped()
            .iter()
            .map(|entry| (&entry.name, entry.reason.clone())),
    )
}

fn row(
    Entry {
        name,
        object,
        hashes,
    }: &Entry,
) -> Row {
    let mut storage = Vec::from_iter((!object.is_dense()).then(|| object.format.to_string()));
    if let Some((_, values)) = object.components.iter().next() {
        storage.push(values.storage());
        storage.extend(
            values
                .checksum()
                .and_then(|text| Some(text.split_once(':')?.0.to_owned())),
        );
    }
    [
        escape(name),
        escape(object.type_name()),
        format!("{:?}", object.shape),
        HumanBytes(object.byte_len()).to_string(),
        escape(storage.join(", ")),
        hashes.join(" "),
    ]
}

fn write_rows(out: &mut impl Write, rows: &[Row]) -> io::Result<()> {
    let widths: [usize; 6] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
            .min(MAX_COLUMN)
    });
    for row in rows {
        let cells =
            row.iter()
                .zip(widths)
                .enumerate()
                .map(|(column, (cell, width))| match column {
                    SIZE_COLUMN => format!("{cell:>width$}  "),
                    _ => format!("{cell:width$}  "),
                });
        writeln!(out, "{}", cells.collect::<String>().trim_end())?;
    }
    Ok(())
}

fn write_list<'a>(
    out: &mut impl Write,
    title: &str,
    items: impl Iterator<Item = (&'a String, String)>,
) -> io::Result<()> {
    for (index, (name, text)) in items.enumerate() {
        if index == 0 {
            writeln!(out, "\n{title}")?;
        }
        writeln!(out, "  {}: {}", escape(name), escape(text))?;
    }
    Ok(())
}

fn shortened(value: &Value) -> String {
    let text = json::text(&json::value(value));
    match (text.char_indices().nth(MAX_VALUE), value) {
        (None, _) => text,
        (Some((cut, _)), Value::Array(items)) => {
            format!("{}... ({} items)", &text[..cut], items.len())
        }
        (Some((cut, _)), _) => format!("{}...", &text[..cut]),
    }
}
