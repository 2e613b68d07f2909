//! From bytes to cells under known headers: encoding, delimiter, and the lines around the table.

use anyhow::{Result, bail, ensure};

use super::columns::{Column, REQUIRED};

/// The known columns of a file, and each data line's cells in their order.
pub struct Grid {
    pub columns: Vec<&'static Column>,
    pub lines: Vec<Line>,
    pub delimiter: u8,
}

pub struct Line {
    pub number: u64,
    pub cells: Vec<String>,
}

impl Grid {
    pub fn parse(bytes: &[u8], warnings: &mut Vec<String>) -> Result<Self> {
        let (text, guessed) = decode(bytes)?;
        ensure!(!text.trim().is_empty(), "it is empty");
        if guessed {
            warnings.push("the file is not UTF-8, and was read as Latin-1".to_owned());
        }
        // With old Mac line ends, the CSV reader would count a single line.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");

        // The header is the first line that names the most columns, under any delimiter.
        let mut best = (0, b',', 0);
        for delimiter in *b",;\t|" {
            for (index, line) in split(&text, delimiter).iter().enumerate() {
                let known = line.cells.iter().filter_map(|cell| Column::named(cell));
                best = std::cmp::max_by_key((known.count(), delimiter, index), best, |b| b.0);
            }
        }
        let (known, delimiter, index) = best;
        ensure!(
            known > 1,
            "no line has the column names of a results file ({})",
            REQUIRED.join(", ")
        );
        let mut lines = split(&text, delimiter).into_iter();
        let above: Vec<Line> = lines.by_ref().take(index).collect();
        let header = lines.next().expect("the header was found here");
        let (places, columns) = find_columns(&header)?;
        if let Some(line) = above.iter().find(|line| filled(line) >= REQUIRED.len()) {
            let (row, header) = (line.number, header.number);
            bail!(
                "line {row} looks like a row, but the column names come after it, on line {header}"
            );
        }

        let mut grid = Self {
            columns,
            lines: Vec::new(),
            delimiter,
        };
        let needed = places.last().map_or(0, |last| last + 1);
        for Line { number, cells } in lines.filter(|line| line.cells != header.cells) {
            let line = Line { number, cells };
            let (found, named) = (line.cells.len(), header.cells.len());
            let open_quote = filled(&line) == 1 && line.cells.concat().contains('\n');
            if filled(&line) == 0 {
                continue;
            } else if !open_quote && (filled(&line) == 1 || line.cells[0].starts_with('#')) {
                warnings.push(format!("line {number} left out: it is not a row"));
                continue;
            }
            ensure!(
                found >= needed,
                "line {number} has {found} cells under {named} column names; \
                 the file is cut short, or a quote is not closed"
            );
            ensure!(
                line.cells.iter().skip(named).all(String::is_empty),
                "line {number} has {found} cells under {named} column names; \
                 a cell that holds the delimiter needs quotes"
            );
            let cells = places.iter().map(|&at| line.cells[at].clone()).collect();
            grid.lines.push(Line { number, cells });
        }
        Ok(grid)
    }

    pub fn has(&self, name: &str) -> bool {
        self.columns.iter().any(|column| column.name == name)
    }
}

/// The text in `bytes`, and whether its encoding is a guess.
pub fn decode(bytes: &[u8]) -> Result<(String, bool)> {
    match bytes {
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            bail!("it is a spreadsheet's own file or an archive; save it as CSV")
        }
        [0x1f, 0x8b, ..] => bail!("it is compressed; unpack it first"),
        _ => Ok(crate::text::decode(bytes)),
    }
}

fn split(text: &str, delimiter: u8) -> Vec<Line> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let padding = |c: char| c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}');
    // A flexible reader of valid UTF-8 in memory has no way to fail.
    (reader.into_records().flatten())
        .map(|record| {
            let (line, start) = record.position().map_or((0, 0), |p| (p.line(), p.byte()));
            // A record's position is before the empty lines that lead up to it.
            let empty = text
                .bytes()
                .skip(start as usize)
                .take_while(|&b| b == b'\n');
            let cells = record.iter().map(|cell| cell.trim_matches(padding));
            Line {
                number: line + empty.count() as u64,
                cells: cells.map(str::to_owned).collect(),
            }
        })
        .collect()
}

fn filled(line: &Line) -> usize {
    line.cells.iter().filter(|cell| !cell.is_empty()).count()
}

fn find_columns(header: &Line) -> Result<(Vec<usize>, Vec<&'static Column>)> {
    let known = header.cells.iter().enumerate();
    let (places, columns): (Vec<usize>, Vec<&Column>) = known
        .filter_map(|(at, cell)| Some((at, Column::named(cell)?)))
        .unzip();
    let count = |name: &str| columns.iter().filter(|column| column.name == name).count();
    let line = header.number;
    if let Some(Column { name, .. }) = columns.iter().find(|column| count(&column.name) > 1) {
        bail!("line {line} names the column {name} twice");
    }
    let missing: Vec<&str> = REQUIRED.into_iter().filter(|n| count(n) == 0).collect();
    ensure!(
        !header.cells.iter().any(|cell| cell == "TotalNs"),
        "it holds single samples; give its folder or {} instead",
        crate::results::SUMMARY_FILE
    );
    ensure!(
        missing.is_empty(),
        "the header on line {line} lacks {}",
        missing.join(", ")
    );
    Ok((places, columns))
}
