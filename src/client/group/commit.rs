//! A consumer's commits. They are retried through rebalances for as long as it has the partitions.

use std::sync::Arc;

use super::{Claim, Group, GroupMetadata, GroupOffset, Mark, commit_offsets};
use crate::client::{Error, ErrorKind, Result, lock};
use crate::protocol::ErrorCode;

impl Group {
    /// Commits what is finished under these claims. If one has ended, the others still count.
    pub async fn commit(&self, claims: &[Arc<Claim>]) -> Result<()> {
        let _turn = self.commit_turn.lock().await;
        self.commit_in_turn(claims).await
    }

    /// Likewise, but leaves offsets that the application chose until it has finished more.
    pub async fn commit_unasked(&self, claims: &[Arc<Claim>]) -> Result<()> {
        let _turn = self.commit_turn.lock().await;
        let mut claims = claims.to_vec();
        claims.retain(|claim| !claim.is_overruled());
        self.commit_in_turn(&claims).await
    }

    async fn commit_in_turn(&self, claims: &[Arc<Claim>]) -> Result<()> {
        let attempt = || async {
            // Claims end before the member changes, so this order never pairs old with new.
            let member = self.metadata();
            let due = claims.iter().filter_map(|it| Some((it, it.uncommitted()?)));
            let (ended, due): (Vec<_>, Vec<_>) = due.partition(|(claim, _)| claim.is_over());
            let offsets = due.iter();
            let offsets =
                offsets.map(|(it, mark)| GroupOffset::marking(it.partition.clone(), *mark));
            let offsets: Vec<_> = offsets.collect();
            // An attempt that fails or is cancelled may be stored all the same.
            for (claim, _) in &due {
                claim.set_committed(Mark::NONE);
            }
            self.try_commit(&member, &offsets).await?;
            for (claim, mark) in due {
                claim.set_committed(mark);
            }
            ended.first().map_or(Ok(()), |(claim, _)| Err(gone(claim)))
        };
        self.repeat(attempt).await
    }

    /// Commits offsets of the application's choosing. A member may name only its own partitions.
    pub async fn commit_exactly(&self, offsets: &[GroupOffset], is_member: bool) -> Result<()> {
        let mut claims = Vec::new();
        for offset in offsets {
            let partition = &offset.partition;
            let claim = lock(&self.state).claims.get(partition).cloned();
            if is_member && claim.is_none() {
                let message = "this member does not have it, and so cannot commit for it";
                let error = Error::new(ErrorKind::PartitionsLost, message);
                return Err(error.in_partition(partition.topic(), partition.index));
            }
            claims.extend(claim.map(|claim| (offset.mark(), claim.finished().offset, claim)));
        }
        let _turn = self.commit_turn.lock().await;
        for (.., claim) in &claims {
            claim.set_committed(Mark::NONE);
        }
        let attempt = || async {
            let member = self.metadata();
            match claims.iter().find(|(.., claim)| claim.is_over()) {
                Some((.., claim)) => Err(gone(claim)),
                None => self.try_commit(&member, offsets).await,
            }
        };
        self.repeat(attempt).await?;
        for (mark, finished, claim) in &claims {
            claim.overrule(*mark, *finished);
        }
        Ok(())
    }

    async fn repeat<F: Future<Output = Result<()>>>(&self, attempt: impl Fn() -> F) -> Result<()> {
        let attempts = self.coordinator.cluster.attempts();
        let attempts = attempts.with_timeout_message("the commit was not accepted".into());
        let outcome = attempts.repeat(attempt).await;
        outcome.map_err(|error| error.in_group(self.id()))
    }

    async fn try_commit(&self, member: &GroupMetadata, offsets: &[GroupOffset]) -> Result<()> {
        let outcome = commit_offsets(&self.coordinator, member, offsets).await;
        outcome.map_err(|error| match error.code() {
            // Either the member catches up with the group, or it finds that its claims have ended.
            Some(
                ErrorCode::REBALANCE_IN_PROGRESS
                | ErrorCode::ILLEGAL_GENERATION
                | ErrorCode::UNKNOWN_MEMBER_ID
                | ErrorCode::STALE_MEMBER_EPOCH
                | ErrorCode::FENCED_MEMBER_EPOCH,
            ) => {
                self.doubt.notify_one();
                error.with_kind(ErrorKind::TimedOut, "it came too late")
            }
            _ => error,
        })
    }
}

pub fn gone(claim: &Claim) -> Error {
    let message = "it was taken from this member before the commit, so records will be read again";
    let partition = &claim.partition;
    Error::new(ErrorKind::PartitionsLost, message).in_partition(partition.topic(), partition.index)
}
