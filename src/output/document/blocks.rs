//! The parts of a document.

/// A result, ready to be laid out as terminal text or as a page.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Document {
    /// From top to bottom.
    pub blocks: Vec<Block>,
}

/// One part of a [`Document`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Block {
    /// Names what follows.
    Heading(String),
    /// Running text.
    Paragraph(String),
    /// The conclusion, in a sentence that deserves emphasis but reads without it.
    Verdict(String),
    /// A table.
    Table(Table),
    /// A caution. The renderer marks it as a note.
    Note(String),
}

/// Rows of cells under titles.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Table {
    /// From left to right.
    pub columns: Vec<Column>,
    /// Each has one cell for each column.
    pub rows: Vec<Vec<String>>,
}

/// A column header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    /// May be empty.
    pub title: String,
    /// How its cells line up.
    pub align: Align,
}

/// How the cells of a column line up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Align {
    /// Text.
    Left,
    /// Numbers: right-aligned, or aligned on the decimal point where the renderer can.
    Right,
}

impl Document {
    pub(super) fn add_heading(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Heading(text.into()));
    }

    pub(super) fn add_paragraph(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Paragraph(text.into()));
    }

    pub(super) fn add_verdict(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Verdict(text.into()));
    }

    /// Adds `table` without its empty columns, unless it has no rows.
    pub(super) fn add_table(&mut self, table: Table) {
        if !table.rows.is_empty() {
            self.blocks.push(Block::Table(table.without_columns_of("")));
        }
    }

    pub(super) fn add_notes<'a>(&mut self, notes: impl IntoIterator<Item = &'a String>) {
        self.blocks.extend(notes.into_iter().cloned().map(Block::Note));
    }
}

impl Table {
    pub(super) fn with_text_column(self, title: &str) -> Table {
        self.with_columns([title], Align::Left)
    }

    pub(super) fn with_number_columns<T: Into<String>>(
        self,
        titles: impl IntoIterator<Item = T>,
    ) -> Table {
        self.with_columns(titles, Align::Right)
    }

    pub(super) fn with_columns<T: Into<String>>(
        mut self,
        titles: impl IntoIterator<Item = T>,
        align: Align,
    ) -> Table {
        self.columns.extend(titles.into_iter().map(|title| Column { title: title.into(), align }));
        self
    }

    /// Drops each column whose cells all equal `cell`.
    pub(super) fn without_columns_of(mut self, cell: &str) -> Table {
        for index in (0..self.columns.len()).rev() {
            if self.rows.iter().all(|row| row[index] == cell) {
                self.columns.remove(index);
                self.rows.iter_mut().for_each(|row| drop(row.remove(index)));
            }
        }
        self
    }

    /// Adds a row, padded with empty cells.
    pub(super) fn add_row(&mut self, cells: impl IntoIterator<Item = String>) {
        let cells = cells.into_iter().chain(std::iter::repeat(String::new()));
        self.rows.push(cells.take(self.columns.len()).collect());
    }
}
