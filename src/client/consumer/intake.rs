//! The consumer's part in transactions: which records one consumes, and going back to them.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use foldhash::HashMap;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::Consumer;
use crate::client::group::{Claim, Group, Hold, Mark, fetch_offsets, gone};
use crate::client::{Error, ErrorKind, GroupMetadata, GroupOffset, Result, TopicPartition};

/// The records handed out that no commit has covered.
#[derive(Default)]
pub struct Unsettled {
    /// Where the first of them is, in each partition that has any.
    starts: HashMap<TopicPartition, (Arc<Claim>, Mark)>,
    /// An earlier claim on one of those partitions had some too.
    lost: Option<Arc<Claim>>,
    doubt: Option<Doubt>,
}

/// A transaction may have committed. The group's offsets will tell, since they cannot be read
/// until it has ended. No record is handed out meanwhile.
struct Doubt {
    spans: Vec<Span>,
    reading: Option<JoinHandle<Result<Vec<GroupOffset>>>>,
}

/// What a transaction consumes of one partition.
struct Span {
    claim: Arc<Claim>,
    /// `None` if it has no records here, and only moves the commit up to the position.
    start: Option<Mark>,
    end: Mark,
}

impl Span {
    fn open(claim: Arc<Claim>, start: Option<Mark>) -> Self {
        claim.set_in_transaction(true);
        let end = claim.finished();
        Self { claim, start, end }
    }
}

impl Unsettled {
    pub fn note(&mut self, claim: &Arc<Claim>, start: Mark) {
        let entry = self.starts.entry(claim.partition.clone());
        let known = entry.or_insert_with(|| (claim.clone(), start));
        if !Arc::ptr_eq(&known.0, claim) {
            self.lost = Some(std::mem::replace(known, (claim.clone(), start)).0);
        }
    }

    /// After a seek to before them, there is nothing to go back to.
    pub fn handle_seek(&mut self, claim: &Arc<Claim>, to: Mark) {
        if let Some((known, start)) = self.starts.get_mut(&claim.partition)
            && Arc::ptr_eq(known, claim)
            && to.offset < start.offset
        {
            *start = to;
        }
        if let Some(doubt) = &mut self.doubt {
            doubt.spans.retain(|it| !Arc::ptr_eq(&it.claim, claim));
            claim.set_in_transaction(false);
        }
    }

    pub fn forget(&mut self) {
        self.starts.clear();
        self.lost = None;
    }
}

/// What one transaction consumes. Dropping it leaves the consumer where the outcome calls for.
pub struct Intake<'a> {
    consumer: &'a mut Consumer,
    group: Arc<Group>,
    spans: Vec<Span>,
    lost: Option<Arc<Claim>>,
    _holds: Vec<Hold>,
    _open: watch::Sender<()>,
    /// `None` if that is not known.
    pub has_committed: Option<bool>,
}

impl<'a> Intake<'a> {
    pub async fn of(consumer: &'a mut Consumer) -> Result<Self> {
        let group = consumer.own_group()?.clone();
        if group.settings.auto_commit.is_some() {
            return Err(Error::invalid(
                "a consumer whose offsets go into transactions needs auto_commit(None)",
            ));
        }
        if consumer.has_streams() {
            return Err(Error::invalid(
                "this consumer reads by streams, so give its offsets to send_offsets",
            ));
        }
        poll_fn(|context| consumer.poll_doubt(context)).await?;
        consumer.note_received();
        let holds = consumer.finish_and_hold();
        let Unsettled { starts, lost, .. } = std::mem::take(&mut consumer.unsettled);
        let mut passed = group.claims();
        passed.retain(|it| {
            !starts.contains_key(&it.partition) && !it.is_revoked() && it.uncommitted().is_some()
        });
        let read = starts.into_values().map(|(claim, at)| (claim, Some(at)));
        let spans = read.chain(passed.into_iter().map(|claim| (claim, None)));
        let spans = spans.map(|(claim, start)| Span::open(claim, start));
        Ok(Self {
            spans: spans.collect(),
            _open: group.enter_transaction(),
            consumer,
            group,
            lost,
            _holds: holds,
            has_committed: Some(false),
        })
    }

    /// What to commit, and in whose name.
    pub fn offsets(&self) -> Result<(Vec<GroupOffset>, GroupMetadata)> {
        // Claims end before the member changes, so this order never pairs old with new.
        let member = self.group.metadata();
        let (ended, kept): (Vec<_>, Vec<_>) = self.spans.iter().partition(|it| it.claim.is_over());
        let ended = ended.into_iter().find(|span| span.start.is_some());
        if let Some(claim) = self.lost.as_ref().or(ended.map(|span| &span.claim)) {
            return Err(gone(claim).in_group(self.group.id()));
        }
        let offset = |span: &Span| GroupOffset::marking(span.claim.partition.clone(), span.end);
        Ok((kept.into_iter().map(offset).collect(), member))
    }
}

impl Drop for Intake<'_> {
    fn drop(&mut self) {
        let spans = std::mem::take(&mut self.spans);
        match self.has_committed {
            Some(has_committed) => {
                (spans.iter()).for_each(|span| self.consumer.settle(span, has_committed));
            }
            None => {
                // Only between readings does the consumer look for a doubt.
                let reading = self.consumer.reading.as_ref();
                let assignment = reading.and_then(|it| self.consumer.assignments.get(&it.token));
                if let Some(partition) = assignment.map(|it| it.partition.clone()) {
                    self.consumer.restart(partition);
                }
                let reading = None;
                self.consumer.unsettled.doubt = Some(Doubt { spans, reading });
            }
        }
    }
}

impl Consumer {
    /// Adds what the present reading has handed out to the unsettled records.
    pub(super) fn note_received(&mut self) {
        if let Some(reading) = &mut self.reading
            && let (Some(claim), Some(start)) = (&reading.claim, reading.reader.take_first_given())
        {
            self.unsettled.note(claim, start);
        }
    }

    /// Finds out whether the transaction in doubt committed, if there is one.
    pub(super) fn poll_doubt(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        let (Some(doubt), Some(group)) = (&mut self.unsettled.doubt, &self.group) else {
            return Poll::Ready(Ok(()));
        };
        let reading = doubt.reading.get_or_insert_with(|| {
            let partitions = doubt.spans.iter().map(|it| it.claim.partition.clone());
            let (group, partitions): (_, Vec<_>) = (group.clone(), partitions.collect());
            let read =
                async move { fetch_offsets(&group.coordinator, Some(&partitions), true).await };
            self.cluster.runtime.spawn(read)
        });
        let read = ready!(Pin::new(reading).poll(context));
        doubt.reading = None;
        let commits =
            read.map_err(|_| Error::new(ErrorKind::Closed, "the runtime has stopped"))??;
        for span in self
            .unsettled
            .doubt
            .take()
            .map_or(Vec::new(), |it| it.spans)
        {
            let found = commits.binary_search_by(|it| it.partition.cmp(&span.claim.partition));
            let has_committed = found.is_ok_and(|at| commits[at].offset == span.end.offset.0);
            self.settle(&span, has_committed);
        }
        Poll::Ready(Ok(()))
    }

    fn settle(&mut self, span: &Span, has_committed: bool) {
        match has_committed {
            true => span.claim.set_committed(span.end),
            false => self.rewind(span),
        }
        span.claim.set_in_transaction(false);
    }

    fn rewind(&mut self, span: &Span) {
        let claim = &span.claim;
        let Some(start) = span.start else {
            return;
        };
        let assignment = self.assignment_of(&claim.partition);
        let present = assignment.and_then(|(_, assignment)| assignment.claim.as_ref());
        if present.is_some_and(|present| Arc::ptr_eq(present, claim)) {
            self.start_at(claim.partition.clone(), start, Some(claim.clone()));
        }
        claim.finish(start);
    }
}
