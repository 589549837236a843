//! A transaction's questions, as requests to its coordinator and to those of groups.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::machine::{Offsets, Question};
use crate::client::cluster::{Cluster, Coordinator, KeyType};
use crate::client::group::{by_topic, check_committed};
use crate::client::limits::wire_millis;
use crate::client::producer::queue::Identity;
use crate::client::{Error, ErrorKind, Result, TopicPartition, lock};
use crate::protocol::messages::add_offsets_to_txn::AddOffsetsToTxnRequest;
use crate::protocol::messages::add_partitions_to_txn::{
    AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, AddPartitionsToTxnTopic,
};
use crate::protocol::messages::api_versions::{ApiVersionsRequest, ApiVersionsResponse};
use crate::protocol::messages::end_txn::{EndTxnRequest, EndTxnResponse};
use crate::protocol::messages::init_producer_id::{InitProducerIdRequest, InitProducerIdResponse};
use crate::protocol::messages::txn_offset_commit::{
    TxnOffsetCommitRequest, TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
    TxnOffsetCommitResponse,
};
use crate::protocol::{ApiKey, ErrorCode, ProducerId, Request, Str};

/// The last versions that do not stand for KIP-890's protocol.
const LAST_CLASSIC_PRODUCE: i16 = 11;
const LAST_CLASSIC_END_OR_OFFSETS: i16 = 4;
/// The first InitProducerId that raises an epoch without fencing a successor (Kafka 2.5).
const WITH_EPOCH_BUMP: i16 = 3;
const NO_IDENTITY: Identity = Identity {
    id: ProducerId::NONE,
    epoch: -1,
};

pub struct Coordinators {
    own: Coordinator,
    /// That of the group last named. Nearly every producer has only one.
    group: Mutex<Option<Arc<Coordinator>>>,
    timeout: Duration,
    pub is_implicit: bool,
}

impl Coordinators {
    /// Finds the id's coordinator, and which protocol to speak.
    pub async fn find(
        cluster: Arc<Cluster>,
        id: &str,
        timeout: Duration,
        may_be_implicit: bool,
    ) -> Result<Self> {
        let own = Coordinator::new(cluster, KeyType::TRANSACTION, id);
        let request = ApiVersionsRequest {
            client_software_name: "ringwake".into(),
            client_software_version: env!("CARGO_PKG_VERSION").into(),
        };
        let is_implicit = own.ask(&request, offers_implicit).await? && may_be_implicit;
        Ok(Self {
            own,
            group: Mutex::default(),
            timeout,
            is_implicit,
        })
    }

    pub fn id(&self) -> &Str {
        &self.own.key
    }

    pub fn newest_produce(&self) -> i16 {
        self.newest(LAST_CLASSIC_PRODUCE)
    }

    fn newest(&self, last_classic: i16) -> i16 {
        if self.is_implicit {
            i16::MAX
        } else {
            last_classic
        }
    }

    /// One attempt. `partitions` are those that the question adds.
    pub async fn ask(
        &self,
        question: Question,
        identity: Option<Identity>,
        partitions: Vec<TopicPartition>,
    ) -> Result<Option<Identity>> {
        let identity = identity.unwrap_or(NO_IDENTITY);
        let asking = async {
            match question {
                Question::Epoch => return self.raise_epoch(identity).await.map(Some),
                Question::End { is_commit } => return self.end(identity, is_commit).await,
                Question::AddPartitions(_) => self.add_partitions(identity, &partitions).await?,
                Question::AddGroup(group) => self.add_group(identity, &group).await?,
                Question::Offsets(offsets) => self.commit_offsets(identity, &offsets).await?,
            }
            Ok(None)
        };
        self.own.cluster.attempts().run(asking).await?
    }

    async fn ask_own<R: Request, T>(
        &self,
        request: R,
        read: impl FnOnce(R::Response) -> Result<T>,
    ) -> Result<T> {
        self.own.ask_once(Duration::ZERO, |_| request, read).await
    }

    async fn raise_epoch(&self, identity: Identity) -> Result<Identity> {
        let request = InitProducerIdRequest {
            transactional_id: Some(self.id().clone()),
            transaction_timeout_ms: wire_millis(self.timeout),
            producer_id: identity.id,
            producer_epoch: identity.epoch,
        };
        let read = |response: InitProducerIdResponse| {
            Error::check(response.error_code, None)?;
            given(response.producer_id, response.producer_epoch)
        };
        self.ask_own(request, read).await
    }

    async fn add_partitions(&self, identity: Identity, added: &[TopicPartition]) -> Result<()> {
        let topics = by_topic(added).into_iter().map(|(name, partitions)| {
            let name = Str::copy_from(name);
            AddPartitionsToTxnTopic { name, partitions }
        });
        let request = AddPartitionsToTxnRequest {
            transactional_id: self.id().clone(),
            producer_id: identity.id,
            producer_epoch: identity.epoch,
            topics: topics.collect(),
        };
        let read = |response: AddPartitionsToTxnResponse| {
            let failures = response.results_by_topic.iter().flat_map(|topic| {
                topic.results_by_partition.iter().filter_map(|result| {
                    let error = Error::check(result.partition_error_code, None).err()?;
                    Some(error.in_partition(&topic.name, result.partition_index))
                })
            });
            // One partition's failure gives all the others this code.
            let is_echo = |error: &Error| error.code() == Some(ErrorCode::OPERATION_NOT_ATTEMPTED);
            failures.min_by_key(is_echo).map_or(Ok(()), Err)
        };
        self.ask_own(request, read).await
    }

    async fn add_group(&self, identity: Identity, group: &str) -> Result<()> {
        let request = AddOffsetsToTxnRequest {
            transactional_id: self.id().clone(),
            producer_id: identity.id,
            producer_epoch: identity.epoch,
            group_id: Str::copy_from(group),
        };
        let asking = self.ask_own(request, |it| Error::check(it.error_code, None));
        asking.await.map_err(|error| error.in_group(group))
    }

    async fn commit_offsets(&self, identity: Identity, sent: &Offsets) -> Result<()> {
        let Offsets { member, offsets } = sent;
        let topics = offsets.chunk_by(|one, next| one.partition.topic == next.partition.topic);
        let topics = topics.map(|offsets| {
            let partitions = offsets.iter().map(|it| TxnOffsetCommitRequestPartition {
                partition_index: it.partition.index,
                committed_offset: it.mark().offset,
                committed_leader_epoch: it.mark().epoch,
                committed_metadata: Some(Str::copy_from(&it.metadata)),
            });
            TxnOffsetCommitRequestTopic {
                name: Str::copy_from(offsets[0].partition.topic()),
                partitions: partitions.collect(),
            }
        });
        let coordinator = self.of_group(&member.group_id);
        let request = TxnOffsetCommitRequest {
            transactional_id: self.id().clone(),
            group_id: coordinator.key.clone(),
            producer_id: identity.id,
            producer_epoch: identity.epoch,
            generation_id: member.generation,
            member_id: Str::copy_from(&member.member_id),
            group_instance_id: member.instance_id.as_deref().map(Str::copy_from),
            topics: topics.collect(),
        };
        let read = |it: TxnOffsetCommitResponse| check_committed(&it.topics, member);
        let newest = self.newest(LAST_CLASSIC_END_OR_OFFSETS);
        let asking = coordinator.ask_once_up_to(newest, Duration::ZERO, |_| request, read);
        (asking.await).map_err(|error| error.in_group(&member.group_id))
    }

    async fn end(&self, identity: Identity, is_commit: bool) -> Result<Option<Identity>> {
        let request = EndTxnRequest {
            transactional_id: self.id().clone(),
            producer_id: identity.id,
            producer_epoch: identity.epoch,
            committed: is_commit,
        };
        let read = |response: EndTxnResponse| {
            Error::check(response.error_code, None)?;
            Ok(given(response.producer_id, response.producer_epoch).ok())
        };
        let newest = self.newest(LAST_CLASSIC_END_OR_OFFSETS);
        (self
            .own
            .ask_once_up_to(newest, Duration::ZERO, |_| request, read))
        .await
    }

    fn of_group(&self, id: &str) -> Arc<Coordinator> {
        let mut known = lock(&self.group);
        known.take_if(|known| *known.key != *id);
        let find = || Coordinator::new(self.own.cluster.clone(), KeyType::GROUP, id).into();
        known.get_or_insert_with(find).clone()
    }
}

fn given(id: ProducerId, epoch: i16) -> Result<Identity> {
    let is_given = id != ProducerId::NONE && epoch >= 0;
    (is_given.then_some(Identity { id, epoch })).ok_or_else(Error::left_out)
}

fn offers_implicit(response: ApiVersionsResponse) -> Result<bool> {
    Error::check(response.error_code, None)?;
    let newest = |key: ApiKey| {
        let api = response.api_keys.iter().find(|it| it.api_key == key.code());
        api.map(|api| api.max_version)
    };
    if newest(ApiKey::InitProducerId) < Some(WITH_EPOCH_BUMP) || newest(ApiKey::EndTxn).is_none() {
        let message = "the broker has no transactions, or those of a Kafka older than 2.5";
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    let mut features = response.finalized_features.iter();
    Ok(features.any(|it| &*it.name == "transaction.version" && it.max_version_level >= 2))
}
