//! A bounded cache of open segment files.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;

use foldhash::HashMap;

use crate::protocol::{Offset, PartitionId};
use crate::storage::disk::{Disk, OpenMode};
use crate::storage::log::Log;
use crate::storage::{StorageError, layout};

type SegmentId = (PartitionId, Offset);

pub(super) struct Files<D: Disk> {
    open: RefCell<HashMap<SegmentId, Rc<SegmentFile<D>>>>,
    limit: usize,
    uses: Cell<u64>,
}

pub(super) struct SegmentFile<D: Disk> {
    pub handle: D::File,
    pub path: PathBuf,
    /// Where the last write ended, and its partial last block, which the next write starts with.
    pub last_block: Cell<(u64, Vec<u8>)>,
    last_use: Cell<u64>,
}

impl<D: Disk> Files<D> {
    pub fn new(limit: usize) -> Self {
        Self {
            open: RefCell::default(),
            limit: limit.max(1),
            uses: Cell::new(0),
        }
    }

    /// The caller shares `log.files`, so that the file is not removed meanwhile.
    pub async fn open(
        &self,
        disk: &D,
        log: &Log,
        base: Offset,
        mode: OpenMode,
    ) -> Result<Rc<SegmentFile<D>>, StorageError> {
        let key = (log.id(), base);
        let cached = self.open.borrow().get(&key).cloned();
        let file = match cached {
            Some(file) => file,
            None => {
                let path = layout::segment(&log.directory, log.state().segment_name(base));
                let handle = disk
                    .open(&path, mode)
                    .await
                    .map_err(StorageError::io("open", &path))?;
                self.make_room();
                let file = Rc::new(SegmentFile {
                    handle,
                    path,
                    last_block: Cell::default(),
                    last_use: Cell::new(0),
                });
                self.open.borrow_mut().entry(key).or_insert(file).clone()
            }
        };
        file.last_use.set(self.uses.replace(self.uses.get() + 1));
        Ok(file)
    }

    pub fn close(&self, id: PartitionId, base: Offset) {
        self.open.borrow_mut().remove(&(id, base));
    }

    /// Closes the least used eighth at once, so that the cost of finding them is spread thin.
    fn make_room(&self) {
        let mut open = self.open.borrow_mut();
        if open.len() >= self.limit {
            let mut uses: Vec<_> = open.values().map(|file| file.last_use.get()).collect();
            let (_, &mut newest_closed, _) = uses.select_nth_unstable(self.limit / 8);
            open.retain(|_, file| file.last_use.get() > newest_closed);
        }
    }
}
