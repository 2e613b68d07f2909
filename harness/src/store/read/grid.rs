//! From bytes to cells under known headers: encoding, delimiter, and the lines around the table.

use anyhow::{Result, bail, ensure};

use crate::store::schema::{Column, Schema};

/// How far down the column names may stand.
const LINES_ABOVE_HEADER: usize = 1000;

/// The known columns of a file, and each data line's cells in their order.
pub struct Grid {
    pub schema: &'static Schema,
    pub columns: Vec<&'static Column>,
    pub lines: Vec<Line>,
    pub delimiter: u8,
}

pub struct Line {
    pub number: u64,
    pub cells: Vec<String>,
}

impl Grid {
    /// Whether the file's header has the column `name` of `schema`.
    pub fn names_column(bytes: &[u8], schema: &Schema, name: &str) -> Result<bool> {
        let text = with_plain_line_ends(&decode(bytes)?.0);
        let (_, delimiter, index) = find_header(&text, schema);
        let cells = split(&text, delimiter)
            .nth(index)
            .into_iter()
            .flat_map(|line| line.cells);
        Ok(cells
            .filter_map(|cell| schema.column(&cell))
            .any(|column| column.name == name))
    }

    pub fn parse(
        bytes: &[u8],
        schema: &'static Schema,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let (text, guessed) = decode(bytes)?;
        ensure!(!text.trim().is_empty(), "it is empty");
        warnings
            .extend(guessed.map(|name| format!("the file is not UTF-8, and was read as {name}")));
        let text = with_plain_line_ends(&text);
        let (known, delimiter, index) = find_header(&text, schema);
        ensure!(
            known > 1,
            "no line has the column names of a results file ({})",
            schema.required.join(", ")
        );
        let mut lines = split(&text, delimiter);
        let above: Vec<Line> = lines.by_ref().take(index).collect();
        let header = lines.next().expect("the header was found here");
        let (places, columns) = find_columns(&header, schema)?;
        if let Some(line) = above
            .iter()
            .find(|line| filled(line) >= columns.len().min(10))
        {
            let (row, header) = (line.number, header.number);
            bail!(
                "line {row} looks like a row, but the column names come after it, on line {header}"
            );
        }

        let mut grid = Self {
            schema,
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

/// With old Mac line ends, the CSV reader would count a single line.
fn with_plain_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// The header is the first line that names the most columns, under any delimiter. Gives their
/// number, the delimiter and the line's index.
fn find_header(text: &str, schema: &Schema) -> (usize, u8, usize) {
    let mut best = (0, b',', 0);
    for delimiter in *b",;\t|" {
        for (index, line) in split(text, delimiter).take(LINES_ABOVE_HEADER).enumerate() {
            let known = line.cells.iter().filter_map(|cell| schema.column(cell));
            best = std::cmp::max_by_key((known.count(), delimiter, index), best, |b| b.0);
            if best.0 >= schema.required.len().max(10) {
                return best;
            }
        }
    }
    best
}

/// The text in `bytes`, and the name of its encoding if that is a guess.
pub fn decode(bytes: &[u8]) -> Result<(String, Option<&'static str>)> {
    match bytes {
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            bail!("it is a spreadsheet's own file or an archive; save it as CSV")
        }
        [0x1f, 0x8b, ..] => bail!("it is compressed; unpack it first"),
        [_, 0, _, 0, ..] | [0, _, 0, _, ..] => {
            bail!("it seems to be UTF-16 without a byte order mark; save it as UTF-8")
        }
        _ => Ok(crate::text::decode(bytes)),
    }
}

fn split(text: &str, delimiter: u8) -> impl Iterator<Item = Line> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let padding = |c: char| c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}');
    // A flexible reader of valid UTF-8 in memory has no way to fail.
    (reader.into_records().flatten()).map(move |record| {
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
}

fn filled(line: &Line) -> usize {
    line.cells.iter().filter(|cell| !cell.is_empty()).count()
}

fn find_columns(
    header: &Line,
    schema: &'static Schema,
) -> Result<(Vec<usize>, Vec<&'static Column>)> {
    let known = header.cells.iter().enumerate();
    let (places, columns): (Vec<usize>, Vec<&Column>) = known
        .filter_map(|(at, cell)| Some((at, schema.column(cell)?)))
        .unzip();
    let count = |name: &str| columns.iter().filter(|column| column.name == name).count();
    let line = header.number;
    if let Some(Column { name, .. }) = columns.iter().find(|column| count(&column.name) > 1) {
        bail!("line {line} names the column {name} twice");
    }
    let missing = Vec::from_iter(
        schema
            .required
            .iter()
            .copied()
            .filter(|name| count(name) == 0),
    );
    ensure!(
        missing.is_empty(),
        "the header on line {line} lacks {}",
        missing.join(", ")
    );
    Ok((places, columns))
}
