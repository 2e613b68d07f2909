//! The readable form of `zt info`.

use std::io::{self, Write};
use std::path::Path;

use console::{Alignment, measure_text_width, pad_str};
use indicatif::{HumanBytes, HumanCount};
use ztensor::{Reader, State};

use super::Entry;
use super::types::{self, Share};
use crate::json::shortened;
use crate::terminal::{self, escape};
use crate::{model, state};

/// One long name does not push every other row off the screen.
const MAX_COLUMN: usize = 72;

type Row = [String; 6];

pub fn write(
    out: &mut dyn Write,
    path: &Path,
    reader: &Reader,
    entries: &[Entry],
) -> io::Result<()> {
    let (format, size) = (reader.file_format(), HumanBytes(model::byte_len(reader)));
    writeln!(
        out,
        "{}: {format}, {}, {size}",
        escape(ztensor::display_name(path)),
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
        write_rows(out, &rows, &[3])?;
    }
    if !reader.is_flat() {
        write_list(out, "State", state::outline(&reader.state()).into_iter())?;
    }
    let metadata = reader.attributes().iter().filter(|it| it.0 != State::KEY);
    let metadata = metadata.map(|(key, value)| (key.clone(), shortened(value)));
    write_list(out, "Metadata", metadata)?;
    let skipped = state::all_skipped(reader).into_iter();
    write_list(out, "Skipped", skipped.map(|it| (it.name, it.reason)))?;
    write_types(out, reader)
}

fn write_types(out: &mut dyn Write, reader: &Reader) -> io::Result<()> {
    let mut shares = types::shares(reader);
    let total = shares.iter().map(|(_, share)| *share).reduce(Share::plus);
    match (total, shares.len()) {
        (None, _) => return Ok(()),
        (Some(total), 2..) => shares.push(("total", total)),
        _ => {}
    }
    let mut rows = vec![["TYPE", "TENSORS", "PARAMETERS", "SIZE"].map(String::from)];
    rows.extend(shares.iter().map(|(name, share)| {
        [
            escape(name),
            HumanCount(share.tensors).to_string(),
            HumanCount(share.parameters).to_string(),
            HumanBytes(share.bytes).to_string(),
        ]
    }));
    writeln!(out)?;
    write_rows(out, &rows, &[1, 2, 3])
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

/// The columns in `numeric` are aligned to the right. A long name runs over its column, so that it
/// can be searched for and copied, where a table library would wrap or cut it.
fn write_rows<const N: usize>(
    out: &mut dyn Write,
    rows: &[[String; N]],
    numeric: &[usize],
) -> io::Result<()> {
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| measure_text_width(&row[column]))
            .max()
            .unwrap_or(0)
            .min(MAX_COLUMN)
    });
    for row in rows {
        let cells = row
            .iter()
            .zip(widths)
            .enumerate()
            .map(|(column, (cell, width))| match numeric.contains(&column) {
                true => pad_str(cell, width, Alignment::Right, None) + "  ",
                false => pad_str(cell, width, Alignment::Left, None) + "  ",
            });
        writeln!(out, "{}", cells.collect::<String>().trim_end())?;
    }
    Ok(())
}

fn write_list(
    out: &mut dyn Write,
    title: &str,
    items: impl Iterator<Item = (String, String)>,
) -> io::Result<()> {
    for (index, (name, text)) in items.enumerate() {
        if index == 0 {
            writeln!(out, "\n{title}")?;
        }
        writeln!(out, "  {}: {}", escape(name), escape(text))?;
    }
    Ok(())
}
