//! What makes `--memory` a cap: budgets that count bytes, and a pool that reuses them.

mod budget;
mod pool;

pub use budget::{Budget, Charge};
pub use pool::{Buffer, BufferPool};
