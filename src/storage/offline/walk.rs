//! Goes through one log in order of offset: its segments, and then the journaled batches that
//! continue them.
//!
//! What a checkpoint vouches for is salvaged past any damage. What follows it is taken as recovery
//! would take it, up to the first bad batch, unless something that recovery relies on is lost.

use std::ops::Range;

use super::inventory::{StoredLog, Trust};
use super::salvage::{Expected, Found, Place};
use super::window::Window;
use crate::partition::Epochs;
use crate::protocol::batch::Batch;
use crate::protocol::{LeaderEpoch, Offset};
use crate::storage::StorageError;
use crate::storage::disk::Disk;
use crate::storage::layout::SegmentName;
use crate::storage::log::Extent;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Segment(SegmentName),
    Journal,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    pub source: Source,
    /// Where in the segment's file, if it has one.
    pub bytes: Option<Range<u64>>,
    /// Empty if nothing is lost, or if it `is_open_ended`.
    pub lost: Range<Offset>,
    /// Whether it is at the end of a log, and nothing tells how far that went.
    pub is_open_ended: bool,
    pub cause: String,
}

/// After an `Enter`, batches and lost offsets follow each other with nothing between.
#[derive(Debug)]
pub enum Step {
    Enter(Source, Offset),
    /// With its position, if it is in a segment.
    Batch(Batch, Option<u64>),
    Damage(Damage),
    /// From this position on, a file is no part of the log, and a start would cut it off.
    Leftover(SegmentName, u64),
}

/// Shows `visit` the log, but for checkpointed segments that end at or before `from`.
pub async fn walk<D: Disk, E: From<StorageError>>(
    disk: &D,
    log: &StoredLog,
    from: Offset,
    visit: impl AsyncFnMut(Step) -> Result<(), E>,
) -> Result<(), E> {
    let snapshot = &log.replay.snapshot;
    let is_checkpointed = log.trust != Trust::FilesAlone;
    let epochs = Epochs::from_starts(snapshot.epochs.clone());
    let mut walk = Walk {
        disk,
        log,
        visit,
        end: is_checkpointed.then_some(snapshot.end),
        epoch: match is_checkpointed {
            true => epochs.latest(),
            false => LeaderEpoch::NONE,
        },
        is_lenient: !is_checkpointed,
        open_end: None,
    };
    let extents = log.extents();
    for (index, &extent) in extents.iter().enumerate() {
        let is_skipped = extent.end.offset <= from;
        let is_last = index + 1 == extents.len();
        if is_last || (!is_skipped && extent.end.offset > snapshot.start) {
            (walk.checkpointed(extent, &epochs, is_skipped, is_last)).await?;
        }
    }
    walk.later_segments().await?;
    walk.journal().await
}

struct Walk<'a, D: Disk, V> {
    disk: &'a D,
    log: &'a StoredLog,
    visit: V,
    /// `None` until the first file of a log that has no checkpoint.
    end: Option<Offset>,
    epoch: LeaderEpoch,
    /// Whether what lies past the checkpoint is salvaged too.
    is_lenient: bool,
    /// Damage up to a file's end. What comes next tells which offsets it took.
    open_end: Option<Damage>,
}

impl<D: Disk, E: From<StorageError>, V: AsyncFnMut(Step) -> Result<(), E>> Walk<'_, D, V> {
    async fn checkpointed(
        &mut self,
        extent: Extent,
        epochs: &Epochs,
        is_skipped: bool,
        is_last: bool,
    ) -> Result<(), E> {
        let (name, end) = (extent.name(), Place::from(extent.end));
        let source = Source::Segment(name);
        (self.visit)(Step::Enter(source, extent.base)).await?;
        let Some(mut window) = Window::open(self.disk, &self.log.path(name)).await? else {
            self.is_lenient |= is_last;
            let missing = damage(source, None, extent.base..end.offset, "the file is missing");
            return (self.visit)(Step::Damage(missing)).await;
        };
        let is_short = window.size < end.position;
        let mut place = match is_skipped && !is_short {
            true => end,
            false => first_place(name),
        };
        let expected = Expected::Exactly { end, epochs };
        while place.offset < end.offset {
            if let Some(cause) = self.take(&mut window, name, &mut place, expected).await? {
                let next = window.resume_after(place, expected).await?.unwrap_or(end);
                (self.visit)(Step::Damage(damage_between(name, place, next, &cause))).await?;
                place = next;
            }
        }
        if is_last {
            self.is_lenient |= is_short;
            self.past_checkpoint(&mut window, name, end).await?;
        }
        Ok(())
    }

    /// Takes the batch at `place` and moves past it, or returns why it cannot.
    async fn take(
        &mut self,
        window: &mut Window<'_, D>,
        name: SegmentName,
        place: &mut Place,
        expected: Expected<'_>,
    ) -> Result<Option<String>, E> {
        let batch = match window.batch_at(*place, expected).await? {
            Found::Intact(batch) => batch,
            Found::Restamped(batch, cause) => {
                let bytes = place.position..place.after(&batch.header).position;
                let nothing = place.offset..place.offset;
                let found = damage(Source::Segment(name), Some(bytes), nothing, &cause);
                (self.visit)(Step::Damage(found)).await?;
                batch
            }
            Found::Damaged(cause) => return Ok(Some(cause)),
        };
        let position = place.position;
        *place = place.after(&batch.header);
        self.epoch = self.epoch.max(batch.header.leader_epoch());
        (self.visit)(Step::Batch(batch, Some(position))).await?;
        Ok(None)
    }

    async fn past_checkpoint(
        &mut self,
        window: &mut Window<'_, D>,
        name: SegmentName,
        mut place: Place,
    ) -> Result<(), E> {
        while !window.is_zero_from(place.position).await? {
            let expected = Expected::Since(self.epoch);
            let is_taken = !self.is_cut_off(place.offset)
                && (self.is_lenient
                    || matches!(window.batch_at(place, expected).await?, Found::Intact(_)));
            if !is_taken {
                (self.visit)(Step::Leftover(name, place.position)).await?;
                break;
            }
            let Some(cause) = self.take(window, name, &mut place, expected).await? else {
                continue;
            };
            let Some(next) = window.resume_after(place, expected).await? else {
                let position = window.size;
                let end = Place { position, ..place };
                self.open_end = Some(damage_between(name, place, end, &cause));
                break;
            };
            (self.visit)(Step::Damage(damage_between(name, place, next, &cause))).await?;
            place = next;
        }
        if let Some(position) = window.unreadable.filter(|&it| it >= place.position) {
            let (start, end) = (
                Place { position, ..place },
                Place {
                    position: window.size,
                    ..place
                },
            );
            (self.open_end).get_or_insert_with(|| {
                damage_between(name, start, end, "the drive cannot read it")
            });
        }
        self.end = Some(place.offset);
        Ok(())
    }

    async fn later_segments(&mut self) -> Result<(), E> {
        let log = self.log;
        let is_checkpointed = log.trust != Trust::FilesAlone;
        let is_later = |name: &&SegmentName| {
            !is_checkpointed || (name.revision == 0 && name.base >= log.replay.snapshot.end)
        };
        let names: Vec<SegmentName> = log.files.iter().filter(is_later).copied().collect();
        for rivals in names.chunk_by(|one, other| one.base == other.base) {
            let base = rivals[0].base;
            let continues = match self.end {
                Some(end) if self.is_lenient => base >= end,
                Some(end) => base == end,
                None => true,
            };
            let chosen = match rivals {
                _ if !continues || self.is_cut_off(base) => None,
                [only] => Some(*only),
                _ => Some(self.furthest(rivals).await?),
            };
            for &name in rivals.iter().filter(|&&name| Some(name) != chosen) {
                (self.visit)(Step::Leftover(name, 0)).await?;
            }
            if let Some(name) = chosen
                && let Some(mut window) = Window::open(self.disk, &log.path(name)).await?
                && !window.is_zero_from(0).await?
            {
                self.bridge_to(base).await?;
                (self.visit)(Step::Enter(Source::Segment(name), base)).await?;
                (self.past_checkpoint(&mut window, name, first_place(name))).await?;
            }
        }
        Ok(())
    }

    /// Of the revisions of one segment, the earliest that reaches furthest. The cleaner's is cut
    /// short until it is complete, and only then may those that it replaces be gone.
    async fn furthest(&self, rivals: &[SegmentName]) -> Result<SegmentName, StorageError> {
        let mut best = (rivals[0].base, rivals[0]);
        for &name in rivals {
            let Some(mut window) = Window::open(self.disk, &self.log.path(name)).await? else {
                continue;
            };
            let (mut next, expected) = (Some(first_place(name)), Expected::Since(self.epoch));
            while let Some(place) = next {
                if place.offset > best.0 {
                    best = (place.offset, name);
                }
                next = match window.batch_at(place, expected).await? {
                    Found::Intact(batch) | Found::Restamped(batch, _) => {
                        Some(place.after(&batch.header))
                    }
                    Found::Damaged(_) => window.resume_after(place, expected).await?,
                };
            }
        }
        Ok(best.1)
    }

    async fn journal(&mut self) -> Result<(), E> {
        let log = self.log;
        let may_have_holes = self.is_lenient || log.trust != Trust::Whole;
        let mut has_entered = false;
        for batch in &log.replay.batches {
            let base = batch.header.base_offset();
            let end = self.end.unwrap_or(base);
            let is_stale = base > end && batch.header.leader_epoch() < self.epoch;
            if base < end || (base > end && !may_have_holes) || is_stale {
                continue;
            }
            if !has_entered {
                if self.open_end.is_some() {
                    self.bridge_to(base).await?;
                }
                (self.visit)(Step::Enter(Source::Journal, self.end.unwrap_or(base))).await?;
                has_entered = true;
            }
            if let Some(end) = self.end.filter(|&end| end < base) {
                let hole = damage(Source::Journal, None, end..base, "no file holds them");
                (self.visit)(Step::Damage(hole)).await?;
            }
            self.end = Some(batch.header.end_offset());
            self.epoch = self.epoch.max(batch.header.leader_epoch());
            (self.visit)(Step::Batch(batch.clone(), None)).await?;
        }
        if let Some(mut last) = self.open_end.take() {
            last.is_open_ended = true;
            (self.visit)(Step::Damage(last)).await?;
        }
        Ok(())
    }

    /// Accounts for the offsets between what has been seen and `next`.
    async fn bridge_to(&mut self, next: Offset) -> Result<(), E> {
        let lost = self.end.replace(next).unwrap_or(next)..next;
        if let Some(damage) = self.open_end.take() {
            return (self.visit)(Step::Damage(Damage { lost, ..damage })).await;
        }
        if !lost.is_empty() {
            let source = Source::Segment(SegmentName::appended(lost.start));
            (self.visit)(Step::Enter(source, lost.start)).await?;
            (self.visit)(Step::Damage(damage(
                source,
                None,
                lost,
                "no file holds them",
            )))
            .await?;
        }
        Ok(())
    }

    fn is_cut_off(&self, offset: Offset) -> bool {
        (self.log.replay.unfinished_cut).is_some_and(|end| offset >= end)
    }
}

fn first_place(name: SegmentName) -> Place {
    Place {
        offset: name.base,
        position: 0,
    }
}

fn damage(source: Source, bytes: Option<Range<u64>>, lost: Range<Offset>, cause: &str) -> Damage {
    Damage {
        source,
        bytes,
        lost,
        is_open_ended: false,
        cause: cause.to_owned(),
    }
}

fn damage_between(name: SegmentName, start: Place, end: Place, cause: &str) -> Damage {
    let (bytes, lost) = (start.position..end.position, start.offset..end.offset);
    damage(Source::Segment(name), Some(bytes), lost, cause)
}
