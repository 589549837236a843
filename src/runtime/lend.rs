//! Lends the result of a disk read to any thread, without copying it.
//!
//! glommio's `ReadResult` is immutable memory kept alive by an `Rc`. Any thread may read the
//! memory, but only the shard that made it may touch the count, so it is sent home to be freed.

#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::thread::{self, ThreadId};

use bytes::Bytes;
use glommio::io::ReadResult;

use super::mailbox::Sender;
use super::shard::Shard;

pub(crate) fn lend(result: ReadResult) -> Bytes {
    if result.is_empty() {
        return Bytes::new();
    }
    Bytes::from_owner(Borrower {
        loan: Some(Loan {
            result: ManuallyDrop::new(result),
            home: thread::current().id(),
        }),
        way_home: Shard::with(|shard| shard.returned_loans.clone()),
    })
}

pub(super) struct Loan {
    result: ManuallyDrop<ReadResult>,
    home: ThreadId,
}

// SAFETY: away from home `result` is only moved and dereferenced, which reads a pointer and a
// length. It is never cloned, and is dropped only at home, so its `Rc` stays on one thread.
unsafe impl Send for Loan {}

impl Loan {
    fn is_home(&self) -> bool {
        thread::current().id() == self.home
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        // Anywhere else the shard has already stopped, and the memory is left to the process.
        if self.is_home() {
            // SAFETY: this is the last use of `result`.
            unsafe { ManuallyDrop::drop(&mut self.result) }
        }
    }
}

struct Borrower {
    loan: Option<Loan>,
    way_home: Sender<Loan>,
}

impl AsRef<[u8]> for Borrower {
    fn as_ref(&self) -> &[u8] {
        self.loan.as_ref().map_or(&[], |loan| &loan.result)
    }
}

impl Drop for Borrower {
    fn drop(&mut self) {
        if let Some(loan) = self.loan.take_if(|loan| !loan.is_home()) {
            self.way_home.send(loan);
        }
    }
}
