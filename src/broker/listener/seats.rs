//! Counts a node's client connections, in all and by address, over all listeners and shards.
//!
//! One that has yet to authenticate keeps its seat only until a newcomer needs it.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard};

use futures_lite::future::or;

use super::lobby::{Lobby, Ticket};
use crate::runtime::{self, ReplyReceiver, ReplySender};

#[derive(Clone, Copy)]
pub struct Limits {
    pub in_all: usize,
    pub per_address: usize,
    /// Of those that have yet to authenticate.
    pub strangers: usize,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Full {
    #[error("{0} connections are open; raise max.connections and the open-file limit")]
    Node(usize),
    #[error("{0} connections are open from its address; raise max.connections.per.ip")]
    Address(usize),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("it had not authenticated, and a newer connection needed its place")]
pub struct Displaced;

/// Locked only when a connection opens, authenticates or closes.
#[derive(Clone, Default)]
pub struct Seats(Arc<Mutex<Taken>>);

#[derive(Default)]
struct Taken {
    in_all: usize,
    /// Never zero.
    by_address: HashMap<IpAddr, usize>,
    lobby: Lobby<Stranger>,
    extra_files: usize,
}

/// Dropping it turns its connection out.
struct Stranger {
    _welcome: ReplySender<()>,
    gone: ReplyReceiver<()>,
}

/// The connection's end of a [`Stranger`].
struct Probation {
    ticket: Ticket,
    turned_out: ReplyReceiver<()>,
    _present: ReplySender<()>,
}

/// Counts one connection until it is dropped.
pub struct Seat {
    seats: Seats,
    address: IpAddr,
    probation: Option<Probation>,
    extra_files: usize,
}

impl Seats {
    /// If a stranger has to make way, also gives what resolves once that one has gone.
    pub fn take(
        &self,
        address: IpAddr,
        is_stranger: bool,
        limits: Limits,
    ) -> Result<(Seat, Option<ReplyReceiver<()>>), Full> {
        let address = address.to_canonical();
        let mut taken = self.taken();
        let from_address = taken.by_address.get(&address).copied().unwrap_or(0);
        if from_address >= limits.per_address {
            return Err(Full::Address(from_address));
        }
        let displaced = if taken.in_all >= limits.in_all {
            Some(taken.lobby.turn_out().ok_or(Full::Node(taken.in_all))?)
        } else if is_stranger && taken.lobby.waiting() >= limits.strangers {
            taken.lobby.turn_out()
        } else {
            None
        };
        taken.in_all += 1;
        taken.by_address.insert(address, from_address + 1);
        let probation = is_stranger.then(|| {
            let ((_welcome, turned_out), (_present, gone)) = (runtime::reply(), runtime::reply());
            Probation {
                ticket: taken.lobby.join(address, Stranger { _welcome, gone }),
                turned_out,
                _present,
            }
        });
        // Waking another shard may take a system call.
        drop(taken);
        let seat = Seat {
            seats: self.clone(),
            address,
            probation,
            extra_files: 0,
        };
        Ok((seat, displaced.map(|stranger| stranger.gone)))
    }

    /// How many files the connections hold besides one each.
    pub fn extra_files(&self) -> usize {
        self.taken().extra_files
    }

    fn taken(&self) -> MutexGuard<'_, Taken> {
        self.0.lock().expect("a panic ends the process")
    }
}

impl Seat {
    pub fn hold_extra_files(&mut self, count: usize) {
        self.seats.taken().extra_files += count;
        self.extra_files += count;
    }

    /// Runs `entering`, unless a newcomer takes the seat first. After that none can.
    pub async fn earn<T>(&mut self, entering: impl Future<Output = T>) -> Result<T, Displaced> {
        let Some(probation) = &mut self.probation else {
            return Ok(entering.await);
        };
        let displaced = async {
            (&mut probation.turned_out).await;
            Err(Displaced)
        };
        let entered = or(displaced, async { Ok(entering.await) }).await?;
        let stranger = self.seats.taken().lobby.leave(probation.ticket);
        stranger.ok_or(Displaced)?;
        self.probation = None;
        Ok(entered)
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut taken = self.seats.taken();
        taken.in_all -= 1;
        taken.extra_files -= self.extra_files;
        if let Some(count @ 2..) = taken.by_address.remove(&self.address) {
            taken.by_address.insert(self.address, count - 1);
        }
        if let Some(probation) = &self.probation {
            taken.lobby.leave(probation.ticket);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use futures_util::FutureExt;

    use super::*;

    const LIMITS: Limits = Limits {
        in_all: 3,
        per_address: 2,
        strangers: 2,
    };

    #[test]
    fn an_address_gets_its_share_and_the_node_its_total_until_seats_are_given_up() {
        let seats = Seats::default();
        let take = |address: &str| seats.take(address.parse().unwrap(), false, LIMITS);
        let first = take("192.0.2.1").unwrap();
        let second = take("::ffff:192.0.2.1").unwrap();
        assert_eq!(take("192.0.2.1").err(), Some(Full::Address(2)));
        let third = take("192.0.2.2").unwrap();
        assert_eq!(take("192.0.2.3").err(), Some(Full::Node(3)));

        drop(first);
        assert!(take("192.0.2.1").is_ok());
        drop((second, third));
        assert!(seats.taken().by_address.is_empty());
    }

    #[test]
    fn a_stranger_makes_way_in_a_full_lobby_or_node_and_one_that_got_in_does_not() {
        let seats = Seats::default();
        let arrive = |host| seats.take([192, 0, 2, host].into(), true, LIMITS);
        let enter = |seat: &mut Seat| seat.earn(ready(())).now_or_never().unwrap();
        let [mut first, mut second] = [1, 2].map(|host| arrive(host).unwrap().0);

        let (mut third, gone) = arrive(3).unwrap();
        let mut gone = gone.expect("the lobby is full");
        assert_eq!(enter(&mut first), Err(Displaced));
        assert!((&mut gone).now_or_never().is_none());
        drop(first);
        assert!(gone.now_or_never().is_some());

        assert_eq!([enter(&mut second), enter(&mut third)], [Ok(()), Ok(())]);
        let [mut fourth, mut fifth] = [4, 5].map(|host| arrive(host).unwrap().0);
        assert_eq!(enter(&mut fourth), Err(Displaced));
        drop(fourth);
        assert_eq!(enter(&mut fifth), Ok(()));
        assert_eq!(arrive(6).err(), Some(Full::Node(3)));
    }
}
