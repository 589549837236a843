//! Sums up a walk through a log, and compares each index with the batches that it points to.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;

use super::inventory::StoredLog;
use super::walk::{Damage, Source, Step, walk};
use super::window::Window;
use crate::protocol::Offset;
use crate::storage::StorageError;
use crate::storage::disk::Disk;
use crate::storage::layout::{self, SegmentName};
use crate::storage::log::{Cursor, Index};

#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// From the first offset that is not deleted.
    pub offsets: Range<Offset>,
    pub segments: u64,
    /// The intact ones, with their records and bytes.
    pub batches: u64,
    pub records: u64,
    pub bytes: u64,
    /// How many of the batches only a journal holds so far.
    pub journaled: u64,
    pub damage: Vec<Damage>,
    pub bad_indexes: Vec<PathBuf>,
    /// What an unclean stop has left, and a start would cut off: a file, and from where.
    pub leftovers: Vec<(SegmentName, u64)>,
}

impl Findings {
    pub fn is_sound(&self) -> bool {
        self.damage.is_empty() && self.bad_indexes.is_empty()
    }

    /// How many offsets are known to be lost.
    pub fn lost_offsets(&self) -> u64 {
        let span = |damage: &Damage| (damage.lost.end - damage.lost.start) as u64;
        self.damage.iter().map(span).sum()
    }

    /// Where the first loss of records that are not deleted begins.
    pub(super) fn first_loss(&self) -> Option<Offset> {
        let is_loss =
            |it: &&Damage| it.is_open_ended || it.lost.end > it.lost.start.max(self.offsets.start);
        self.damage.iter().find(is_loss).map(|it| it.lost.start)
    }

    pub(super) fn damaged_sources(&self) -> BTreeSet<Source> {
        self.damage.iter().map(|damage| damage.source).collect()
    }
}

/// Reads all of a log. `progress` is told of each batch's bytes.
pub async fn check(
    disk: &impl Disk,
    log: &StoredLog,
    mut progress: impl FnMut(u64),
) -> Result<Findings, StorageError> {
    let mut findings = Findings::default();
    let (mut first, mut end) = (None, log.start());
    let mut index: Option<IndexCheck> = None;
    let visit = async |step| {
        match step {
            Step::Enter(source, base) => {
                first.get_or_insert(base);
                index = None;
                if let Source::Segment(name) = source {
                    findings.segments += 1;
                    index = IndexCheck::open(disk, log, name).await?;
                }
            }
            Step::Batch(batch, position) => {
                findings.batches += 1;
                findings.records += batch.header.record_count() as u64;
                findings.bytes += batch.size() as u64;
                findings.journaled += u64::from(position.is_none());
                end = end.max(batch.header.end_offset());
                progress(batch.size() as u64);
                if let Some(index) = &mut index {
                    index.advance_to(index.cursor.after(&batch.header));
                }
            }
            Step::Damage(damage) => {
                end = end.max(damage.lost.end);
                findings.damage.push(damage);
                index = None;
            }
            Step::Leftover(name, position) => findings.leftovers.push((name, position)),
        }
        let wrong = index.take_if(|index| index.is_wrong);
        findings.bad_indexes.extend(wrong.map(|index| index.path));
        Ok::<_, StorageError>(())
    };
    walk(disk, log, Offset::ZERO, visit).await?;
    findings.offsets = first.map_or(end, |first: Offset| first.max(log.start()))..end;
    Ok(findings)
}

struct IndexCheck {
    path: PathBuf,
    /// The entries that the batches have not reached, last first.
    ahead: Vec<Cursor>,
    cursor: Cursor,
    is_wrong: bool,
}

impl IndexCheck {
    /// `None` if the segment has no index, which is no fault.
    async fn open(
        disk: &impl Disk,
        log: &StoredLog,
        name: SegmentName,
    ) -> Result<Option<Self>, StorageError> {
        let path = layout::index(&log.directory, name);
        let Some(mut window) = Window::open(disk, &path).await? else {
            return Ok(None);
        };
        let entries = Index::entries_of(&window.at(0, Index::MAX_FILE_BYTES).await?);
        Ok(Some(Self {
            path,
            is_wrong: entries.is_none(),
            ahead: entries.unwrap_or_default().into_iter().rev().collect(),
            cursor: Cursor::first(name.base),
        }))
    }

    fn advance_to(&mut self, cursor: Cursor) {
        self.cursor = cursor;
        while let Some(entry) = self.ahead.pop_if(|it| it.position <= cursor.position) {
            self.is_wrong |= entry != cursor;
        }
    }
}
