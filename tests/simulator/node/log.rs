//! Stands in for storage: one replica's log in memory, with the same marks, cuts and recovery.

use std::cell::Cell;
use std::collections::VecDeque;
use std::fmt;

use ringwake::internals::partition::{History, LogView, Progress};
use ringwake::internals::protocol::Offset;
use ringwake::internals::protocol::batch::{BatchHeader, Marker};

/// A batch in a log.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Entry {
    /// Numbers the leaders' appends, so two are never mistaken for each other.
    pub append: usize,
    /// Stands for its records. A retry has the same.
    pub content: u32,
    pub header: BatchHeader,
    pub marker: Option<Marker>,
    pub base: Offset,
    pub end: Offset,
    /// This copy of it is not what was written.
    pub is_damaged: bool,
}

impl Entry {
    pub fn check_intact(&self, what: &str) {
        assert!(!self.is_damaged, "{self:?} is damaged, and is {what}");
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (content, base, end) = (self.content, self.base, self.end);
        let epoch = self.header.leader_epoch();
        match self.marker {
            Some(marker) => write!(out, "{marker:?} at {base} of epoch {epoch}"),
            None => write!(out, "batch {content} at {base}..{end} of epoch {epoch}"),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Edit {
    Trim(Offset),
    Truncate(Offset),
    Restart(Offset),
    /// Accepts that the log's end is lost.
    Reopen,
}

#[derive(Default)]
pub struct Log {
    pub start: Offset,
    pub end: Offset,
    pub progress: Progress,
    pub history: History,
    /// Those below the start too, as recovery derives producer state from them.
    pub entries: Vec<Entry>,
    pub sync_wanted: Offset,
    pub is_storing: bool,
    pub cuts: u32,
    pub edits: VecDeque<Edit>,
    /// Its drive has failed, and it holds nothing.
    pub is_offline: bool,
    /// A start found its last segment missing.
    pub has_lost_its_end: bool,
    /// No copy fits in place of its damaged batches, as after compaction.
    pub is_beyond_mending: bool,
    /// The damaged batches that have not been deleted.
    pub flaws: Vec<Entry>,
    pub are_flaws_known: Cell<bool>,
    /// An end, and the history as of then.
    checkpoint: (Offset, History),
}

impl Log {
    pub fn view(&self) -> LogView<'_> {
        LogView {
            start: self.start,
            end: self.end,
            progress: self.progress,
            history: &self.history,
        }
    }

    /// The batches from the one that holds `offset`.
    pub fn from(&self, offset: Offset) -> &[Entry] {
        &self.entries[self.place(offset)..]
    }

    /// The batches that end above `from` and not above `to`.
    pub fn between(&self, from: Offset, to: Offset) -> &[Entry] {
        &self.entries[self.place(from)..self.place(to.max(from))]
    }

    /// What a read of these batches of the log returns. It stops at damage, which is then known.
    pub fn read<'a>(&self, entries: &'a [Entry]) -> &'a [Entry] {
        let Some(intact) = entries.iter().position(|it| it.is_damaged) else {
            return entries;
        };
        self.are_flaws_known.set(true);
        &entries[..intact]
    }

    /// As far as its node knows.
    pub fn is_damaged(&self) -> bool {
        self.are_flaws_known.get() || self.has_lost_its_end
    }

    pub fn is_whole(&self) -> bool {
        self.flaws.is_empty() && !self.has_lost_its_end && !self.is_offline
    }

    pub fn damage(&mut self, entry: Entry) {
        let place = self.place(entry.base);
        self.entries[place].is_damaged = true;
        self.flaws.push(entry);
    }

    /// Returns whether the copy was still needed.
    pub fn mend(&mut self, copy: Entry) -> bool {
        let is_needed = self.flaws.contains(&copy);
        if is_needed {
            let place = self.place(copy.base);
            self.entries[place] = copy;
            self.flaws.retain(|it| *it != copy);
            self.review_flaws();
        }
        is_needed
    }

    /// Returns the batches that followed its checkpoint.
    pub fn lose_end(&mut self) -> Vec<Entry> {
        let lost = self.crash(self.checkpoint.0);
        self.progress = self.progress.min(Progress::at(self.end));
        self.has_lost_its_end = true;
        lost
    }

    pub fn holds(&self, entry: &Entry) -> bool {
        (self.from(entry.base).first()).is_some_and(|own| own.append == entry.append)
    }

    pub fn append(&mut self, entry: Entry) {
        assert_eq!(entry.base, self.end, "{entry:?} does not continue the log");
        entry.check_intact("replicated");
        self.history.observe(&entry.header, entry.marker, 0);
        self.end = entry.end;
        self.entries.push(entry);
    }

    /// Returns the batches that it passes.
    pub fn raise_high_watermark(&mut self, offset: Offset) -> &[Entry] {
        let before = self.history.high_watermark;
        self.history.raise_high_watermark(offset.min(self.end));
        self.between(before, self.history.high_watermark)
    }

    pub fn checkpoint(&mut self) {
        self.progress = Progress::at(self.end);
        self.checkpoint = (self.end, self.history.clone());
    }

    pub fn trim(&mut self, start: Offset) {
        self.start = self.start.max(start.min(self.history.high_watermark));
        self.history.trim(self.start);
        self.review_flaws();
    }

    /// Removes the batch that holds `offset` and all later ones.
    pub fn truncate(&mut self, offset: Offset) {
        if offset >= self.end {
            return;
        } else if offset <= self.start {
            return self.restart(offset);
        }
        let end = self.from(offset)[0].base;
        if end <= self.start {
            return self.restart(end);
        }
        self.entries.truncate(self.place(end));
        self.history.truncate(end);
        if end < self.checkpoint.0 {
            self.checkpoint.0 = end;
            self.checkpoint.1.truncate(end);
        }
        (self.end, self.progress, self.sync_wanted) = (end, Progress::at(end), end);
        self.cuts += 1;
        self.review_flaws();
    }

    pub fn restart(&mut self, offset: Offset) {
        self.entries.clear();
        self.history = History {
            high_watermark: offset,
            ..History::default()
        };
        (self.start, self.end, self.sync_wanted) = (offset, offset, offset);
        self.checkpoint();
        self.cuts += 1;
        self.review_flaws();
    }

    /// The process is gone, and with it the batches that end above `kept`, which are returned.
    pub fn crash(&mut self, kept: Offset) -> Vec<Entry> {
        let lost = self.entries.split_off(self.place(kept));
        self.end = lost.first().map_or(self.end, |first| first.base);
        self.progress.written = self.end;
        (self.sync_wanted, self.is_storing) = (Offset::ZERO, false);
        self.edits.clear();
        if self.start > self.end {
            self.restart(self.start);
        }
        self.review_flaws();
        lost
    }

    /// Rebuilds the history from the checkpoint, and syncs what it keeps.
    pub fn recover(&mut self) {
        let mut history = self.checkpoint.1.clone();
        for entry in self.from(self.checkpoint.0) {
            history.observe(&entry.header, entry.marker, 0);
        }
        history.trim(self.start);
        self.history = history;
        self.checkpoint();
    }

    fn review_flaws(&mut self) {
        let (start, end) = (self.start, self.end);
        self.flaws.retain(|it| start < it.end && it.end <= end);
        if self.flaws.is_empty() {
            (*self.are_flaws_known.get_mut(), self.is_beyond_mending) = (false, false);
        }
    }

    fn place(&self, offset: Offset) -> usize {
        self.entries.partition_point(|it| it.end.0 <= offset.0)
    }
}
