//! Commits journal rounds, one at a time and without a timer: what arrives during one round forms
//! the next.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::path::PathBuf;
use std::rc::Rc;

use async_lock::Mutex;

use super::activity::Operation;
use super::{Store, StoreOptions, UNSYNCED_DIRECT_BYTES};
use crate::protocol::PartitionId;
use crate::storage::StorageError;
use crate::storage::disk::{BLOCK_BYTES, Disk, OpenMode};
use crate::storage::journal::{Note, Ring, RoundProgress, RoundWriter};
use crate::storage::log::Log;

const MIN_JOURNAL_BYTES: u64 = 4 << 20;

pub(super) struct Journal<D: Disk> {
    path: PathBuf,
    /// `None` once the drive has failed, so that it can be unmounted.
    handles: RefCell<Option<Rc<Handles<D>>>>,
    pub ring: RefCell<Ring>,
    progress: Cell<RoundProgress>,
    /// The logs that have batches for the next round, or want the rounds so far synced.
    queue: RefCell<VecDeque<Rc<Log>>>,
    turn: Mutex<()>,
    /// While notes wait for their turn, batches do not ask for one.
    notes_waiting: Cell<bool>,
}

struct Handles<D: Disk> {
    file: D::File,
    /// The same file, for rounds that one system call can write and sync.
    write_through: D::File,
}

impl<D: Disk> Journal<D> {
    /// Opens the file and makes it large enough, leaving the rounds of the last run intact.
    pub async fn open(disk: &D, options: &StoreOptions) -> Result<Self, StorageError> {
        let path = options.layout.journal(options.shard);

        let file = disk
            .open(&path, OpenMode::Create)
            .await
            .map_err(StorageError::io("open", &path))?;
        let size = disk.size(&file).await;
        let size = size.map_err(StorageError::io("measure", &path))?;
        let free = disk.free_bytes(&path).await;
        let free = free.map_err(StorageError::io("measure the free space of", &path))?;
        let capacity = journal_capacity(options, size, free);
        if capacity < options.journal_bytes && options.shard == 0 && options.drive == 0 {
            tracing::info!(
                "journals have {} MiB each, to fit the memory and the free space",
                capacity >> 20
            );
        }
        disk.allocate(&file, 0, capacity)
            .await
            .map_err(StorageError::io("allocate", &path))?;
        disk.sync(&file)
            .await
            .map_err(StorageError::io("sync", &path))?;
        let write_through = disk
            .open(&path, OpenMode::WriteThrough)
            .await
            .map_err(StorageError::io("open", &path))?;
        let handles = Handles {
            file,
            write_through,
        };
        Ok(Self {
            handles: RefCell::new(Some(Rc::new(handles))),
            ring: RefCell::new(Ring::new(capacity)),
            ..Self::absent(options)
        })
    }

    /// One without a file, for a store that has failed.
    pub fn absent(options: &StoreOptions) -> Self {
        Self {
            path: options.layout.journal(options.shard),
            handles: RefCell::default(),
            ring: RefCell::new(Ring::new(MIN_JOURNAL_BYTES)),
            progress: Cell::default(),
            queue: RefCell::default(),
            turn: Mutex::new(()),
            notes_waiting: Cell::new(false),
        }
    }

    pub fn close(&self) {
        self.handles.take();
        self.queue.take();
    }

    pub fn progress(&self) -> RoundProgress {
        self.progress.get()
    }
}

/// Recovery holds a journal's batches in memory, so it is no larger than the store's share. And a
/// node's journals grow to no more than an eighth of the free space.
fn journal_capacity(options: &StoreOptions, present_bytes: u64, free_bytes: u64) -> u64 {
    let by_space = present_bytes.max(free_bytes / 8 / u64::from(options.shards));
    let affordable = by_space.min((options.memory_bytes / options.drives) as u64);
    let capacity = options.journal_bytes.min(affordable.max(MIN_JOURNAL_BYTES));
    capacity.next_multiple_of(8 * BLOCK_BYTES as u64)
}

/// A round that has its place in the file.
struct Placed<D: Disk> {
    position: u64,
    buffer: D::Buffer,
}

impl<D: Disk> Store<D> {
    pub(super) fn join_next_round(&self, log: &Rc<Log>) {
        if !log.listed.for_round.replace(true) {
            self.journal.queue.borrow_mut().push_back(log.clone());
            self.work.notify();
        }
    }

    pub(super) async fn commit_rounds(&self) -> StorageError {
        let journal = &self.journal;
        let may_start = || {
            !journal.queue.borrow().is_empty()
                && !journal.notes_waiting.get()
                && journal.ring.borrow().has_room_for_batches()
        };
        loop {
            self.work.wait_until(may_start).await;
            self.relieve_cache().await;
            let turn = journal.turn.lock().await;
            if !may_start() {
                continue;
            }
            let (logs, entry_bytes) = self.take_queued();
            let round = (entry_bytes > 0).then(|| self.place_batches(&logs, entry_bytes));
            let sync = logs.iter().any(|log| {
                log.state()
                    .durability
                    .needs_journal_sync(journal.progress())
            });
            if let Err(error) = self.write_round(round, sync).await {
                return error;
            }
            drop(turn);
            logs.iter().for_each(|log| self.advance(log));
            // Lets the replies out before the next round is copied together.
            futures_lite::future::yield_now().await;
        }
    }

    /// Writes and syncs a round of notes. The ring must have room for them.
    pub(super) async fn commit_notes(
        &self,
        notes: &[(PartitionId, Note)],
    ) -> Result<(), StorageError> {
        if notes.is_empty() {
            return Ok(());
        }
        let entry_bytes = notes
            .iter()
            .map(|&(_, note)| RoundWriter::note_bytes(note))
            .sum();
        self.journal.notes_waiting.set(true);
        let _turn = self.journal.turn.lock().await;
        self.journal.notes_waiting.set(false);
        self.work.notify();
        let round = self.place(entry_bytes, |writer, _| {
            notes.iter().for_each(|&(id, note)| writer.note(id, note));
        });
        self.write_round(Some(round), true).await
    }

    pub(super) async fn sync_journal(&self) -> Result<(), StorageError> {
        self.note_drive_sync();
        let handles = self.journal_handles()?;
        let sync = self.disk.sync(&handles.file);
        let synced = self.watched(Operation::Sync, sync).await;
        synced.map_err(|error| self.fail(StorageError::io("sync", &self.journal.path)(error)))
    }

    fn journal_handles(&self) -> Result<Rc<Handles<D>>, StorageError> {
        let handles = self.journal.handles.borrow().clone();
        handles.ok_or_else(|| self.failure().expect("only a failure closes the journal"))
    }

    /// As many queued logs as fit one round, and the size of their entries.
    fn take_queued(&self) -> (Vec<Rc<Log>>, usize) {
        let limit = self.journal.ring.borrow().max_round_bytes();
        let mut queue = self.journal.queue.borrow_mut();
        let (mut logs, mut entry_bytes) = (Vec::with_capacity(queue.len()), 0);
        while let Some(log) = queue.front() {
            self.divert_unsynced(log);
            let more = match log.state().unrouted_bytes {
                0 => 0,
                bytes => RoundWriter::ENTRY_OVERHEAD + bytes,
            };
            if RoundWriter::length(entry_bytes + more) > limit {
                break;
            }
            entry_bytes += more;
            log.listed.for_round.set(false);
            logs.extend(queue.pop_front());
        }
        (logs, entry_bytes)
    }

    /// Done as the round forms, since only then is it known whether the batches are to be synced.
    fn divert_unsynced(&self, log: &Rc<Log>) {
        let mut state = log.state_mut();
        if state.unrouted_bytes >= UNSYNCED_DIRECT_BYTES && !state.durability.awaits_sync() {
            state.route_direct();
            self.start_flush(log);
        }
    }

    fn place_batches(&self, logs: &[Rc<Log>], entry_bytes: usize) -> Placed<D> {
        self.place(entry_bytes, |writer, round| {
            for log in logs {
                let state = &mut *log.state_mut();
                let bytes = std::mem::take(&mut state.unrouted_bytes);
                if bytes > 0 {
                    let follows = state.durability.routed();
                    writer.batches(log.id(), follows, bytes, state.tail.from(follows));
                    state.durability.route_to_journal(state.end, round);
                }
            }
        })
    }

    fn place(&self, entry_bytes: usize, fill: impl FnOnce(&mut RoundWriter, u64)) -> Placed<D> {
        let length = RoundWriter::length(entry_bytes);
        let mut ring = self.journal.ring.borrow_mut();
        let round = ring.head().round;
        let position = ring.place(length as u64);
        if ring.needs_checkpoint() {
            self.work.notify();
        }
        let mut buffer = self.disk.buffer(length + ring.prime(length as u64));
        let (bytes, zeros) = buffer.as_mut().split_at_mut(length);
        zeros.fill(0);
        let mut writer = RoundWriter::new(bytes);
        fill(&mut writer, round);
        writer.finish(
            self.options.generation,
            round,
            self.journal.progress().synced,
        );
        Placed { position, buffer }
    }

    async fn write_round(&self, round: Option<Placed<D>>, sync: bool) -> Result<(), StorageError> {
        let journal = &self.journal;
        let handles = self.journal_handles()?;
        let mut progress = journal.progress();
        if let Some(Placed {
            position,
            mut buffer,
        }) = round
        {
            // Writing through makes this round durable, but says nothing of earlier ones.
            let through = sync && progress.synced == progress.written;
            let bytes = buffer.as_mut().len();
            let (file, operation) = if through {
                (&handles.write_through, Operation::WriteThrough { bytes })
            } else {
                self.note_drive_write(bytes);
                (&handles.file, Operation::Write { bytes })
            };
            let write = self.disk.write(file, position, buffer);
            let written = self.watched(operation, write).await;
            written.map_err(|error| self.fail(StorageError::io("write", &journal.path)(error)))?;
            progress.written += 1;
            progress.synced += u64::from(through);
        }
        if sync && progress.synced < progress.written {
            self.sync_journal().await?;
            progress.synced = progress.written;
        }
        journal.progress.set(progress);
        Ok(())
    }
}
