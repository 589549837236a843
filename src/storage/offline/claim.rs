//! The data directory's lock, taken without making anything of a directory that is none.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Shared with other readers.
    Read,
    Write,
}

/// No broker starts on the directory while this lives.
pub struct Claim {
    _lock: Option<File>,
}

impl Claim {
    /// The inner error is the process that has the directory, if it has said which it is.
    pub fn take(root: &Path, access: Access) -> io::Result<Result<Self, Option<u32>>> {
        let writes = access == Access::Write;
        let mut options = OpenOptions::new();
        options.read(true).write(writes).create(writes);
        let mut file = match options.open(root.join("lock")) {
            // A copy may have been made without it.
            Err(error) if error.kind() == io::ErrorKind::NotFound && !writes => {
                return Ok(Ok(Self { _lock: None }));
            }
            opened => opened?,
        };
        let locked = match access {
            Access::Read => file.try_lock_shared(),
            Access::Write => file.try_lock(),
        };
        match locked {
            Ok(()) => {}
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) => {
                let holder = io::read_to_string(file.take(32)).unwrap_or_default();
                return Ok(Err(holder.trim().parse().ok()));
            }
        }
        if writes {
            // Only for the message of a broker that is turned away.
            let named = file.set_len(0);
            (named.and_then(|()| writeln!(file, "{}", std::process::id()))).ok();
        }
        Ok(Ok(Self { _lock: Some(file) }))
    }
}
