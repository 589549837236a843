//! What a node counts and times, and how that is gathered for a scrape.
//!
//! Each shard records into memory of its own, with no lock or atomic. A scrape has every shard copy
//! its figures, those of partitions and groups in short steps at background priority. All that is
//! made of the copies is made on the thread that asked.

mod census;
mod counts;
mod lag;
mod recorder;
mod scrape;
mod sizes;
mod timers;

pub use self::census::Census;
pub use self::counts::{Counts, Pool, ShardLoad};
pub use self::lag::{GroupLag, PartitionLag, TopicLag, high_watermarks_here};
pub use self::recorder::{Flow, Recorder, Span, Traffic};
pub use self::scrape::NodeReport;
pub use self::sizes::ReplicaReport;
pub use self::timers::{AppendTimer, Stopwatch};
