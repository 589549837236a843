//! A leader's streams to its followers. Batches go out as they are appended, while the leader's own
//! write is still in flight.

use std::time::Instant;

use super::peer::{Peer, Stream, Urgency};
use super::{Leader, LeaderAction};
use crate::partition::{Feed, History, Rejection, Report, Subscribe, Subscription};
use crate::protocol::{LeaderEpoch, NodeId, Offset};

impl<W> Leader<W> {
    /// Starts a stream to one incarnation of a follower, in place of any earlier one.
    ///
    /// `registered` is that node's incarnation in an image that `handle_state` has seen. A newer one
    /// has left the ISR without our knowing, and has told the controller where its log ends: were
    /// it counted as in sync, batches would be committed that an election could not find on it.
    pub fn handle_subscribe(
        &mut self,
        (node, incarnation): (NodeId, u64),
        registered: Option<u64>,
        subscribe: &Subscribe,
        history: &History,
        now: Instant,
    ) -> Result<(), Rejection> {
        if registered != Some(incarnation) {
            return Err(Rejection::NotLeader);
        }
        let Subscribe {
            end,
            last_epoch,
            report,
        } = *subscribe;
        let (epoch, log_end) = (self.epoch, self.end);
        let attempt = (incarnation, report.subscription.serial);
        // One that was delayed on an old link must not displace its successor.
        let is_news =
            |peer: &&mut Peer| report.subscription.epoch == epoch && attempt > peer.latest;
        let peer = self
            .peer_mut(node)
            .filter(is_news)
            .ok_or(Rejection::NotLeader)?;
        peer.latest = attempt;
        peer.stream = None;
        peer.is_joining = false;

        let mut shared = history.epochs.end_of(last_epoch, log_end);
        if last_epoch == LeaderEpoch::NONE {
            shared.offset = log_end;
        }
        if shared.epoch != last_epoch || shared.offset < end {
            return Err(Rejection::Diverged(shared));
        }
        // It was being filled from nothing, and may hold values whose tombstones we no longer have.
        // Once we feed it, we keep the tombstones that it lacks.
        if peer.vetted != Some(incarnation) && report.start < end && end < history.purged_below {
            shared.offset = Offset::ZERO;
            return Err(Rejection::Diverged(shared));
        }
        peer.vetted = Some(incarnation);
        peer.stream = Some(Stream {
            sent: Feed {
                subscription: report.subscription,
                follows: end,
                log_start: Offset::NONE,
                high_watermark: Offset::NONE,
                sync_to: Offset::NONE,
                everywhere: Offset::NONE,
            },
            queued: None,
            is_reading: false,
        });
        self.handle_report(node, &report, now);
        Ok(())
    }

    pub fn handle_report(&mut self, node: NodeId, report: &Report, now: Instant) {
        let (log_end, before) = (self.end, self.low_watermark());
        // One from before the last election or truncation describes a log that may be gone.
        let Some(peer) = self
            .peer_mut(node)
            .filter(|peer| peer.follows(report.subscription))
        else {
            return;
        };
        peer.record(report, log_end, now);
        if self.low_watermark() > before {
            self.actions.push_back(LeaderAction::LowWatermarkRose);
        }
        self.settle(now);
    }

    /// The link that carried the follower's stream is gone.
    pub fn handle_lost_link(&mut self, node: NodeId, now: Instant) {
        if let Some(peer) = self.peer_mut(node) {
            peer.stream = None;
            peer.is_joining = false;
            self.actions.push_back(LeaderAction::LowWatermarkRose);
            self.settle(now);
        }
    }

    /// What to send a follower next: this, and as many batches as suit from the one that holds
    /// `follows`. Set `follows` to where they begin, and then call `handle_fed`.
    pub fn poll_feed(&mut self, node: NodeId) -> Option<Feed> {
        let place = self.peers.iter().position(|peer| peer.node == node)?;
        let feed = self.next_feed(&self.peers[place])?;
        let stream = self.peers[place].stream.as_mut()?;
        stream.queued.take()?;
        (stream.sent, stream.is_reading) = (feed, true);
        Some(feed)
    }

    /// The same, unless the follower has become too urgent to be paced.
    pub fn poll_paced_feed(&mut self, node: NodeId) -> Option<Feed> {
        let queued = self.peer_mut(node)?.stream.as_ref()?.queued;
        queued.filter(|&urgency| urgency == Urgency::Paced)?;
        self.poll_feed(node)
    }

    /// The follower has been sent everything below `end`. Returns false if the stream has been
    /// replaced meanwhile, and then nothing need be sent.
    pub fn handle_fed(&mut self, node: NodeId, subscription: Subscription, end: Offset) -> bool {
        let peer = self
            .peer_mut(node)
            .filter(|peer| peer.follows(subscription));
        let Some(stream) = peer.and_then(|peer| peer.stream.as_mut()) else {
            return false;
        };
        (stream.sent.follows, stream.is_reading) = (end, false);
        self.queue_feeds();
        true
    }

    /// Whether a follower can serve a consumer at `offset`, and is about to get what comes next.
    pub fn can_read_from(&self, node: NodeId, offset: Offset) -> bool {
        self.peers.iter().any(|peer| {
            peer.node == node
                && peer.is_in_sync
                && peer.stream.is_some()
                && (peer.start..=peer.progress.written).contains(&offset)
        })
    }

    /// A consumer has been sent to this follower, which from now on hears of commits at once.
    pub fn handle_redirect(&mut self, node: NodeId) {
        if let Some(peer) = self.peer_mut(node) {
            peer.has_readers = true;
        }
    }

    /// The lowest offset that some stream has yet to carry.
    pub fn unsent_from(&self) -> Option<Offset> {
        self.peers
            .iter()
            .filter_map(|peer| Some(peer.stream.as_ref()?.sent.follows))
            .min()
    }

    /// Records below this are deleted on every replica that is in sync or in touch.
    pub fn low_watermark(&self) -> Offset {
        let counted = self
            .peers
            .iter()
            .filter(|peer| peer.is_in_sync || peer.stream.is_some());
        counted.map(|peer| peer.start).fold(self.start, Offset::min)
    }

    /// Every replica, in sync or not, has synced what lies below this. It falls when one returns
    /// with an empty disk.
    pub fn synced_everywhere(&self) -> Offset {
        let synced = self.peers.iter().map(|peer| peer.progress.synced);
        synced.fold(self.progress.synced, Offset::min)
    }

    pub(super) fn queue_feeds(&mut self) {
        for place in 0..self.peers.len() {
            let next = self.next_feed(&self.peers[place]);
            let peer = &self.peers[place];
            let is_paced = peer.is_being_added && !self.is_awaited(peer);
            let peer = &mut self.peers[place];
            let (Some(next), Some(stream)) = (next, &mut peer.stream) else {
                continue;
            };
            let sent = stream.sent;
            let is_watermark_news = sent.high_watermark < next.high_watermark;
            let urgency = if sent.follows < self.end && is_paced {
                Some(Urgency::Paced)
            } else if sent.follows < self.end
                || (is_watermark_news && peer.has_readers)
                || sent.sync_to < next.sync_to
                || sent.log_start < next.log_start
            {
                Some(Urgency::Now)
            } else {
                (is_watermark_news
                    || (self.policy.is_compacted && sent.everywhere != next.everywhere))
                    .then_some(Urgency::Soon)
            };
            if let Some(urgency) = urgency.filter(|_| urgency > stream.queued && !stream.is_reading)
            {
                stream.queued = Some(urgency);
                self.actions
                    .push_back(LeaderAction::Feed(peer.node, urgency));
            }
        }
    }

    /// A replica joins the ISR only with what it has synced, so one outside it syncs everything.
    pub(super) fn sync_goal(&self, peer: &Peer) -> Offset {
        if peer.is_in_sync {
            self.sync_requested
        } else {
            self.end
        }
    }

    fn next_feed(&self, peer: &Peer) -> Option<Feed> {
        let sent = peer.stream.as_ref()?.sent;
        Some(Feed {
            subscription: sent.subscription,
            follows: sent.follows.max(self.start),
            log_start: self.start,
            high_watermark: self.watermark.offset(),
            sync_to: self.sync_goal(peer),
            everywhere: self.synced_everywhere(),
        })
    }

    fn peer_mut(&mut self, node: NodeId) -> Option<&mut Peer> {
        self.peers.iter_mut().find(|peer| peer.node == node)
    }
}

impl Peer {
    fn follows(&self, subscription: Subscription) -> bool {
        self.stream
            .as_ref()
            .is_some_and(|stream| stream.sent.subscription == subscription)
    }
}
