//! What a coordinator holds at most. The numbers of members are settings.

/// In one partition of `__consumer_offsets`.
pub const MAX_GROUPS: usize = 100_000;
/// Of a group, a member, an instance, a rack, a protocol or a subscribed topic.
pub const MAX_ID_BYTES: usize = 1024;
/// A longer client id is cut short. It only describes a member, and starts its id.
pub const MAX_CLIENT_ID_BYTES: usize = 255;

/// Ids that a classic group has handed out and nobody has joined with yet.
pub const MAX_RESERVED_IDS: usize = 10_000;
/// Of one classic member.
pub const MAX_PROTOCOLS: usize = 32;
/// The ids and protocol metadata of all members of a classic group.
pub const MAX_CLASSIC_METADATA_BYTES: usize = 4 << 20;
/// The assignments of all its members. One record holds these and the metadata.
pub const MAX_CLASSIC_ASSIGNMENT_BYTES: usize = 3 << 20;

/// Named by one member of a KIP-848 group.
pub const MAX_SUBSCRIBED_TOPICS: usize = 20_000;
/// Those names together, or the metadata of a classic member of such a group.
pub const MAX_SUBSCRIPTION_BYTES: usize = 1 << 20;
/// What the distinct subscriptions of one group take in memory.
pub const MAX_GROUP_SUBSCRIPTION_BYTES: usize = 32 << 20;
/// Distinct subscriptions of one group that have a regular expression.
pub const MAX_PATTERNS: usize = 64;

/// Producers with no offsets pending whose last markers one partition remembers, and for how long.
/// That need only outlast a request or a marker that is under way.
pub const MAX_IDLE_PRODUCERS: usize = 100_000;
pub const IDLE_PRODUCER_MS: i64 = 3_600_000;

/// What is written at once, record framing included. A commit that needs more is refused.
pub const MAX_WRITE_BYTES: usize = 15 << 19;
/// A member may grow to this size while memory is short, so that its group can still rebalance.
pub const SMALL_MEMBER_BYTES: usize = 4096;
