//! A topic's partitions, in a tree of fixed depth whose parts are shared between images. Changing
//! one partition copies a few of its neighbours, and two lists are compared without visiting what
//! they share.

use std::ops::{Index, Range};
use std::sync::Arc;

use super::PartitionState;

const PER_LEAF: usize = 16;
const LEAVES_PER_BRANCH: usize = 64;
const PER_BRANCH: usize = PER_LEAF * LEAVES_PER_BRANCH;

type Leaf = Arc<Vec<PartitionState>>;
type Branch = Arc<Vec<Leaf>>;

/// Only the last branch and its last leaf may have room, so equal lists have equal shapes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Partitions {
    len: usize,
    branches: Vec<Branch>,
}

impl Partitions {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn get(&self, index: usize) -> Option<&PartitionState> {
        let (branch, leaf, place) = path(index);
        self.branches.get(branch)?.get(leaf)?.get(place)
    }

    pub fn iter(&self) -> PartitionsIter<'_> {
        PartitionsIter {
            partitions: self,
            indexes: 0..self.len,
        }
    }

    pub(super) fn get_mut(&mut self, index: usize) -> Option<&mut PartitionState> {
        let (branch, leaf, place) = path(index);
        let branch = Arc::make_mut(self.branches.get_mut(branch)?);
        Arc::make_mut(branch.get_mut(leaf)?).get_mut(place)
    }

    pub(super) fn push(&mut self, state: PartitionState) {
        let (branch, leaf, _) = path(self.len);
        if branch == self.branches.len() {
            self.branches.reserve_exact(1);
            self.branches.push(Branch::default());
        }
        let leaves = Arc::make_mut(&mut self.branches[branch]);
        if leaf == leaves.len() {
            // Many topics have a single partition.
            leaves.push(Arc::new(vec![state]));
        } else {
            Arc::make_mut(&mut leaves[leaf]).push(state);
        }
        self.len += 1;
    }

    /// The indexes of the partitions that `old` lacks or has in another state, in order.
    pub(super) fn changed_since<'a>(&'a self, old: &'a Self) -> impl Iterator<Item = usize> + 'a {
        unshared(&self.branches, &old.branches).flat_map(|(branch, new, old)| {
            unshared(new, old).flat_map(move |(leaf, new, old)| {
                let first = branch * PER_BRANCH + leaf * PER_LEAF;
                let changed = (0..new.len()).filter(move |&at| new.get(at) != old.get(at));
                changed.map(move |place| first + place)
            })
        })
    }
}

fn path(index: usize) -> (usize, usize, usize) {
    let in_branch = index % PER_BRANCH;
    (index / PER_BRANCH, in_branch / PER_LEAF, index % PER_LEAF)
}

/// Each part of `new` that is not the same allocation in `old`, with its position and what `old`
/// has there.
fn unshared<'a, T>(
    new: &'a [Arc<Vec<T>>],
    old: &'a [Arc<Vec<T>>],
) -> impl Iterator<Item = (usize, &'a [T], &'a [T])> {
    (new.iter().enumerate()).filter_map(move |(at, part)| match old.get(at) {
        Some(earlier) if Arc::ptr_eq(earlier, part) => None,
        Some(earlier) => Some((at, part.as_slice(), earlier.as_slice())),
        None => Some((at, part.as_slice(), &[][..])),
    })
}

impl Index<usize> for Partitions {
    type Output = PartitionState;

    fn index(&self, index: usize) -> &PartitionState {
        self.get(index).expect("the topic has that partition")
    }
}

impl<'a> IntoIterator for &'a Partitions {
    type Item = &'a PartitionState;
    type IntoIter = PartitionsIter<'a>;

    fn into_iter(self) -> PartitionsIter<'a> {
        self.iter()
    }
}

#[derive(Clone, Debug)]
pub struct PartitionsIter<'a> {
    partitions: &'a Partitions,
    indexes: Range<usize>,
}

impl<'a> Iterator for PartitionsIter<'a> {
    type Item = &'a PartitionState;

    fn next(&mut self) -> Option<&'a PartitionState> {
        self.partitions.get(self.indexes.next()?)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.indexes.size_hint()
    }
}

impl ExactSizeIterator for PartitionsIter<'_> {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_keeps_its_states_and_differs_only_where_the_original_was_changed() {
        let state = |revision| PartitionState {
            revision,
            ..PartitionState::default()
        };
        let mut new = Partitions::default();
        (0..2047).for_each(|revision| new.push(state(revision)));
        let old = new.clone();
        for index in [0, 15, 16, 1023, 1024] {
            new.get_mut(index).unwrap().is_pinned = true;
        }
        new.get_mut(500).unwrap();
        (2047..2049).for_each(|revision| new.push(state(revision)));

        let changed: Vec<_> = new.changed_since(&old).collect();
        assert_eq!(changed, [0, 15, 16, 1023, 1024, 2047, 2048]);
        assert!(old.iter().cloned().eq((0..2047).map(state)));
        assert!(new.iter().map(|it| it.revision).eq(0..2049));
        assert!(new.get(2049).is_none() && new.get_mut(usize::MAX).is_none());
    }
}
