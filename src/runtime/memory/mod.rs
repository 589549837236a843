//! What makes `--memory` a cap: budgets that count bytes, and a pool that reuses them.
//! Also where memory lies, on a host with several NUMA nodes.

mod budget;
mod numa;
mod pool;

pub use budget::{Budget, Charge};
pub use numa::Allocator;
pub(super) use numa::LocalRange;
pub use pool::{Buffer, BufferPool};
