//! Reads what is left of a journal that recovery would refuse, or whose checkpoint is lost.

use std::collections::BTreeMap;
use std::path::Path;

use bytes::Bytes;

use super::window::Window;
use crate::protocol::PartitionId;
use crate::storage::disk::{BLOCK_BYTES, Disk};
use crate::storage::journal::{Entry, RoundHeader};
use crate::storage::{Replay, StorageError};

/// Applies every whole round from `first_round` on to `replays`.
///
/// With no first round it takes the latest that are consecutive: one that an earlier lap has left
/// may hold batches that a round since overwritten has voided.
pub(super) async fn salvage(
    disk: &impl Disk,
    path: &Path,
    generation: u64,
    first_round: Option<u64>,
    replays: &mut BTreeMap<PartitionId, Replay>,
) -> Result<(), StorageError> {
    let mut rounds = find_rounds(disk, path, generation).await?;
    let starts_a_run = |round: &u64| !rounds.contains_key(&round.wrapping_sub(1));
    let latest_run = || rounds.keys().copied().rfind(starts_a_run);
    let mut expected = first_round.or_else(latest_run).unwrap_or(0);
    for (round, mut entries) in rounds.split_off(&expected) {
        if round != expected {
            // The note that a cut is done may be among those lost.
            (replays.values_mut()).for_each(|replay| replay.unfinished_cut = None);
        }
        expected = round + 1;
        while let Some((id, entry)) = Entry::split_from(&mut entries) {
            let replay = replays.entry(id).or_insert_with(|| Replay::empty(id));
            replay.apply(entry);
        }
    }
    Ok(())
}

/// The entries of each whole round, by its number.
async fn find_rounds(
    disk: &impl Disk,
    path: &Path,
    generation: u64,
) -> Result<BTreeMap<u64, Bytes>, StorageError> {
    let mut rounds = BTreeMap::new();
    let Some(mut window) = Window::open(disk, path).await? else {
        return Ok(rounds);
    };
    for position in (0..window.size).step_by(BLOCK_BYTES) {
        let block = window.at(position, BLOCK_BYTES).await?;
        if let Some(header) = RoundHeader::find(&block, generation)
            && let Some(entries) = header.entries(&window.at(position, header.length()).await?)
        {
            header.check_version(path)?;
            rounds.insert(header.round(), Bytes::copy_from_slice(entries));
        }
    }
    Ok(rounds)
}
