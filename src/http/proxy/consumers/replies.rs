//! Tells whether a request came after an instance's replies with records had left the node.
//!
//! Only such a request shows that its caller is back for more. One that waited behind a read, or
//! overtook a slow reply, was sent before the caller could have had those records.

use tokio::sync::watch;

#[derive(Default)]
struct Counts {
    begun: u64,
    gone: u64,
}

#[derive(Default)]
pub struct Replies(watch::Sender<Counts>);

/// How many replies had gone when a request came.
#[derive(Clone, Copy)]
pub struct Arrival(u64);

/// A reply is under way until this is dropped.
pub struct Underway(watch::Sender<Counts>);

impl Replies {
    pub fn arrive(&self) -> Arrival {
        Arrival(self.0.borrow().gone)
    }

    pub fn begin(&self) -> Underway {
        self.0.send_modify(|counts| counts.begun += 1);
        Underway(self.0.clone())
    }

    pub fn all_preceded(&self, arrival: Arrival) -> bool {
        self.0.borrow().begun == arrival.0
    }

    pub async fn until_gone(&self) {
        let mut counts = self.0.subscribe();
        counts.wait_for(|it| it.gone == it.begun).await.ok();
    }
}

impl Drop for Underway {
    fn drop(&mut self) {
        self.0.send_modify(|counts| counts.gone += 1);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_reply_precedes_only_the_requests_that_come_once_it_has_gone() {
        let replies = Replies::default();
        let before = replies.arrive();
        assert!(replies.all_preceded(before));

        let reply = replies.begin();
        let during = replies.arrive();
        assert!(replies.until_gone().now_or_never().is_none());
        drop(reply);
        assert!(replies.until_gone().now_or_never().is_some());
        let verdicts = [before, during, replies.arrive()].map(|it| replies.all_preceded(it));
        assert_eq!(verdicts, [false, false, true]);
    }
}
