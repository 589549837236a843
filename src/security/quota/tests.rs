use std::time::{Duration, Instant};

use super::account::{MAX_MEMBERSHIP_WAIT, MAX_NEWCOMER_HOLD};
use super::bucket::MAX_BUCKETS;
use super::*;
use crate::metadata::{Access, Quota};
use crate::protocol::QuotaKind::{self, *};
use crate::protocol::{QuotaEntity, QuotaName};

const ALICE: Client<'_> = Client {
    user: "alice",
    id: "app",
};
const SECOND: Duration = Duration::from_secs(1);

/// `*` is the default, and an empty name no mention.
fn entity(user: &str, client_id: &str) -> QuotaEntity {
    let half = |name| match name {
        "" => None,
        "*" => Some(QuotaName::Default),
        name => Some(QuotaName::Named(String::from(name))),
    };
    QuotaEntity {
        user: half(user),
        client_id: half(client_id),
    }
}

struct Node {
    access: Access,
    buckets: Buckets,
    now: Instant,
}

impl Node {
    fn with(entity: QuotaEntity, kind: QuotaKind, limit: f64) -> Self {
        let mut access = Access::default();
        access.quotas.insert(entity, vec![Quota { kind, limit }]);
        Self {
            access,
            buckets: Buckets::default(),
            now: Instant::now(),
        }
    }

    fn connect(&self, client: Client<'_>) -> Account {
        let mut account = Account::default();
        account.follow(&self.access, &self.buckets, client, self.now);
        account
    }

    /// Returns how long the request queues, and the delay from now that follows it.
    fn produce(&self, account: &mut Account, bytes: usize) -> (Duration, Duration) {
        let traffic = Traffic::Produce { bytes };
        account.admit(traffic, true, self.now).unwrap();
        let turn = account.turn().unwrap_or(self.now);
        account.settle(0, Duration::ZERO, self.now);
        (
            turn - self.now,
            account.due().unwrap_or(self.now) - self.now,
        )
    }
}

#[test]
fn the_most_specific_entity_decides_the_limit_and_who_shares_it() {
    let (user, id) = (Some("alice"), Some("app"));
    let in_order = [
        (entity("alice", "app"), user, id),
        (entity("alice", "*"), user, id),
        (entity("alice", ""), user, None),
        (entity("*", "app"), user, id),
        (entity("*", "*"), user, id),
        (entity("*", ""), user, None),
        (entity("", "app"), None, id),
        (entity("", "*"), None, id),
    ];
    let mut access = Node::with(entity("bob", "app"), ProducerByteRate, 99.0).access;
    assert_eq!(Rule::find(&access, ALICE, ProducerByteRate), None);
    for (rank, (entity, user, client_id)) in (1..9).zip(in_order).rev() {
        let quota = Quota {
            kind: ProducerByteRate,
            limit: f64::from(rank),
        };
        access.quotas.insert(entity, vec![quota]);
        let rule = Rule {
            quota,
            user,
            client_id,
        };
        assert_eq!(Rule::find(&access, ALICE, ProducerByteRate), Some(rule));
    }
    assert_eq!(Rule::find(&access, ALICE, ConsumerByteRate), None);
}

#[test]
fn a_second_of_the_quota_is_free_however_long_it_went_unused() {
    let mut node = Node::with(entity("alice", ""), ProducerByteRate, 1000.0);
    let mut account = node.connect(ALICE);
    node.now += 100 * SECOND;
    assert_eq!(node.produce(&mut account, 1000).1, Duration::ZERO);
    assert_eq!(node.produce(&mut account, 2000).1, 2 * SECOND);
}

#[test]
fn a_new_connection_queues_behind_the_debt_of_those_that_share_its_quota() {
    let node = Node::with(entity("*", ""), ProducerByteRate, 1000.0);
    node.produce(&mut node.connect(ALICE), 11_000);
    node.buckets.sweep(node.now);
    let queued = |user, id| node.produce(&mut node.connect(Client { user, id }), 0).0;
    assert_eq!(queued("alice", "another"), 10 * SECOND);
    assert_eq!(queued("bob", "app"), Duration::ZERO);
}

#[test]
fn only_a_connection_that_sat_out_its_delay_may_pass_a_long_queue() {
    let node = Node::with(entity("alice", ""), ProducerByteRate, 1000.0);
    let (mut patient, mut greedy) = (node.connect(ALICE), node.connect(ALICE));
    node.produce(&mut patient, 1000);
    node.produce(&mut greedy, 100_000);
    for account in [&mut greedy, &mut node.connect(ALICE)] {
        let refused = account.admit(Traffic::Produce { bytes: 1000 }, true, node.now);
        assert_eq!(refused.unwrap_err().debt, 100 * SECOND);
        assert_eq!(account.admit(Traffic::Fetch, true, node.now), Ok(()));
    }
    assert_eq!(node.produce(&mut patient, 1000), (MAX_HOLD, 101 * SECOND));
}

#[test]
fn a_new_connection_has_its_turn_before_its_client_gives_up() {
    let node = Node::with(entity("alice", ""), ProducerByteRate, 1000.0);
    node.produce(&mut node.connect(ALICE), 50_000);
    let waits = node.produce(&mut node.connect(ALICE), 1000);
    assert_eq!(waits, (MAX_NEWCOMER_HOLD, 50 * SECOND));
}

#[test]
fn a_new_consumer_that_sits_out_a_refusal_gets_in_however_deep_the_others_keep_the_debt() {
    let mut node = Node::with(entity("alice", ""), ConsumerByteRate, 1000.0);
    let (mut old, mut new) = (node.connect(ALICE), node.connect(ALICE));
    let mut run_ahead = |now| {
        old.admit(Traffic::Fetch, true, now).unwrap();
        old.settle(101_000, Duration::ZERO, now);
    };
    run_ahead(node.now);
    assert!(new.admit(Traffic::Fetch, true, node.now).is_err());
    node.now += 100 * SECOND;
    assert_eq!(new.due(), Some(node.now));
    run_ahead(node.now);
    assert_eq!(new.admit(Traffic::Fetch, true, node.now), Ok(()));
    assert_eq!(new.turn(), Some(node.now + MAX_HOLD));
}

#[test]
fn a_heartbeat_waits_a_second_at_most_and_does_not_deepen_a_long_debt() {
    let node = Node::with(entity("alice", ""), RequestPercentage, 1.0);
    let waits = |traffic| {
        let mut account = node.connect(ALICE);
        account.admit(traffic, true, node.now).unwrap();
        let turn = account.turn().unwrap();
        account.settle(0, SECOND, node.now);
        [turn, account.due().unwrap()].map(|end| end - node.now)
    };
    for _ in 0..60 {
        waits(Traffic::Other);
    }
    for _ in 0..100 {
        assert_eq!(waits(Traffic::Membership), [MAX_MEMBERSHIP_WAIT; 2]);
    }
    assert_eq!(waits(Traffic::Other)[1], 60 * SECOND);
}

#[test]
fn without_memory_to_wait_in_a_request_runs_at_once_or_is_refused() {
    let node = Node::with(entity("alice", ""), ProducerByteRate, 1000.0);
    let (mut known, traffic) = (node.connect(ALICE), Traffic::Produce { bytes: 1 });
    node.produce(&mut known, 1000);
    node.produce(&mut node.connect(ALICE), 2000);
    assert!(node.connect(ALICE).admit(traffic, false, node.now).is_err());
    assert_eq!(known.admit(traffic, false, node.now), Ok(()));
    assert_eq!(known.turn(), Some(node.now));
}

#[test]
fn a_changed_quota_ends_the_wait_and_an_unrelated_change_does_not() {
    let mut node = Node::with(entity("alice", ""), ProducerByteRate, 1000.0);
    let mut account = node.connect(ALICE);
    node.produce(&mut account, 9000);
    let (kind, limit) = (ProducerByteRate, 2000.0);
    for (user, due) in [("bob", Some(node.now + 8 * SECOND)), ("alice", None)] {
        (node.access.quotas).insert(entity(user, ""), vec![Quota { kind, limit }]);
        account.follow(&node.access, &node.buckets, ALICE, node.now);
        assert_eq!(account.due(), due);
    }
}

#[test]
fn request_time_costs_its_share_of_a_core_and_at_most_a_second() {
    let node = Node::with(entity("", "app"), RequestPercentage, 25.0);
    let mut account = node.connect(ALICE);
    for (busy, delay) in [
        (SECOND / 4, Duration::ZERO),
        (SECOND / 8, SECOND / 2),
        (9 * SECOND, 3 * SECOND / 2),
    ] {
        account.admit(Traffic::Other, true, node.now).unwrap();
        account.settle(0, busy, node.now);
        assert_eq!(account.due().unwrap() - node.now, delay);
    }
}

#[test]
fn the_table_is_bounded_and_has_room_again_after_a_sweep() {
    let mut node = Node::with(entity("", "*"), ProducerByteRate, 1000.0);
    let mut rule = Rule::find(&node.access, ALICE, ProducerByteRate).unwrap();
    let ids: Vec<_> = (0..MAX_BUCKETS).map(|id| id.to_string()).collect();
    for id in &ids {
        rule.client_id = Some(id);
        node.buckets.get(rule, node.now);
    }
    let delays = |node: &Node| {
        ["one", "two"].map(|id| {
            node.produce(&mut node.connect(Client { id, ..ALICE }), 1000)
                .1
        })
    };
    assert_eq!(delays(&node), [Duration::ZERO, SECOND]);
    node.now += 2 * SECOND;
    node.buckets.sweep(node.now);
    assert_eq!(delays(&node), [Duration::ZERO; 2]);
}

/// Clients that never pause of their own accord, some on a new connection for every request.
#[test]
fn a_quota_holds_within_a_tenth_over_thirty_seconds_however_it_is_shared() {
    const LIMIT: usize = 1_000_000;
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (is_fetch, reconnects) = (random.bool(), random.bool());
        let kind = [ProducerByteRate, ConsumerByteRate][usize::from(is_fetch)];
        let mut node = Node::with(entity("alice", ""), kind, LIMIT as f64);
        let (count, largest) = (random.usize(1..=8), random.usize(20_000..LIMIT / 2));
        let (end, mut moved) = (node.now + 30 * SECOND, 0);
        // Each connection, when it acts next, and the bytes of its open request.
        let mut clients: Vec<_> = (0..count)
            .map(|_| (node.connect(ALICE), node.now, None))
            .collect();
        while node.now < end {
            let (account, at, open) = clients.iter_mut().min_by_key(|it| it.1).unwrap();
            node.now = node.now.max(*at);
            if let Some(bytes) = open.take() {
                moved += bytes;
                account.settle(bytes, Duration::ZERO, node.now);
                if reconnects {
                    *account = node.connect(ALICE);
                }
                *at = account.due().unwrap_or(node.now);
            } else {
                let bytes = *open.insert(random.usize(1..largest));
                let traffic = [Traffic::Produce { bytes }, Traffic::Fetch][usize::from(is_fetch)];
                *at = match account.admit(traffic, true, node.now) {
                    Ok(()) => account.turn().unwrap().max(node.now) + Duration::from_millis(1),
                    Err(_) => open.take().and(account.due()).unwrap(),
                };
            }
        }
        let share = moved as f64 / (30 * LIMIT) as f64;
        assert!((0.99..1.1).contains(&share), "seed {seed}: {share}");
    }
}
