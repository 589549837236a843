//! Tables for the terminal. An empty cell shows as `-`, so `awk` finds each column.

use std::fmt::{self, Display};

use super::output::printable;

const GAP: &str = "  ";

#[derive(Clone, Copy)]
pub(super) enum Column {
    Left(&'static str),
    Right(&'static str),
}

pub(super) struct Table<const COLUMNS: usize> {
    columns: [Column; COLUMNS],
    rows: Vec<[String; COLUMNS]>,
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub(super) fn new(columns: [Column; COLUMNS]) -> Self {
        let headings = columns.map(|(Column::Left(text) | Column::Right(text))| text.to_owned());
        let rows = vec![headings];
        Self { columns, rows }
    }

    pub(super) fn push(&mut self, cells: [&dyn Display; COLUMNS]) {
        self.rows.push(cells.map(|cell| match cell.to_string() {
            text if text.is_empty() => "-".to_owned(),
            text => printable(&text),
        }));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rows.len() == 1
    }
}

/// A cell that may be empty.
pub(super) fn optional(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// With no line end after the last row.
impl<const COLUMNS: usize> Display for Table<COLUMNS> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
            let cells = self.rows.iter().map(|row| row[column].chars().count());
            // The formatter panics on a greater width.
            cells.max().unwrap_or(0).min(u16::MAX.into())
        });
        for (number, row) in self.rows.iter().enumerate() {
            let cells = row.iter().zip(self.columns).zip(widths);
            let cells = cells.map(|((cell, column), width)| match column {
                Column::Left(_) => format!("{cell:<width$}"),
                Column::Right(_) => format!("{cell:>width$}"),
            });
            let line = cells.collect::<Vec<_>>().join(GAP);
            let separator = if number == 0 { "" } else { "\n" };
            write!(formatter, "{separator}{}", line.trim_end())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Column::{Left, Right};
    use super::*;

    #[test]
    fn columns_line_up_and_cells_cannot_steer_the_terminal() {
        let mut table = Table::new([Right("NODE"), Left("RACK"), Left("PATH")]);
        table.push([&1, &"zürich", &""]);
        table.push([&12345, &"", &"a\n\x1b[2J\u{202e}"]);
        let expected = [
            " NODE  RACK    PATH",
            "    1  zürich  -",
            r"12345  -       a\n\u{1b}[2J\u{202e}",
        ];
        assert_eq!(table.to_string(), expected.join("\n"));
    }
}
