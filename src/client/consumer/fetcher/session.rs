//! The partitions being fetched from one broker, and what it already knows of them. Pure.
//!
//! A broker that grants a fetch session (KIP-227) is sent only what has changed. Any other is sent
//! everything each time.

use std::sync::Arc;

use foldhash::HashMap;

use super::Token;
use crate::protocol::messages::fetch::{
    FetchPartition, FetchRequest, FetchResponse, FetchTopic, FetchableTopicResponse,
    ForgottenTopic, NO_SESSION, OPENING_EPOCH, next_epoch,
};
use crate::protocol::{ErrorCode, Offset, Str, TopicId};

/// A topic's name and a partition's index.
pub type Key = (Arc<str>, i32);

struct Member {
    token: Token,
    topic_id: TopicId,
    wanted: FetchPartition,
    /// Until it is, whatever a reply says of this partition was meant for an earlier member.
    is_sent: bool,
    /// The last request that brought records. Those that have gone without longest are asked for
    /// first, since a broker spends the reply's room in order.
    served_by: u64,
}

#[derive(Default)]
pub struct Session {
    id: i32,
    /// Of the next request. The opening one is full.
    epoch: i32,
    by_id: bool,
    was_incremental: bool,
    requests: u64,
    members: HashMap<Key, Member>,
    members_without_id: usize,
    names: HashMap<TopicId, Arc<str>>,
    /// Those that have joined or moved since the last request.
    changed: Vec<Key>,
    /// Those that have left since then.
    forgotten: HashMap<Key, TopicId>,
}

impl Session {
    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn has_topic_ids(&self) -> bool {
        self.members_without_id == 0
    }

    pub fn join(&mut self, token: Token, topic: &Arc<str>, id: TopicId, wanted: FetchPartition) {
        let key = (topic.clone(), wanted.partition);
        // The broker would not repeat what it told the earlier member.
        if self.forgotten.contains_key(&key) {
            self.restart();
        }
        self.members_without_id += usize::from(id == TopicId::NONE);
        self.names.insert(id, topic.clone());
        let member = Member {
            token,
            topic_id: id,
            wanted,
            is_sent: false,
            served_by: 0,
        };
        self.members.insert(key.clone(), member);
        self.note_change(key);
    }

    pub fn leave(&mut self, key: Key) {
        let Some(member) = self.members.remove(&key) else {
            return;
        };
        self.members_without_id -= usize::from(member.topic_id == TopicId::NONE);
        if member.is_sent {
            self.forgotten.insert(key, member.topic_id);
        }
    }

    /// The member has had records, and goes on from `offset`.
    pub fn advance(&mut self, key: Key, offset: Offset) {
        if let Some(member) = self.members.get_mut(&key) {
            (member.wanted.fetch_offset, member.served_by) = (offset, self.requests);
            self.note_change(key);
        }
    }

    /// The next request, but for its limits. Its reply or a restart must come before another.
    pub fn request(&mut self, by_id: bool) -> FetchRequest {
        if std::mem::replace(&mut self.by_id, by_id) != by_id {
            self.restart();
        }
        let (mut keys, forgotten) = (
            std::mem::take(&mut self.changed),
            std::mem::take(&mut self.forgotten),
        );
        self.requests += 1;
        self.was_incremental = self.epoch != OPENING_EPOCH;
        if !self.was_incremental {
            keys = self.members.keys().cloned().collect();
            self.names.clear();
        }
        let order = |key: &Key| self.members.get(key).map(|it| (it.served_by, it.token));
        keys.sort_by_cached_key(order);
        keys.dedup();
        let request = FetchRequest {
            session_id: self.id,
            session_epoch: self.epoch,
            topics: self.send(&keys),
            forgotten_topics_data: match self.was_incremental {
                true => forgotten_topics(forgotten),
                false => Vec::new(),
            },
            ..Default::default()
        };
        self.epoch = next_epoch(self.epoch);
        request
    }

    /// False if the broker has lost the session, which a full request mends at once.
    pub fn handle_reply(&mut self, response: &FetchResponse) -> bool {
        let is_lost = matches!(
            response.error_code,
            ErrorCode::FETCH_SESSION_ID_NOT_FOUND
                | ErrorCode::INVALID_FETCH_SESSION_EPOCH
                | ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR
        );
        if !response.error_code.is_error() {
            self.id = response.session_id;
        }
        if response.error_code.is_error() || self.id == NO_SESSION {
            self.restart();
        }
        !(is_lost && self.was_incremental)
    }

    /// Makes the next request a full one, which also closes the broker's old session.
    pub fn restart(&mut self) {
        self.epoch = OPENING_EPOCH;
    }

    /// The members that the last request was for.
    pub fn asked_for(&self) -> Vec<Token> {
        let sent = self.members.values().filter(|member| member.is_sent);
        sent.map(|member| member.token).collect()
    }

    /// Tells, for each partition of this topic in a reply, which member it is for.
    pub fn addressees(&self, topic: &FetchableTopicResponse) -> Vec<Option<Token>> {
        let name = match self.by_id {
            true => self.names.get(&topic.topic_id).cloned(),
            false => Some(Arc::from(&*topic.topic)),
        };
        let addressee = |index| {
            let member = self.members.get(&(name.clone()?, index))?;
            member.is_sent.then_some(member.token)
        };
        let answers = topic.partitions.iter();
        answers.map(|it| addressee(it.partition_index)).collect()
    }

    fn note_change(&mut self, key: Key) {
        // Members may come and go without end while no request can be sent.
        if self.changed.len() > 2 * self.members.len() {
            self.changed.clear();
            self.restart();
        }
        self.changed.push(key);
    }

    /// Keeps the order of `keys`, for which a topic may have to appear more than once.
    fn send(&mut self, keys: &[Key]) -> Vec<FetchTopic> {
        let mut topics: Vec<FetchTopic> = Vec::new();
        for key in keys {
            let Some(member) = self.members.get_mut(key) else {
                continue;
            };
            member.is_sent = true;
            match topics.last_mut() {
                Some(last) if *last.topic == *key.0 => last.partitions.push(member.wanted.clone()),
                _ => {
                    self.names.insert(member.topic_id, key.0.clone());
                    topics.push(FetchTopic {
                        topic: Str::copy_from(&key.0),
                        topic_id: member.topic_id,
                        partitions: vec![member.wanted.clone()],
                    });
                }
            }
        }
        topics
    }
}

fn forgotten_topics(forgotten: HashMap<Key, TopicId>) -> Vec<ForgottenTopic> {
    let mut by_topic = HashMap::<_, Vec<i32>>::default();
    for ((name, index), id) in forgotten {
        by_topic.entry((name, id)).or_default().push(index);
    }
    let topics = by_topic.into_iter();
    let topics = topics.map(|((name, topic_id), partitions)| ForgottenTopic {
        topic: Str::copy_from(&name),
        topic_id,
        partitions,
    });
    topics.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::messages::fetch::PartitionData;

    const TOPIC_ID: TopicId = TopicId([1; 16]);

    fn key(index: i32) -> Key {
        ("topic".into(), index)
    }

    fn join(session: &mut Session, token: Token, partition: i32) {
        let wanted = FetchPartition {
            partition,
            ..Default::default()
        };
        session.join(token, &"topic".into(), TOPIC_ID, wanted);
    }

    fn reply(session_id: i32, error_code: ErrorCode) -> FetchResponse {
        FetchResponse {
            session_id,
            error_code,
            ..Default::default()
        }
    }

    /// Three partitions, whose first request was answered with `id`.
    fn opened(id: i32) -> Session {
        let mut session = Session::default();
        (0..3).for_each(|index| join(&mut session, index as Token, index));
        assert_eq!(next(&mut session), ((0, 0), vec![0, 1, 2], vec![]));
        assert!(session.handle_reply(&reply(id, ErrorCode::NONE)));
        session
    }

    /// The next request's id and epoch, and the partitions that it wants and forgets.
    fn next(session: &mut Session) -> ((i32, i32), Vec<i32>, Vec<i32>) {
        let request = session.request(true);
        let wanted = request.topics.iter().flat_map(|it| &it.partitions);
        let forgotten = request.forgotten_topics_data.into_iter();
        (
            (request.session_id, request.session_epoch),
            wanted.map(|it| it.partition).collect(),
            forgotten.flat_map(|it| it.partitions).collect(),
        )
    }

    #[test]
    fn a_broker_that_grants_a_session_is_sent_only_changes() {
        let mut session = opened(7);
        session.advance(key(1), Offset(5));
        session.leave(key(2));
        join(&mut session, 3, 3);
        assert_eq!(next(&mut session), ((7, 1), vec![3, 1], vec![2]));
        session.handle_reply(&reply(7, ErrorCode::NONE));
        assert_eq!(next(&mut session), ((7, 2), vec![], vec![]));
    }

    #[test]
    fn a_broker_that_declines_is_sent_everything_with_the_last_served_at_the_back() {
        let mut session = opened(NO_SESSION);
        session.advance(key(0), Offset(5));
        assert_eq!(next(&mut session), ((0, 0), vec![1, 2, 0], vec![]));
    }

    #[test]
    fn a_lost_session_is_opened_again_and_only_a_refused_opening_is_an_error() {
        let mut session = opened(7);
        let lost = reply(NO_SESSION, ErrorCode::FETCH_SESSION_ID_NOT_FOUND);
        next(&mut session);
        assert!(!session.handle_reply(&lost));
        assert_eq!(next(&mut session), ((7, 0), vec![0, 1, 2], vec![]));
        assert!(session.handle_reply(&lost));
    }

    #[test]
    fn a_partition_that_rejoins_ignores_the_reply_on_its_way_and_is_asked_for_afresh() {
        let mut session = opened(7);
        next(&mut session);
        session.leave(key(0));
        join(&mut session, 9, 0);
        let answer = |partition_index| PartitionData {
            partition_index,
            ..Default::default()
        };
        let topic = FetchableTopicResponse {
            topic_id: TOPIC_ID,
            partitions: vec![answer(0), answer(1), answer(4)],
            ..Default::default()
        };
        session.handle_reply(&reply(7, ErrorCode::NONE));
        assert_eq!(session.addressees(&topic), [None, Some(1), None]);
        assert_eq!(next(&mut session), ((7, 0), vec![1, 2, 0], vec![]));
    }
}
