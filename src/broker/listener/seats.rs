//! Counts a node's client connections, in all and by address, over all listeners and shards.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard};

#[derive(Clone, Copy)]
pub struct Limits {
    pub in_all: usize,
    pub per_address: usize,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Full {
    #[error("{0} connections are open; raise max.connections and the open-file limit")]
    Node(usize),
    #[error("{0} connections are open from its address; raise max.connections.per.ip")]
    Address(usize),
}

/// Locked only when a connection opens or closes.
#[derive(Clone, Default)]
pub struct Seats(Arc<Mutex<Taken>>);

#[derive(Default)]
struct Taken {
    in_all: usize,
    /// Never zero.
    by_address: HashMap<IpAddr, usize>,
}

/// Counts one connection until it is dropped.
pub struct Seat {
    seats: Seats,
    address: IpAddr,
}

impl Seats {
    pub fn take(&self, address: IpAddr, limits: Limits) -> Result<Seat, Full> {
        let address = address.to_canonical();
        let mut taken = self.taken();
        let from_address = taken.by_address.get(&address).copied().unwrap_or(0);
        if from_address >= limits.per_address {
            return Err(Full::Address(from_address));
        }
        if taken.in_all >= limits.in_all {
            return Err(Full::Node(taken.in_all));
        }
        taken.in_all += 1;
        taken.by_address.insert(address, from_address + 1);
        Ok(Seat {
            seats: self.clone(),
            address,
        })
    }

    fn taken(&self) -> MutexGuard<'_, Taken> {
        self.0.lock().expect("a panic ends the process")
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut taken = self.seats.taken();
        taken.in_all -= 1;
        if let Some(count @ 2..) = taken.by_address.remove(&self.address) {
            taken.by_address.insert(self.address, count - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_gets_its_share_and_the_node_its_total_until_seats_are_given_up() {
        let limits = Limits {
            in_all: 3,
            per_address: 2,
        };
        let seats = Seats::default();
        let take = |address: &str| seats.take(address.parse().unwrap(), limits);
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
}
