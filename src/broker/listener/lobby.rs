//! Bounds how many of a shard's connections have yet to authenticate.
//!
//! When there are too many, the oldest goes. Refusing the newest would let silent connections keep
//! out every client, which needs only a moment here.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use futures_channel::oneshot;
use futures_lite::future::or;

const MAX_WAITING: usize = 4096;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("it had not authenticated, and {MAX_WAITING} newer connections were waiting to")]
pub struct Crowded;

#[derive(Default)]
pub struct Lobby {
    /// By arrival. Dropping a sender turns its connection out.
    waiting: RefCell<BTreeMap<u64, oneshot::Sender<()>>>,
    arrivals: Cell<u64>,
}

impl Lobby {
    /// Runs `entering`, unless newer arrivals push it out first.
    pub async fn hold<T>(&self, entering: impl Future<Output = T>) -> Result<T, Crowded> {
        let arrival = self.arrivals.replace(self.arrivals.get() + 1);
        // Not polled for a connection that has nothing to prove, which so displaces nobody.
        let pushed_out = async {
            self.join(arrival).await.ok();
            Err(Crowded)
        };
        let outcome = or(async { Ok(entering.await) }, pushed_out).await;
        self.waiting.borrow_mut().remove(&arrival);
        outcome
    }

    fn join(&self, arrival: u64) -> oneshot::Receiver<()> {
        let (place, lost) = oneshot::channel();
        let mut waiting = self.waiting.borrow_mut();
        waiting.insert(arrival, place);
        if waiting.len() > MAX_WAITING {
            waiting.pop_first();
        }
        lost
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_full_lobby_turns_out_its_oldest_for_a_newcomer_that_has_to_wait() {
        let lobby = Lobby::default();
        let arrive = || {
            let mut silent = Box::pin(lobby.hold(pending::<()>()));
            assert_eq!(silent.as_mut().now_or_never(), None);
            silent
        };
        let mut silent: Vec<_> = (0..MAX_WAITING).map(|_| arrive()).collect();
        assert_eq!(lobby.hold(ready(7)).now_or_never(), Some(Ok(7)));
        assert_eq!(silent[0].as_mut().now_or_never(), None);

        let _newcomer = arrive();
        assert_eq!(silent[0].as_mut().now_or_never(), Some(Err(Crowded)));
        assert_eq!(silent[1].as_mut().now_or_never(), None);
    }
}
