//! The store as a whole, on a disk that loses, tears and reorders what is not synced.

mod compaction;
mod crashes;
mod damage;
mod discarding;
mod failing;
mod formats;
mod limits;
mod mending;
pub(super) mod node;
mod reads;
mod retention;
mod transactions;
