//! Writes the damaged segments of one log anew, and works out the snapshot that names them.
//!
//! Each is a new revision, which counts for nothing until a checkpoint has that snapshot.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::filling::Filler;
use super::inventory::{StoredLog, Trust};
use super::output::Output;
use super::walk::{Source, Step, walk};
use crate::partition::History;
use crate::protocol::Offset;
use crate::protocol::batch::{Batch, Marker};
use crate::storage::StorageError;
use crate::storage::disk::Disk;
use crate::storage::layout::SegmentName;
use crate::storage::log::{Extent, Segment, Snapshot};

/// The snapshot takes in all that followed the checkpoint, so journaled batches get a segment.
pub(super) async fn rewrite(
    disk: &impl Disk,
    root: &Path,
    log: &StoredLog,
    damaged: BTreeSet<Source>,
    now_ms: i64,
) -> Result<Snapshot, StorageError> {
    let known = match log.trust {
        Trust::FilesAlone => Snapshot::empty(log.id, Offset::ZERO),
        _ => log.replay.snapshot.clone(),
    };
    let mut rewrite = Rewrite {
        disk,
        root,
        log,
        damaged,
        now_ms,
        known_end: known.end,
        history: known.history(),
        filler: Filler::new(known.history(), known.end),
        segments: log.extents().iter().map(|it| (it.base, *it)).collect(),
        current: None,
    };
    walk(disk, log, Offset::ZERO, async |step| {
        rewrite.take(step).await
    })
    .await?;
    rewrite.close().await?;

    let segments: Vec<Extent> = rewrite.segments.into_values().collect();
    let start = segments.first().map_or(known.end, |first| first.base);
    let start = start.max(log.start());
    let end = segments.last().map_or(known.end, |last| last.end.offset);
    if start > end {
        return Ok(Snapshot::empty(log.id, start));
    }
    rewrite.history.trim(start);
    let mut snapshot = known;
    (snapshot.start, snapshot.end, snapshot.segments) = (start, end, segments);
    snapshot.set_history(&rewrite.history);
    Ok(snapshot)
}

struct Rewrite<'a, D: Disk> {
    disk: &'a D,
    root: &'a Path,
    log: &'a StoredLog,
    damaged: BTreeSet<Source>,
    now_ms: i64,
    /// The history has the batches below this already.
    known_end: Offset,
    history: History,
    filler: Filler,
    segments: BTreeMap<Offset, Extent>,
    /// The segment that the walk is in, and its new file if it gets one.
    current: Option<(Extent, Option<Output<'a, D>>)>,
}

impl<D: Disk> Rewrite<'_, D> {
    async fn take(&mut self, step: Step) -> Result<(), StorageError> {
        match step {
            Step::Enter(source, base) => self.enter(source, base).await?,
            Step::Batch(batch, _) => {
                self.filler.observe(&batch.header);
                self.add(&batch).await?;
            }
            Step::Damage(damage) => {
                for batch in self.filler.fill(damage.lost) {
                    self.add(&batch).await?;
                }
            }
            Step::Leftover(..) => {}
        }
        Ok(())
    }

    async fn enter(&mut self, source: Source, base: Offset) -> Result<(), StorageError> {
        self.close().await?;
        let mut extent = Segment::empty(base, self.now_ms).extent;
        if let Some(known) = self.segments.remove(&base) {
            let end = extent.end;
            extent = Extent { end, ..known };
        }
        let output = match source {
            Source::Segment(name) if !self.damaged.contains(&source) => {
                extent.revision = name.revision;
                None
            }
            _ => {
                let revision = extent.revision;
                let taken =
                    |&revision: &u32| (self.log.files).contains(&SegmentName { base, revision });
                let mut later = (revision.wrapping_add(1).max(1)..=u32::MAX).chain(1..revision);
                extent.revision = later.find(|it| !taken(it)).expect("files are fewer");
                let path = self.log.path(extent.name());
                Some(Output::create(self.disk, self.root, &path).await?)
            }
        };
        self.current = Some((extent, output));
        Ok(())
    }

    async fn add(&mut self, batch: &Batch) -> Result<(), StorageError> {
        let (extent, output) = self.current.as_mut().expect("a walk enters first");
        let header = &batch.header;
        assert_eq!(header.base_offset(), extent.end.offset);
        extent.end = extent.end.after(header);
        if header.base_offset() >= self.known_end {
            if self.log.trust == Trust::FilesAlone {
                // Else the history would keep every batch, in case it is truncated.
                self.history.raise_high_watermark(header.base_offset());
            }
            (self.history).observe(header, Marker::parse(batch), self.now_ms);
        }
        if let Some(output) = output {
            output.append(header.as_bytes()).await?;
            output.append(&batch.body).await?;
        }
        Ok(())
    }

    async fn close(&mut self) -> Result<(), StorageError> {
        let Some((extent, output)) = self.current.take() else {
            return Ok(());
        };
        if extent.end.position > 0 {
            self.segments.insert(extent.base, extent);
        }
        match output {
            Some(output) => output.finish().await,
            None => Ok(()),
        }
    }
}
