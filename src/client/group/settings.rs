//! How a consumer behaves in its group.

use std::time::Duration;

use super::{Assignor, Listener};
use crate::client::limits::{TIMEOUTS, check_name, check_range};
use crate::client::{Error, OffsetQuery, OffsetReset, Result};

const MAX_UNFINISHED_RECORDS: usize = 1 << 24;

/// How the members of a group agree on who reads which partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GroupProtocol {
    /// One of the members assigns the partitions. Every broker and client has it.
    #[default]
    Classic,
    /// The broker assigns them, and only those that move are interrupted (KIP-848). Apache Kafka
    /// has it on by default from 4.0.
    Consumer,
}

#[derive(Clone, Debug)]
pub struct GroupSettings {
    pub protocol: GroupProtocol,
    pub assignors: Option<Vec<Assignor>>,
    pub server_assignor: Option<String>,
    pub instance_id: Option<String>,
    pub session_timeout: Duration,
    pub heartbeat_interval: Option<Duration>,
    pub rebalance_timeout: Duration,
    pub auto_commit: Option<Duration>,
    pub max_unfinished: usize,
    pub offset_reset: OffsetReset,
    pub end: OffsetQuery,
    pub listener: Option<Listener>,
}

impl Default for GroupSettings {
    fn default() -> Self {
        Self {
            protocol: GroupProtocol::default(),
            assignors: None,
            server_assignor: None,
            instance_id: None,
            session_timeout: Duration::from_secs(45),
            heartbeat_interval: None,
            rebalance_timeout: Duration::from_secs(60),
            auto_commit: Some(Duration::from_secs(5)),
            max_unfinished: 4096,
            offset_reset: OffsetReset::default(),
            end: OffsetQuery::Latest,
            listener: None,
        }
    }
}

impl GroupSettings {
    pub fn assignors(&self) -> &[Assignor] {
        self.assignors.as_deref().unwrap_or(&Assignor::ALL)
    }

    pub fn heartbeat_interval(&self) -> Duration {
        let usual = Duration::from_secs(3).min(self.session_timeout / 3);
        self.heartbeat_interval.unwrap_or(usual)
    }

    pub fn validate(&self) -> Result<()> {
        check_range("session_timeout", self.session_timeout, TIMEOUTS)?;
        check_range("rebalance_timeout", self.rebalance_timeout, TIMEOUTS)?;
        let intervals = *TIMEOUTS.start()..=self.session_timeout / 2;
        check_range("heartbeat_interval", self.heartbeat_interval(), intervals)?;
        let counts = 1..=MAX_UNFINISHED_RECORDS;
        check_range("max_unfinished", self.max_unfinished, counts)?;
        let counts = 1..=Assignor::ALL.len();
        check_range("the number of assignors", self.assignors().len(), counts)?;
        if let Some(interval) = self.auto_commit {
            check_range("auto_commit", interval, TIMEOUTS)?;
        }
        if let Some(id) = &self.instance_id {
            check_name("instance_id", id)?;
        }
        if let Some(name) = &self.server_assignor {
            check_name("server_assignor", name)?;
        }
        let is_classic = self.protocol == GroupProtocol::Classic;
        if is_classic && self.server_assignor.is_some() {
            return Err(Error::invalid(
                "server_assignor needs GroupProtocol::Consumer",
            ));
        }
        if !is_classic && (self.assignors.is_some() || self.heartbeat_interval.is_some()) {
            return Err(Error::invalid(
                "assignors and heartbeat_interval need GroupProtocol::Classic: \
                 under KIP-848 they are the broker's to choose",
            ));
        }
        Ok(())
    }
}

pub fn check_group_id(id: &str) -> Result<()> {
    check_name("the group's name", id)
}
