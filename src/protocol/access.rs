//! The terms of Kafka's ACLs, users and quotas, with their codes on the wire.
//!
//! The controller stores these, so their layouts are fixed: add variants only at the end.

macro_rules! term {
    ($(#[$doc:meta])* pub $kind:ident $name:ident $body:tt) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[cfg_attr(feature = "broker", derive(rkyv::Archive, rkyv::Serialize, rkyv::Deserialize))]
        pub $kind $name $body
    };
}

macro_rules! coded {
    ($(#[$doc:meta])* pub enum $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $code:literal,)* }) => {
        term! {
            $(#[$doc])*
            #[derive(Copy)]
            pub enum $name { $($(#[$variant_doc])* $variant,)* }
        }

        impl $name {
            /// Every value.
            pub const VALUES: &[Self] = &[$(Self::$variant),*];

            /// Its number in the Kafka protocol.
            pub const fn code(self) -> i8 {
                match self {
                    $(Self::$variant => $code,)*
                }
            }

            /// The value with that number, if there is one.
            pub const fn from_code(code: i8) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

coded! {
    /// What an ACL is about.
    #[non_exhaustive]
    pub enum ResourceType {
        /// A topic.
        Topic = 2,
        /// A consumer group.
        Group = 3,
        /// The cluster, whose name is `kafka-cluster`.
        Cluster = 4,
        /// A transactional id.
        TransactionalId = 5,
        /// A delegation token.
        DelegationToken = 6,
        /// A user, as the owner of delegation tokens.
        User = 7,
    }
}

coded! {
    /// How an ACL's name is held against a resource's.
    #[non_exhaustive]
    pub enum PatternType {
        /// The same name, or any if the ACL's is `*`.
        Literal = 3,
        /// Every name that starts with the ACL's.
        Prefixed = 4,
    }
}

coded! {
    /// What an ACL allows or denies.
    #[non_exhaustive]
    pub enum AclOperation {
        /// Every operation.
        All = 2,
        /// Consuming from a topic, or being in a group and committing for it.
        Read = 3,
        /// Producing to a topic, or using a transactional id.
        Write = 4,
        /// Creating topics.
        Create = 5,
        /// Deleting a topic, its records or a group.
        Delete = 6,
        /// Growing a topic, or changing the cluster, its users and its ACLs.
        Alter = 7,
        /// Seeing a resource and its state.
        Describe = 8,
        /// What Kafka's brokers ask of each other.
        ClusterAction = 9,
        /// Reading settings.
        DescribeConfigs = 10,
        /// Changing settings.
        AlterConfigs = 11,
        /// Getting a producer id, on the cluster.
        IdempotentWrite = 12,
        /// Creating a user's delegation tokens, in Kafka.
        CreateTokens = 13,
        /// Seeing a user's delegation tokens, in Kafka.
        DescribeTokens = 14,
        /// Preparing a transaction for an outside coordinator, in Kafka (KIP-939).
        TwoPhaseCommit = 15,
    }
}

coded! {
    /// Whether an ACL allows or denies.
    #[non_exhaustive]
    pub enum Permission {
        /// Wins over any that allows.
        Deny = 2,
        /// Holds unless another denies.
        Allow = 3,
    }
}

coded! {
    /// The hash that a user's password is salted with.
    #[non_exhaustive]
    pub enum ScramMechanism {
        /// SCRAM-SHA-256.
        Sha256 = 1,
        /// SCRAM-SHA-512.
        Sha512 = 2,
    }
}

term! {
    /// Allows or denies one operation on some resources. Made by [`Acl::allow`] or [`Acl::deny`].
    #[non_exhaustive]
    pub struct Acl {
        /// The kind of resource.
        pub resource_type: ResourceType,
        /// How `name` is matched.
        pub pattern_type: PatternType,
        /// The resource's name, or its start.
        pub name: String,
        /// Such as `User:alice`, or `User:*` for everyone.
        pub principal: String,
        /// The client's IP address, or `*` for any.
        pub host: String,
        /// What is allowed or denied.
        pub operation: AclOperation,
        /// Which of the two.
        pub permission: Permission,
    }
}

impl Acl {
    /// The name of the one resource of type [`ResourceType::Cluster`].
    pub const CLUSTER: &str = "kafka-cluster";
}

term! {
    /// Picks ACLs. A field that is `None` matches any value, so the default picks all.
    #[derive(Default)]
    #[non_exhaustive]
    pub struct AclFilter {
        /// The kind of resource.
        pub resource_type: Option<ResourceType>,
        /// How `name` is held against the ACL's.
        pub pattern: PatternFilter,
        /// The resource's name.
        pub name: Option<String>,
        /// The ACL's principal, exactly.
        pub principal: Option<String>,
        /// The ACL's host, exactly.
        pub host: Option<String>,
        /// The ACL's operation, exactly.
        pub operation: Option<AclOperation>,
        /// The ACL's permission.
        pub permission: Option<Permission>,
    }
}

coded! {
    /// Which ACLs a filter's name picks.
    #[derive(Default)]
    #[non_exhaustive]
    pub enum PatternFilter {
        /// Those of that name, literal or prefixed.
        #[default]
        Any = 1,
        /// Those that apply to a resource of that name.
        Match = 2,
        /// The literal ones of that name.
        Literal = 3,
        /// The prefixed ones of that name.
        Prefixed = 4,
    }
}

term! {
    /// Whom a quota is for: a user, a client id, or one user's client id. Made by
    /// [`QuotaEntity::for_user`] or [`QuotaEntity::for_client_id`].
    #[non_exhaustive]
    pub struct QuotaEntity {
        /// The user, without `User:`.
        pub user: Option<QuotaName>,
        /// The `client.id` that requests carry.
        pub client_id: Option<QuotaName>,
    }
}

term! {
    /// One half of a [`QuotaEntity`].
    #[non_exhaustive]
    pub enum QuotaName {
        /// Each one that has no quota of its own.
        Default,
        /// This one.
        Named(String),
    }
}

term! {
    /// What a quota limits, on each node.
    #[derive(Copy)]
    #[non_exhaustive]
    pub enum QuotaKind {
        /// Bytes of Produce requests a second.
        ProducerByteRate,
        /// Bytes of Fetch replies a second.
        ConsumerByteRate,
        /// The time spent on requests, in percent of one core.
        RequestPercentage,
    }
}

impl QuotaKind {
    /// Every value.
    pub const VALUES: &[Self] = &[
        Self::ProducerByteRate,
        Self::ConsumerByteRate,
        Self::RequestPercentage,
    ];

    /// Kafka's name for it.
    pub const fn key(self) -> &'static str {
        match self {
            Self::ProducerByteRate => "producer_byte_rate",
            Self::ConsumerByteRate => "consumer_byte_rate",
            Self::RequestPercentage => "request_percentage",
        }
    }

    /// The value with that name, if there is one.
    pub fn from_key(key: &str) -> Option<Self> {
        Self::VALUES.iter().copied().find(|kind| kind.key() == key)
    }
}
