//! One table, for the terminal or for Markdown.

use std::fmt;

use unicode_width::UnicodeWidthStr;

use super::{markdown, visible};

/// Rows of text under a header. `Display` aligns them for a terminal.
///
/// Cells are escaped on output. A column whose cells all start like a number is right-aligned.
#[derive(Debug, Clone)]
pub struct Table {
    header: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A table with these column names and no rows.
    pub fn new(header: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            header: header.into_iter().map(Into::into).collect(),
            rows: Vec::new(),
        }
    }

    /// Appends a row. Missing cells at its end are empty.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<String>>) {
        let mut row: Vec<String> = cells.into_iter().map(Into::into).collect();
        debug_assert!(row.len() <= self.header.len(), "more cells than columns");
        row.resize(self.header.len(), String::new());
        self.rows.push(row);
    }

    /// Whether the table has no rows.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The table in GitHub's Markdown, ending in a newline.
    pub fn to_markdown(&self) -> String {
        let line = |cells: &Vec<String>| {
            let cells: Vec<String> = cells.iter().map(|cell| markdown(cell)).collect();
            format!("| {} |\n", cells.join(" | "))
        };
        let rule: String = (0..self.header.len())
            .map(|column| {
                if self.is_numeric(column) {
                    "--:|"
                } else {
                    "---|"
                }
            })
            .collect();
        let body: String = self.rows.iter().map(line).collect();
        format!("{}|{rule}\n{body}", line(&self.header))
    }

    fn is_numeric(&self, column: usize) -> bool {
        let mut cells = (self.rows.iter().map(|row| row[column].as_str()))
            .filter(|cell| !matches!(*cell, "" | "-" | "–"))
            .peekable();
        let starts_with_digit = |cell: &str| {
            let unsigned = cell.trim_start_matches(['+', '-']);
            unsigned.starts_with(|c: char| c.is_ascii_digit())
        };
        cells.peek().is_some() && cells.all(starts_with_digit)
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = || std::iter::once(&self.header).chain(&self.rows);
        let columns: Vec<(usize, bool)> = (0..self.header.len())
            .map(|column| {
                let widest = lines().map(|row| visible(&row[column]).width()).max();
                (widest.unwrap_or(0), self.is_numeric(column))
            })
            .collect();
        for row in lines() {
            let mut line = String::new();
            for (cell, &(width, numeric)) in row.iter().zip(&columns) {
                let cell = visible(cell);
                let padding = " ".repeat(width - cell.width());
                if numeric {
                    line.extend([&padding, &*cell, "  "]);
                } else {
                    line.extend([&*cell, &padding, "  "]);
                }
            }
            writeln!(f, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table() -> Table {
        let mut table = Table::new(["Name", "GiB/s", "Note"]);
        table.row(["权重", "16.4"]);
        table.row(["a|b", "", "bad\x1b"]);
        table
    }

    #[test]
    fn columns_line_up_by_display_width() {
        assert_eq!(
            table().to_string(),
            "Name  GiB/s  Note\n权重   16.4\na|b          bad\\u{1b}\n"
        );
    }

    #[test]
    fn markdown_cells_cannot_end_early() {
        assert_eq!(
            table().to_markdown(),
            "| Name | GiB/s | Note |\n|---|--:|---|\n| 权重 | 16.4 |  |\n| a\\|b |  | bad\\\\u{1b} |\n"
        );
    }
}
