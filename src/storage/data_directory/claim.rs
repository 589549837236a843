//! A data directory's lock, which a broker or a repair holds alone, and offline readers share.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::path::Path;

pub(super) const LOCK: &str = "lock";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Shared with other readers.
    Read,
    Write,
}

/// No other broker starts on the directory while this lives.
#[derive(Debug)]
pub struct Claim {
    _lock: Option<File>,
}

impl Claim {
    /// The inner error is the process that has the directory, if it has said which it is.
    pub fn take(root: &Path, access: Access) -> io::Result<Result<Self, Option<u32>>> {
        let writes = access == Access::Write;
        let mut options = OpenOptions::new();
        options.read(true).write(writes).create(writes);
        let mut file = match options.open(root.join(LOCK)) {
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
            // Only for the message of whoever is turned away, so a full disk is no reason to stop.
            let named = file.set_len(0);
            (named.and_then(|()| writeln!(file, "{}", std::process::id()))).ok();
        }
        Ok(Ok(Self { _lock: Some(file) }))
    }
}
