//! Every setting there is. Names and units are Kafka's wherever Kafka has the setting.
//!
//! After a change here, `UPDATE_DOCS=1 cargo test --lib settings` rewrites the reference in
//! docs/configuration.md.

use super::Fallback::{Derived, Fixed};
use super::Kind::{Boolean, Int, ListOf, Long, Off, OneOf, Ratio, Text};
use super::Scope::{Cluster, Node, Topic};
use super::{BrokerName, Setting};
use crate::metadata::{self, Image};

const MIB: i64 = 1 << 20;
const INT_MAX: i64 = i32::MAX as i64;
const LONG_MAX: i64 = i64::MAX;
const MINUTE_MS: i64 = 60_000;
const HOUR_MS: i64 = 60 * MINUTE_MS;
const NEVER: &str = "9223372036854775807";

const NO_TIERS: &str = "there is no tiered storage";
const OWN_INDEX: &str = "indexes have a fixed density and no size limit";
const OWN_THROTTLE: &str = "the limit on moves applies to every replica that is being added";

const fn named(name: &'static str) -> BrokerName {
    scaled(name, 1)
}

const fn scaled(name: &'static str, scale: i64) -> BrokerName {
    BrokerName { name, scale }
}

fn up_to_three_replicas(image: &Image, _: Option<&metadata::Topic>) -> usize {
    image.staying_nodes().count().clamp(1, 3)
}

fn two_of_three_replicas(image: &Image, topic: Option<&metadata::Topic>) -> usize {
    let replicas = match topic {
        Some(topic) => topic.replication_factor(),
        None => up_to_three_replicas(image, None),
    };
    metadata::PartitionState::min_insync_of(replicas.max(1), None)
}

macro_rules! table {
    (@reason) => { None };
    (@reason $reason:expr) => { Some($reason) };
    ($($constant:ident {
        $name:literal, $scope:expr, $kind:expr, $default:expr, $meaning:literal,
        $(not_needed: $reason:expr,)?
    })*) => {
        $(pub(super) static $constant: Setting = Setting {
            name: $name,
            scope: $scope,
            kind: $kind,
            default: $default,
            meaning: $meaning,
            not_needed: table!(@reason $($reason)?),
        };)*

        pub static TABLE: &[&Setting] = &[$(&$constant),*];
    };
}

/// Elections rest on these, so each has one value in the whole cluster even when it comes from
/// `--set`: a node registers its own, and all nodes use the most cautious of those registered.
pub(super) static SHARED: [&Setting; 2] = [&MIN_INSYNC_REPLICAS, &UNCLEAN_LEADER_ELECTION];

/// Kafka's tools set and remove these node by node, which here does so for the whole cluster.
pub(super) static THROTTLES: [&Setting; 3] = [
    &LEADER_THROTTLED_RATE,
    &FOLLOWER_THROTTLED_RATE,
    &LOG_DIRS_THROTTLED_RATE,
];

table! {
    ALLOW_EVERYONE_IF_NO_ACL_FOUND {
        "allow.everyone.if.no.acl.found", Node, Boolean, Fixed("false"),
        "Whether a resource that no ACL applies to is open to everyone who has logged in.",
    }
    HEARTBEAT_INTERVAL_MS {
        "broker.heartbeat.interval.ms", Node, Int(10, INT_MAX), Fixed("200"),
        "How often the node tells the controller that it is alive. It is lowered to a third of \
         broker.session.timeout.ms.",
    }
    DISK_RESERVE_BYTES {
        "log.disk.reserve.bytes", Node, Long(0, LONG_MAX), Fixed("268435456"),
        "Producers are refused while the data directory's file system has less than this free.",
    }
    JOURNAL_BYTES {
        "log.journal.bytes", Node, Long(4 * MIB, 4096 * MIB), Fixed("268435456"),
        "The size of each shard's journal. A larger one means fewer checkpoints and a longer \
         recovery. It is lowered, to 4 MiB at the least, to half of the shard's memory and to \
         its part of an eighth of the free space.",
    }
    SASL_ENABLED_MECHANISMS {
        "sasl.enabled.mechanisms", Node, ListOf(&["SCRAM-SHA-256", "SCRAM-SHA-512", "PLAIN"]),
        Fixed("SCRAM-SHA-256,SCRAM-SHA-512,PLAIN"),
        "The mechanisms that clients may log in with. PLAIN sends the password itself.",
    }
    SOCKET_REQUEST_MAX_BYTES {
        "socket.request.max.bytes", Node, Int(1024, 100 * MIB), Fixed("104857600"),
        "The largest request. A larger one closes its connection.",
    }

    AUTO_CREATE_TOPICS {
        "auto.create.topics.enable", Cluster, Boolean, Fixed("true"),
        "Whether a Metadata request that allows it creates the unknown topics it names.",
    }
    AUTO_LEADER_REBALANCE {
        "auto.leader.rebalance.enable", Cluster, Boolean, Fixed("true"),
        "Whether a partition goes back to its preferred leader once that replica is in sync.",
    }
    BALANCER_DISK_THRESHOLD_BYTES {
        "balancer.disk.threshold.bytes", Cluster, Long(0, LONG_MAX), Fixed("1073741824"),
        "Two nodes' disk use is evened out only if it differs by more than this.",
    }
    BALANCER_DISK_THRESHOLD_PERCENT {
        "balancer.disk.threshold.percent", Cluster, Int(5, 100), Fixed("15"),
        "Two nodes' disk use is evened out only if it differs by more than this part of the \
         fuller one's. With 100 it never is.",
    }
    BALANCER_ENABLE {
        "balancer.enable", Cluster, Boolean, Fixed("true"),
        "Whether replicas move by themselves to even out racks, replicas, leaders and disk use. \
         Leaving nodes are emptied and the internal topics raised either way.",
    }
    BALANCER_INTERVAL_MS {
        "balancer.interval.ms", Cluster, Int(100, INT_MAX), Fixed("5000"),
        "How often the balancer looks whether the cluster has changed.",
    }
    BALANCER_MAX_MOVES {
        "balancer.max.moves", Cluster, Int(1, 1000), Fixed("16"),
        "The balancer starts no copy to or from a node that takes part in this many.",
    }
    BALANCER_TARGET_TIMEOUT_MS {
        "balancer.target.timeout.ms", Cluster, Int(0, INT_MAX), Fixed("30000"),
        "How long a node may be down before the balancer calls off its own moves to it.",
    }
    SESSION_TIMEOUT_MS {
        "broker.session.timeout.ms", Cluster, Int(100, INT_MAX), Fixed("1200"),
        "How long a node may be silent before others take over its partitions.",
    }
    CONNECTIONS_MAX_IDLE_MS {
        "connections.max.idle.ms", Cluster, Long(100, LONG_MAX), Fixed("600000"),
        "A client's connection is closed once it has had no request in progress for this long.",
    }
    CONNECTIONS_MAX_REAUTH_MS {
        "connections.max.reauth.ms", Cluster, Long(0, LONG_MAX), Fixed("0"),
        "How long a SASL login lasts before the client must repeat it. With 0 it never ends.",
    }
    CONTROLLER_VOTER_COUNT {
        "controller.voter.count", Cluster, OneOf(&["3", "5"]), Fixed("3"),
        "How many nodes vote in the controller, once there are that many. Unless it is given, a \
         cluster founded by five or more --voters keeps 5.",
    }
    CONTROLLER_VOTER_REPLACE_MS {
        "controller.voter.replace.ms", Cluster, Long(100, LONG_MAX), Fixed("30000"),
        "How long a voter may be silent before another node takes its vote.",
    }
    DEFAULT_REPLICATION_FACTOR {
        "default.replication.factor", Cluster, Int(1, i16::MAX as i64),
        Derived("3, or the number of registered nodes if fewer", up_to_three_replicas),
        "The replicas of a topic that is created without a replication factor.",
    }
    FETCH_MAX_BYTES {
        "fetch.max.bytes", Cluster, Int(1024, INT_MAX), Fixed("57671680"),
        "The most record bytes in one Fetch reply. Its first batch is sent whatever its size.",
    }
    FOLLOWER_THROTTLED_RATE {
        "follower.replication.throttled.rate", Cluster, Long(1, LONG_MAX), Fixed(NEVER),
        "Acts as leader.replication.throttled.rate does: it is the sender that keeps to it.",
    }
    GROUP_CONSUMER_HEARTBEAT_INTERVAL_MS {
        "group.consumer.heartbeat.interval.ms", Cluster, Int(1, INT_MAX), Fixed("5000"),
        "How often the members of a KIP-848 group send a heartbeat. It is lowered to a third of \
         their session timeout.",
    }
    GROUP_CONSUMER_MAX_SIZE {
        "group.consumer.max.size", Cluster, Int(1, INT_MAX), Fixed("10000"),
        "The most members of a KIP-848 group.",
    }
    GROUP_CONSUMER_SESSION_TIMEOUT_MS {
        "group.consumer.session.timeout.ms", Cluster, Int(100, INT_MAX), Fixed("45000"),
        "How long a member of a KIP-848 group may be silent before its partitions move.",
    }
    GROUP_INITIAL_REBALANCE_DELAY_MS {
        "group.initial.rebalance.delay.ms", Cluster, Int(0, INT_MAX), Fixed("3000"),
        "How long a new group waits for more members before its first rebalance.",
    }
    GROUP_MAX_SESSION_TIMEOUT_MS {
        "group.max.session.timeout.ms", Cluster, Int(1, INT_MAX), Fixed("1800000"),
        "The longest session timeout that a member of a classic group may ask for.",
    }
    GROUP_MAX_SIZE {
        "group.max.size", Cluster, Int(1, INT_MAX), Fixed("10000"),
        "The most members of a classic group.",
    }
    GROUP_MIN_SESSION_TIMEOUT_MS {
        "group.min.session.timeout.ms", Cluster, Int(1, INT_MAX), Fixed("6000"),
        "The shortest session timeout that a member of a classic group may ask for.",
    }
    LEADER_IMBALANCE_CHECK_INTERVAL_SECONDS {
        "leader.imbalance.check.interval.seconds", Cluster, Long(1, INT_MAX), Fixed("5"),
        "How often the controller looks for partitions to give back to their preferred leaders.",
    }
    LEADER_THROTTLED_RATE {
        "leader.replication.throttled.rate", Cluster, Long(1, LONG_MAX), Fixed(NEVER),
        "A further limit like replica.move.bytes.per.second, which Kafka's tools set and remove \
         around a reassignment. The lowest counts. Set for one node, it is set for all.",
    }
    CLEANER_BACKOFF_MS {
        "log.cleaner.backoff.ms", Cluster, Long(1, LONG_MAX), Fixed("5000"),
        "How long a shard waits, when no log needs compacting, before it looks again.",
    }
    CLEANER_ENABLE {
        "log.cleaner.enable", Cluster, Boolean, Fixed("true"),
        "Whether logs are compacted. Without it the internal topics grow without bound.",
    }
    COLD_READ_BYTES_PER_SECOND {
        "log.cold.read.bytes.per.second", Cluster, Long(16 * MIB, LONG_MAX), Fixed("268435456"),
        "What each shard reads from disk for consumers while it takes 50 writes a second or more, \
         besides four times what it writes. Raise it to drain backlogs faster at some cost in latency.",
    }
    RETENTION_CHECK_INTERVAL_MS {
        "log.retention.check.interval.ms", Cluster, Long(1, LONG_MAX), Fixed("300000"),
        "How often a node looks for records past their retention.",
    }
    SCRUB_BYTES_PER_SECOND {
        "log.scrub.bytes.per.second", Cluster, Long(0, LONG_MAX), Fixed("16777216"),
        "How fast a node reads each drive to check its stored batches. With 0 it does not.",
    }
    SCRUB_INTERVAL_MS {
        "log.scrub.interval.ms", Cluster, Long(1, LONG_MAX), Fixed("86400000"),
        "How often a node begins to check all its stored batches. It also does when it starts.",
    }
    MAX_CONNECTIONS {
        "max.connections", Cluster, Int(1, INT_MAX), Fixed("100000"),
        "The most client connections that each node keeps open.",
    }
    MAX_CONNECTIONS_PER_IP {
        "max.connections.per.ip", Cluster, Int(1, INT_MAX), Fixed("2147483647"),
        "The most connections that each node keeps open from one address.",
    }
    NUM_PARTITIONS {
        "num.partitions", Cluster, Int(1, metadata::Topic::MAX_PARTITIONS as i64), Fixed("1"),
        "The partitions of a topic that is created without a count.",
    }
    OFFSET_METADATA_MAX_BYTES {
        "offset.metadata.max.bytes", Cluster, Int(0, i16::MAX as i64), Fixed("4096"),
        "The longest text that may be committed with an offset.",
    }
    OFFSETS_RETENTION_CHECK_INTERVAL_MS {
        "offsets.retention.check.interval.ms", Cluster, Long(1, INT_MAX), Fixed("600000"),
        "How often a coordinator looks for committed offsets that have expired.",
    }
    OFFSETS_RETENTION_MINUTES {
        "offsets.retention.minutes", Cluster, Int(1, INT_MAX), Fixed("10080"),
        "How long committed offsets are kept once their group has stopped using them.",
    }
    OFFSETS_TOPIC_NUM_PARTITIONS {
        "offsets.topic.num.partitions", Cluster, Int(1, 1000), Fixed("50"),
        "The partitions that __consumer_offsets is created with, on a group's first request.",
    }
    OFFSETS_TOPIC_REPLICATION_FACTOR {
        "offsets.topic.replication.factor", Cluster, Int(1, i16::MAX as i64),
        Derived("3, or the number of nodes if fewer", up_to_three_replicas),
        "The replicas that __consumer_offsets is created with, or raised to. Groups wait for that \
         many nodes.",
    }
    OFFSETS_TOPIC_SEGMENT_BYTES {
        "offsets.topic.segment.bytes", Cluster, Int(MIB, INT_MAX), Fixed("16777216"),
        "The segment.bytes that __consumer_offsets is created with. Smaller segments are \
         compacted sooner, so a new coordinator has less to read.",
    }
    PRODUCER_ID_EXPIRATION_MS {
        "producer.id.expiration.ms", Cluster, Int(1, INT_MAX), Fixed("86400000"),
        "How long a partition remembers an idempotent producer that has stopped writing to it.",
    }
    REPLICA_LAG_TIME_MAX_MS {
        "replica.lag.time.max.ms", Cluster, Long(100, LONG_MAX), Fixed("10000"),
        "How long a follower may lag before it leaves the in-sync replicas.",
    }
    MOVE_BYTES_PER_SECOND {
        "replica.move.bytes.per.second", Cluster, Long(0, LONG_MAX), Fixed("0"),
        "The most that each node sends to replicas that are being added, until they have caught \
         up; 0 for no limit. A move ends only if this is more than its partition is written at.",
    }
    TRANSACTION_MAX_TIMEOUT_MS {
        "transaction.max.timeout.ms", Cluster, Int(1, INT_MAX), Fixed("900000"),
        "The longest timeout that a producer may ask for its transactions.",
    }
    TRANSACTION_TOPIC_NUM_PARTITIONS {
        "transaction.state.log.num.partitions", Cluster, Int(1, 1000), Fixed("50"),
        "The partitions that __transaction_state is created with, when it is first needed.",
    }
    TRANSACTION_TOPIC_REPLICATION_FACTOR {
        "transaction.state.log.replication.factor", Cluster, Int(1, i16::MAX as i64),
        Derived("3, or the number of nodes if fewer", up_to_three_replicas),
        "The replicas that __transaction_state is created with, or raised to. Transactions wait \
         for that many nodes.",
    }
    TRANSACTION_TOPIC_SEGMENT_BYTES {
        "transaction.state.log.segment.bytes", Cluster, Int(MIB, INT_MAX), Fixed("16777216"),
        "The segment.bytes that __transaction_state is created with.",
    }
    TRANSACTIONAL_ID_EXPIRATION_MS {
        "transactional.id.expiration.ms", Cluster, Int(1, INT_MAX), Fixed("604800000"),
        "How long a coordinator remembers a transactional id that is not used.",
    }

    CLEANUP_POLICY {
        "cleanup.policy", Topic(&[named("log.cleanup.policy")]),
        ListOf(&["compact", "delete"]), Fixed("delete"),
        "Whether old records go by age and size (delete) or when their key has a newer one \
         (compact).",
    }
    COMPRESSION_TYPE {
        "compression.type", Topic(&[named("compression.type")]),
        OneOf(&["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"]), Fixed("producer"),
        "The codec that batches are stored in. Any but producer has the leader recompress those \
         that come in another.",
    }
    COMPRESSION_GZIP_LEVEL {
        "compression.gzip.level", Topic(&[named("compression.gzip.level")]),
        Int(-1, 9), Fixed("-1"),
        "The level at which batches are recompressed as gzip; -1 for the usual 6.",
    }
    COMPRESSION_ZSTD_LEVEL {
        "compression.zstd.level", Topic(&[named("compression.zstd.level")]),
        Int(-131072, 22), Fixed("3"),
        "The level at which batches are recompressed as zstd.",
    }
    DELETE_RETENTION_MS {
        "delete.retention.ms", Topic(&[named("log.cleaner.delete.retention.ms")]),
        Long(0, LONG_MAX), Fixed("86400000"),
        "How long compaction keeps a tombstone.",
    }
    FLUSH_MESSAGES {
        "flush.messages", Topic(&[named("log.flush.interval.messages")]),
        Long(1, LONG_MAX), Fixed(NEVER),
        "A partition is synced once it has this many unsynced records.",
    }
    FLUSH_MS {
        "flush.ms", Topic(&[named("log.flush.interval.ms")]), Long(0, LONG_MAX), Fixed("1000"),
        "The longest that a written record stays unsynced when its producer did not wait for a \
         sync.",
    }
    MAX_COMPACTION_LAG_MS {
        "max.compaction.lag.ms", Topic(&[named("log.cleaner.max.compaction.lag.ms")]),
        Long(1, LONG_MAX), Fixed(NEVER),
        "The longest that a record waits for compaction.",
    }
    MAX_MESSAGE_BYTES {
        "max.message.bytes", Topic(&[named("message.max.bytes")]),
        Int(0, INT_MAX), Fixed("1048588"),
        "The largest batch, as compressed. It must also fit in socket.request.max.bytes.",
    }
    TIMESTAMP_AFTER_MAX_MS {
        "message.timestamp.after.max.ms", Topic(&[named("log.message.timestamp.after.max.ms")]),
        Long(0, LONG_MAX), Fixed(NEVER),
        "How far a CreateTime timestamp may be ahead of the broker's clock.",
    }
    TIMESTAMP_BEFORE_MAX_MS {
        "message.timestamp.before.max.ms", Topic(&[named("log.message.timestamp.before.max.ms")]),
        Long(0, LONG_MAX), Fixed(NEVER),
        "How far a CreateTime timestamp may be behind the broker's clock.",
    }
    TIMESTAMP_DIFFERENCE_MAX_MS {
        "message.timestamp.difference.max.ms",
        Topic(&[named("log.message.timestamp.difference.max.ms")]),
        Long(0, LONG_MAX), Fixed(NEVER),
        "The older name for both bounds on timestamps. It stands in for one that has no limit.",
    }
    TIMESTAMP_TYPE {
        "message.timestamp.type", Topic(&[named("log.message.timestamp.type")]),
        OneOf(&["CreateTime", "LogAppendTime"]), Fixed("CreateTime"),
        "Whether records keep their producer's timestamp or get the broker's.",
    }
    MIN_CLEANABLE_DIRTY_RATIO {
        "min.cleanable.dirty.ratio", Topic(&[named("log.cleaner.min.cleanable.ratio")]),
        Ratio, Fixed("0.5"),
        "The share of a log that must be uncompacted before it is compacted again.",
    }
    MIN_COMPACTION_LAG_MS {
        "min.compaction.lag.ms", Topic(&[named("log.cleaner.min.compaction.lag.ms")]),
        Long(0, LONG_MAX), Fixed("0"),
        "How long a record is safe from compaction.",
    }
    MIN_INSYNC_REPLICAS {
        "min.insync.replicas", Topic(&[named("min.insync.replicas")]), Int(1, INT_MAX),
        Derived("2 with three or more replicas, else 1", two_of_three_replicas),
        "With fewer in-sync replicas than this, a partition refuses acks=all writes and shows \
         consumers nothing new. A value above the replication factor counts as that factor.",
    }
    REMOTE_STORAGE_ENABLE {
        "remote.storage.enable", Topic(&[]), Off(NO_TIERS), Fixed("false"),
        "Whether old segments move to remote storage.",
    }
    RETENTION_BYTES {
        "retention.bytes", Topic(&[named("log.retention.bytes")]), Long(-1, LONG_MAX), Fixed("-1"),
        "The size past which a partition drops its oldest records; -1 for no limit.",
    }
    RETENTION_MS {
        "retention.ms",
        Topic(&[
            named("log.retention.ms"),
            scaled("log.retention.minutes", MINUTE_MS),
            scaled("log.retention.hours", HOUR_MS),
        ]),
        Long(-1, LONG_MAX), Fixed("604800000"),
        "The age past which records are dropped; -1 for no limit.",
    }
    SEGMENT_BYTES {
        "segment.bytes", Topic(&[named("log.segment.bytes")]),
        Int(MIB, INT_MAX), Fixed("1073741824"),
        "The size at which a partition starts a new segment file.",
    }
    SEGMENT_MS {
        "segment.ms", Topic(&[named("log.roll.ms"), scaled("log.roll.hours", HOUR_MS)]),
        Long(1, LONG_MAX), Fixed("604800000"),
        "The age of a segment at which the next write starts a new one.",
    }
    UNCLEAN_LEADER_ELECTION {
        "unclean.leader.election.enable", Topic(&[named("unclean.leader.election.enable")]),
        Boolean, Fixed("false"),
        "Whether a replica that may lack acknowledged records can lead when no other can.",
    }
    WRITE_CACHING {
        "write.caching", Topic(&[named("log.write.caching")]), Boolean, Fixed("false"),
        "Acknowledge acks=all once written, before the sync. Power loss can then lose \
         acknowledged records.",
    }

    COMPRESSION_LZ4_LEVEL {
        "compression.lz4.level", Topic(&[named("compression.lz4.level")]),
        Int(1, 17), Fixed("9"),
        "The level at which Kafka recompresses batches as lz4.",
        not_needed: "lz4 is written at its one fast level",
    }
    FILE_DELETE_DELAY_MS {
        "file.delete.delay.ms", Topic(&[named("log.segment.delete.delay.ms")]),
        Long(0, LONG_MAX), Fixed("60000"),
        "How long Kafka keeps a removed segment for its readers.",
        not_needed: "a file stays for as long as it is being read",
    }
    FOLLOWER_THROTTLED_REPLICAS {
        "follower.replication.throttled.replicas", Topic(&[]),
        Text, Fixed(""),
        "The followers whose fetches Kafka slows.",
        not_needed: OWN_THROTTLE,
    }
    INDEX_INTERVAL_BYTES {
        "index.interval.bytes", Topic(&[named("log.index.interval.bytes")]),
        Int(0, INT_MAX), Fixed("4096"),
        "The distance between the entries of Kafka's index.",
        not_needed: OWN_INDEX,
    }
    LEADER_THROTTLED_REPLICAS {
        "leader.replication.throttled.replicas", Topic(&[]),
        Text, Fixed(""),
        "The leaders whose replication Kafka slows.",
        not_needed: OWN_THROTTLE,
    }
    LOCAL_RETENTION_BYTES {
        "local.retention.bytes", Topic(&[named("log.local.retention.bytes")]),
        Long(-2, LONG_MAX), Fixed("-2"),
        "How much of a tiered log stays on local disk.",
        not_needed: NO_TIERS,
    }
    LOCAL_RETENTION_MS {
        "local.retention.ms", Topic(&[named("log.local.retention.ms")]),
        Long(-2, LONG_MAX), Fixed("-2"),
        "How long a tiered log stays on local disk.",
        not_needed: NO_TIERS,
    }
    MESSAGE_DOWNCONVERSION_ENABLE {
        "message.downconversion.enable", Topic(&[named("log.message.downconversion.enable")]),
        Boolean, Fixed("true"),
        "Whether Kafka converts batches for consumers older than 0.11.",
        not_needed: "every Fetch version served reads the stored format",
    }
    MESSAGE_FORMAT_VERSION {
        "message.format.version", Topic(&[named("log.message.format.version")]),
        Text, Fixed("3.0-IV1"),
        "The format in which Kafka before 3.0 stored batches.",
        not_needed: "batches are always of format 2",
    }
    PREALLOCATE {
        "preallocate", Topic(&[named("log.preallocate")]),
        Boolean, Fixed("false"),
        "Whether Kafka gives a new segment its full size.",
        not_needed: "a segment is extended as it is written",
    }
    REMOTE_LOG_COPY_DISABLE {
        "remote.log.copy.disable", Topic(&[]),
        Boolean, Fixed("false"),
        "Whether a tiered log stops uploading.",
        not_needed: NO_TIERS,
    }
    REMOTE_LOG_DELETE_ON_DISABLE {
        "remote.log.delete.on.disable", Topic(&[]),
        Boolean, Fixed("false"),
        "Whether turning tiering off deletes the remote segments.",
        not_needed: NO_TIERS,
    }
    LOG_DIRS_THROTTLED_RATE {
        "replica.alter.log.dirs.io.max.bytes.per.second", Cluster, Long(1, LONG_MAX), Fixed(NEVER),
        "How fast Kafka copies a replica between one node's drives.",
        not_needed: "no replica is copied between drives",
    }
    SEGMENT_INDEX_BYTES {
        "segment.index.bytes", Topic(&[named("log.index.size.max.bytes")]),
        Int(4, INT_MAX), Fixed("10485760"),
        "The size of Kafka's index files.",
        not_needed: OWN_INDEX,
    }
    SEGMENT_JITTER_MS {
        "segment.jitter.ms",
        Topic(&[named("log.roll.jitter.ms"), scaled("log.roll.jitter.hours", HOUR_MS)]),
        Long(0, LONG_MAX), Fixed("0"),
        "How far Kafka spreads the starts of new segments in time.",
        not_needed: "starting a segment does not hold up writes",
    }
}
