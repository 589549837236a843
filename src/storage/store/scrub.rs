//! Checks stored segments and their indexes a piece at a time, past the tails and the open files.
//! A bookmark lets the next run go on where this one stops.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;

use super::Store;
use super::inspection::Inspection;
use crate::protocol::{Offset, PartitionId};
use crate::storage::disk::Disk;
use crate::storage::log::{Cursor, INTERVAL_BYTES, Log};
use crate::storage::{StorageError, archive, document};

const BOOKMARK: [u8; 8] = *b"scrubbed";
const STEP_BYTES: u64 = 1 << 20;
/// What opening a file is taken to cost, so that many small segments are paced too.
const MIN_STEP_BYTES: u64 = 256 << 10;
const MAX_SUSPECTS: usize = 4096;
const PAST_THE_END: Offset = Offset(i64::MAX);

#[derive(Default)]
pub(super) struct Scrubbing {
    /// Where the round goes on, if one has begun.
    next: Cell<Option<Place>>,
    has_unsaved_damage: Cell<bool>,
    saved: RefCell<(Option<Place>, Vec<Place>)>,
}

type Place = (PartitionId, Offset);

#[derive(rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
enum StoredBookmark {
    V1(Box<Bookmark>),
}

#[derive(rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
struct Bookmark {
    /// With another number of them, this shard has other logs.
    shards: u16,
    next: Option<Place>,
    /// Where damage was known.
    suspects: Vec<Place>,
}

impl Scrubbing {
    pub fn handle_damage(&self) {
        self.has_unsaved_damage.set(true);
    }
}

impl<D: Disk> Store<D> {
    /// Takes up the last run's round, and finds the damage that it knew of again. Without a
    /// readable bookmark the round starts over.
    pub async fn resume_scrubbing(&self) {
        if self.has_failed() {
            return;
        }
        let loaded = document::load(&self.disk, &self.bookmark_path(), BOOKMARK).await;
        let Some(Ok(StoredBookmark::V1(bookmark))) =
            loaded.ok().flatten().map(|it| archive::decode(&it))
        else {
            return;
        };
        let is_ours = bookmark.shards == self.options.shards;
        self.scrubbing.next.set(bookmark.next.filter(|_| is_ours));
        (self.scrubbing.saved).replace((bookmark.next, bookmark.suspects.clone()));
        for (id, offset) in bookmark.suspects {
            let log = self.logs.borrow().get(&id).cloned();
            if let Some(log) = log {
                let _files = log.files.read().await;
                self.assess(&log, offset).await.ok();
            }
        }
    }

    /// Whether damage has been found since the bookmark was saved.
    pub fn has_unsaved_damage(&self) -> bool {
        self.scrubbing.has_unsaved_damage.get()
    }

    /// Writes the bookmark, if it has changed.
    pub async fn save_scrubbing(&self) -> Result<(), StorageError> {
        self.scrubbing.has_unsaved_damage.set(false);
        let mut suspects = Vec::new();
        for (&id, log) in self.logs.borrow().iter() {
            suspects.extend(log.state().damage.iter().map(|it| (id, it.from.offset)));
        }
        suspects.truncate(MAX_SUSPECTS);
        let now = (self.scrubbing.next.get(), suspects.clone());
        if *self.scrubbing.saved.borrow() == now || self.has_failed() {
            return Ok(());
        }
        let bytes = archive::encode(&StoredBookmark::V1(Box::new(Bookmark {
            shards: self.options.shards,
            next: self.scrubbing.next.get(),
            suspects,
        })));
        document::save(&self.disk, &self.bookmark_path(), BOOKMARK, &bytes).await?;
        self.scrubbing.saved.replace(now);
        Ok(())
    }

    /// Checks the next piece, and returns its cost in bytes, or `None` at the end of a round. After
    /// an error the same piece is next. This may not be cancelled.
    pub async fn scrub(&self) -> Result<Option<u64>, StorageError> {
        self.check_not_failed()?;
        let Some((log, offset)) = self.next_to_scrub() else {
            self.scrubbing.next.set(None);
            return Ok(None);
        };
        let (next, bytes) = self.scrub_from(&log, offset).await?;
        self.scrubbing.next.set(Some((log.id(), next)));
        Ok(Some(bytes.max(MIN_STEP_BYTES)))
    }

    fn next_to_scrub(&self) -> Option<(Rc<Log>, Offset)> {
        let logs = self.logs.borrow();
        let (id, offset) = match self.scrubbing.next.get() {
            Some(place) => place,
            None => (*logs.keys().next()?, Offset::ZERO),
        };
        logs.range(id..).find_map(|(_, log)| {
            let from = if log.id() == id { offset } else { Offset::ZERO }.max(log.start());
            let stored = log.state().durability.segments().written;
            (from < stored).then(|| (log.clone(), from))
        })
    }

    /// Returns where to go on, and how much it has read.
    async fn scrub_from(
        &self,
        log: &Rc<Log>,
        offset: Offset,
    ) -> Result<(Offset, u64), StorageError> {
        let files = log.files.read().await;
        let is_growing = match log.state().segment(offset) {
            Some(segment) => segment.end().offset == log.end(),
            None => return Ok((PAST_THE_END, 0)),
        };
        if let Some(damage) = log.state().damage_at(offset) {
            return Ok((damage.to.offset, 0));
        }
        self.load_index(log, offset).await;
        let Ok(file) = Inspection::open(&self.disk, log, offset).await else {
            return self.assess(log, offset).await.map(|_| (offset, 0));
        };
        let from = file.foothold(offset).await;
        // It ends on an entry of the index, so that the next piece reads nothing twice.
        let goal = from.position - from.position % INTERVAL_BYTES + STEP_BYTES;
        let is_far_enough = |after: Cursor| after.offset > offset && after.position >= goal;
        let reached = match file.check(from, is_far_enough).await {
            Ok(reached) => reached,
            Err(fault) => {
                self.assess(log, fault.at.offset).await?;
                return Ok((offset.max(fault.at.offset), STEP_BYTES));
            }
        };
        let bytes = reached.position - from.position;
        if reached.position < file.end.position {
            return Ok((reached.offset, bytes));
        }
        self.check_index(log, offset).await;
        drop(files);
        // Without its file an index is merely slower.
        self.save_indexes(log).await.ok();
        // A round does not chase a log that grows.
        Ok((
            if is_growing {
                PAST_THE_END
            } else {
                reached.offset
            },
            bytes,
        ))
    }

    fn bookmark_path(&self) -> PathBuf {
        self.options.layout.scrub_bookmark(self.options.shard)
    }
}

#[cfg(test)]
mod tests {
    use futures_lite::future::block_on;

    use super::*;
    use crate::protocol::TopicId;
    use crate::storage::disk::SimulatedDisk;
    use crate::storage::golden::golden;

    #[test]
    fn the_first_format_of_the_bookmark_stays_readable() {
        let topic = TopicId([7; 16]);
        let place = |index, offset| (PartitionId { topic, index }, Offset(offset));
        let (next, suspects) = (Some(place(3, 40)), vec![place(1, 20)]);
        let payload = archive::encode(&StoredBookmark::V1(Box::new(Bookmark {
            shards: 2,
            next,
            suspects: suspects.clone(),
        })));
        let (disk, path) = (SimulatedDisk::new(0), PathBuf::from("/0.scrub"));
        block_on(document::save(&disk, &path, BOOKMARK, &payload)).unwrap();
        disk.overwrite(&path, 0, &golden("scrub-v1", &disk.contents(&path)[..256]));

        let payload = block_on(document::load(&disk, &path, BOOKMARK)).unwrap();
        let StoredBookmark::V1(read) = archive::decode(&payload.unwrap()).unwrap();
        assert_eq!((read.shards, read.next, read.suspects), (2, next, suspects));
    }
}
