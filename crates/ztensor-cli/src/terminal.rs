//! What people see. Names and messages come from files, so they must not steer the terminal.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ztensor::Reader;

use crate::state::all_skipped;

/// Writes control characters, and those that reorder or hide text, as escapes.
pub fn escape(text: impl Display) -> String {
    escape_with(text, |character| character.escape_default().collect())
}

pub fn escape_with(text: impl Display, escape: fn(char) -> String) -> String {
    let mut escaped = String::new();
    for character in text.to_string().chars() {
        let invisible = matches!(
            character,
            '\u{61C}' | '\u{200B}' | '\u{200E}' | '\u{200F}' | '\u{2028}'..='\u{202E}' | '\u{2060}'..='\u{2069}' | '\u{FEFF}'
        );
        if character.is_control() || invisible {
            escaped.push_str(&escape(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Prints a line to standard error. If that fails, there is nowhere left to say so.
pub fn report(message: impl Display) {
    let message = ztensor::without_secrets(&message.to_string());
    let _ = writeln!(io::stderr(), "{}", escape(message));
}

/// Writes to standard output, for as long as anyone reads it.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        // Whoever reads our output has seen enough, as `head` does.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        printed => Ok(printed?),
    }
}

/// `1 shard`, or `3 shards`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn report_error(error: &anyhow::Error) {
    let hint = match error.downcast_ref() {
        Some(ztensor::Error::LimitExceeded { limit, .. }) => {
            format!("; if you trust the file, raise it with --limit {limit}=NUMBER")
        }
        _ => String::new(),
    };
    report(format_args!("error: {error:#}{hint}"));
}

pub fn report_skipped(reader: &Reader) {
    report_some_skipped(reader, |_| true);
}

pub fn report_some_skipped(reader: &Reader, is_worth_it: impl Fn(&str) -> bool) {
    for entry in all_skipped(reader)
        .iter()
        .filter(|it| is_worth_it(&it.name))
    {
        report(format_args!(
            "warning: skipped {}: {}",
            entry.name, entry.reason
        ));
    }
}

/// `3 tensors`, and how many entries were skipped if any were.
pub fn tally(reader: &Reader) -> String {
    let tensors = count(reader.tensors().len() as u64, "tensor");
    match all_skipped(reader).len() {
        0 => tensors,
        count => format!("{tensors} ({count} skipped)"),
    }
}

/// A bar that counts bytes. It shows only on a terminal, and leaves nothing behind.
pub fn progress(total: u64) -> ProgressBar {
    let template = "{wide_bar} {binary_bytes}/{binary_total_bytes} {binary_bytes_per_sec}";
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    ProgressBar::new(total)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear)
}
