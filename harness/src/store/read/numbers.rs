//! Numbers as spreadsheets in any locale write them.

use anyhow::{Result, bail, ensure};

/// No time in seconds, size in GiB or rate comes near these, in either direction.
const PLAUSIBLE: std::ops::Range<f64> = 1e-15..1e9;

/// How one file writes its numbers.
#[derive(Clone, Copy)]
pub struct Notation {
    /// `None` if no number in the file shows it.
    decimal_mark: Option<char>,
}

impl Notation {
    /// Learns the decimal mark from the numbers that can be read in only one way.
    pub fn detect<'a>(cells: impl Iterator<Item = (u64, &'a str)>, delimiter: u8) -> Result<Self> {
        let mut first: Option<(char, u64, &str)> = None;
        let mut commas = false;
        for (line, cell) in cells {
            commas |= cell.contains(',');
            let mark = match (parse(cell, '.'), parse(cell, ',')) {
                (Some(_), None) => '.',
                (None, Some(_)) => ',',
                _ => continue,
            };
            let (first_mark, first_line, first_cell) = *first.get_or_insert((mark, line, cell));
            ensure!(
                mark == first_mark,
                "`{cell}` on line {line} and `{first_cell}` on line {first_line} have different \
                 decimal marks; use one throughout"
            );
        }
        let as_written_by_us = (delimiter == b',' && !commas).then_some('.');
        Ok(Self {
            decimal_mark: first.map(|(mark, ..)| mark).or(as_written_by_us),
        })
    }

    /// A measured figure, which may be infinite or NaN.
    pub fn decimal(self, cell: &str) -> Result<f64> {
        let value = self.number(cell)?;
        ensure!(
            !value.is_finite() || value == 0.0 || PLAUSIBLE.contains(&value),
            "`{cell}` cannot be a measurement; a spreadsheet may have taken its decimal mark for \
             a thousands separator"
        );
        Ok(value)
    }

    pub fn count(self, cell: &str) -> Result<u64> {
        let value = self.number(cell)?;
        ensure!(value.fract() == 0.0, "`{cell}` is not a whole number");
        Ok(value as u64)
    }

    fn number(self, cell: &str) -> Result<f64> {
        let value = match self.decimal_mark {
            Some(mark) => parse(cell, mark),
            None => match (parse(cell, '.'), parse(cell, ',')) {
                (Some(a), Some(b)) if a.total_cmp(&b).is_ne() => bail!(
                    "`{cell}` may be {a} or {b}, and no other number shows the decimal mark; \
                     save the file with more decimals and no thousands separators"
                ),
                (value, _) => value,
            },
        };
        match value {
            Some(value) if value < 0.0 && value.is_finite() => bail!("`{cell}` is negative"),
            Some(value) => Ok(value),
            None => bail!("`{}` is not a number", cell.escape_debug()),
        }
    }
}

/// `cell` if `mark` is the decimal mark. Any other separator has to group thousands.
fn parse(cell: &str, mark: char) -> Option<f64> {
    if cell.bytes().all(|byte| byte.is_ascii_digit()) {
        return cell.parse().ok();
    }
    // Both are ways to make a spreadsheet keep a number as typed.
    let formula = cell.strip_prefix("=\"").and_then(|c| c.strip_suffix('"'));
    let cell = formula.unwrap_or(cell).trim_start_matches('\'');

    let (whole, fraction) = cell.split_once(mark).unwrap_or((cell, ""));
    let separators = ['.', ',', ' ', '\u{a0}', '\u{202f}', '\'', '’'];
    let groups: Vec<&str> = whole.split(separators).collect();
    if let [first, rest @ ..] = groups.as_slice()
        && !rest.is_empty()
    {
        let digits = |group: &str| group.bytes().all(|b| b.is_ascii_digit());
        let leads = (1..=3).contains(&first.len()) && digits(first) && !first.starts_with('0');
        let grouped = leads && rest.iter().all(|group| group.len() == 3 && digits(group));
        if !grouped {
            return None;
        }
    }
    let point = if fraction.is_empty() { "" } else { "." };
    format!("{}{point}{fraction}", groups.concat()).parse().ok()
}
