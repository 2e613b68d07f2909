//! One table, for the terminal or for Markdown.

use std::fmt;

use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, presets};

use super::{COLUMNS, markdown, visible};

/// Rows of text under a header. `Display` aligns them within a terminal's 80 columns.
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

    /// Takes out the column `name` if it has only empty cells.
    pub fn drop_if_empty(&mut self, name: &str) {
        let column = self.header.iter().position(|it| it == name);
        if let Some(column) = column.filter(|&it| self.rows.iter().all(|row| row[it].is_empty())) {
            for row in self.rows.iter_mut().chain([&mut self.header]) {
                row.remove(column);
            }
        }
    }

    /// The column names, unescaped.
    pub fn header(&self) -> &[String] {
        &self.header
    }

    /// The cells of each row, unescaped.
    pub fn rows(&self) -> &[Vec<String>] {
        &self.rows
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
        const GAP: u16 = 2;
        let cells =
            |row: &Vec<String>| Vec::from_iter(row.iter().map(|it| visible(it).into_owned()));
        let mut table = comfy_table::Table::new();
        table
            .load_style(presets::NOTHING)
            .set_header(cells(&self.header));
        table.add_rows(self.rows.iter().map(cells));
        // The gap after the last column is trimmed.
        table
            .set_width(COLUMNS as u16 + GAP)
            .set_content_arrangement(ContentArrangement::Dynamic);
        let has_text = (0..self.header.len()).filter(|&column| !self.is_numeric(column));
        let widths = table.column_max_content_widths();
        let widest = has_text.max_by_key(|&column| widths[column]);
        let others = widths
            .iter()
            .map(|&it| usize::from(it) + usize::from(GAP))
            .sum::<usize>();
        let others = others - widest.map_or(0, |column| usize::from(widths[column]));
        for (index, column) in table.column_iter_mut().enumerate() {
            column.set_padding((0, GAP));
            if self.is_numeric(index) {
                column.set_cell_alignment(CellAlignment::Right);
            }
            // Only the widest text wraps, unless that leaves it too little room.
            if Some(index) != widest && others + 10 <= COLUMNS {
                column.set_constraint(ColumnConstraint::ContentWidth);
            }
        }
        writeln!(f, "{}", table.trim_fmt())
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
    fn long_text_wraps_and_figures_stay_whole() {
        let mut table = table();
        table.row([
            "c".to_owned(),
            "1.00 to 2.00".to_owned(),
            "some words ".repeat(20),
        ]);
        let shown = table.to_string();
        assert!(
            shown.lines().all(|line| line.chars().count() <= COLUMNS),
            "{shown}"
        );
        assert!(
            shown.contains("1.00 to 2.00") && shown.matches("some").count() == 20,
            "{shown}"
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
