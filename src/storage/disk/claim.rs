//! Keeps a file's name in place while it is being opened.
//!
//! glommio looks the path up a second time after opening it, and panics if it has gone. So an open
//! and the removal of that name, or of a directory above it, wait for each other, whichever shards
//! they are on. Nothing else waits, and the lock is held only to look at the lists.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use event_listener::Event;

static CLAIMS: Mutex<Claims> = Mutex::new(Claims {
    next_id: 0,
    paths: [BTreeMap::new(), BTreeMap::new()],
});
static RELEASED: Event = Event::new();

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Open,
    Unlink,
}

struct Claims {
    next_id: u64,
    /// By purpose, then by id.
    paths: [BTreeMap<u64, PathBuf>; 2],
}

pub(super) struct Claim {
    purpose: Purpose,
    id: u64,
}

impl Claim {
    pub(super) async fn acquire(purpose: Purpose, path: &Path) -> Self {
        loop {
            let released = {
                let mut claims = lock();
                if !claims.conflict_with(purpose, path) {
                    let id = claims.next_id;
                    claims.next_id += 1;
                    claims.paths[purpose as usize].insert(id, path.to_owned());
                    return Self { purpose, id };
                }
                RELEASED.listen()
            };
            released.await;
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        lock().paths[self.purpose as usize].remove(&self.id);
        RELEASED.notify(usize::MAX);
    }
}

impl Claims {
    fn conflict_with(&self, purpose: Purpose, path: &Path) -> bool {
        let [opening, unlinking] = &self.paths;
        match purpose {
            Purpose::Open => unlinking.values().any(|other| path.starts_with(other)),
            Purpose::Unlink => opening.values().any(|other| other.starts_with(path)),
        }
    }
}

fn lock() -> MutexGuard<'static, Claims> {
    CLAIMS.lock().expect("nothing panics under this lock")
}
