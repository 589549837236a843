//! The records that have been written still replay, and damaged ones do no harm.

use bytes::Bytes;
use fastrand::Rng;

use super::*;
use crate::storage::golden::golden;

/// Its last record uses every field: a commit in the last epoch, with markers still to write.
fn history() -> (Host, Who, Who) {
    let (mut host, who) = Host::in_transaction();
    host.add(who, &[2]);
    let old = (who.0, i16::MAX - 1);
    (host.coordinator.producers.get_mut(ID).unwrap().identity).epoch = old.1;
    let new = host.end(old, COMMIT, 5).unwrap();
    (host, old, new)
}

#[test]
fn the_first_format_replays_into_the_transaction_that_wrote_it() {
    let (mut host, old, new) = history();
    let expected = host.errands[0].clone();
    let mut file = Bytes::from(golden(
        "transaction-records-v1",
        &batch_of(&host.log).to_bytes(),
    ));
    host.coordinator = Coordinator::new(&host.settings, host.epoch, 0);
    let batch = Batch::split_from(&mut file).unwrap().unwrap();
    host.coordinator.replay(&batch).unwrap();
    (host.coordinator).activate(Arc::new(host.image.clone()), host.now);
    host.errands.clear();
    host.drain();
    assert_eq!(host.mark(), expected);
    assert_eq!(host.end(old, COMMIT, 5), Ok(new));
}

#[test]
fn a_record_has_kafkas_layout() {
    let mut host = Host::new();
    let (id, _) = host.init(None).unwrap();
    let value = [
        &[0, 1][..],
        &id.0.to_be_bytes(),
        &[0, 0],
        &60_000_i32.to_be_bytes(),
        // Empty, and null for its partitions.
        &[0, 0],
        &host.now.unix_ms.to_be_bytes(),
        &(-1_i64).to_be_bytes(),
        // No tagged fields.
        &[0],
    ];
    let expected = Entry {
        key: Bytes::from_static(b"\0\0\0\x08payments"),
        value: Some(value.concat().into()),
    };
    assert_eq!(host.log, [expected]);
}

#[test]
fn a_damaged_record_is_refused_or_served_but_never_panics() {
    let (mut host, old, _) = history();
    let (log, mut rng, mut refused) = (host.log.clone(), Rng::with_seed(1), 0);
    for _ in 0..2000 {
        let mut entry = log[rng.usize(..log.len())].clone();
        let mut value = entry.value.unwrap().to_vec();
        let at = rng.usize(..value.len());
        match rng.bool() {
            true => value[at] = rng.u8(..),
            false => value.truncate(at),
        }
        entry.value = Some(value.into());
        host.log = vec![entry];
        let mut trial = Coordinator::<Ticket>::new(&host.settings, host.epoch, 0);
        if trial.replay(&batch_of(&host.log)).is_err() {
            refused += 1;
            continue;
        }
        host.fail_over();
        for request in [host.end_of(old, ABORT, 5), host.init_of(ID, None, 4)] {
            host.send(request);
        }
        host.pass(TIMEOUT);
        host.describe();
    }
    assert!((1000..2000).contains(&refused), "{refused}");
}
