//! The connections that have yet to authenticate, in the order in which they make way.
//!
//! Refusing the newest would let silent connections keep out every client, which needs only a
//! moment here. So the oldest goes, from the address with the most: a flood displaces itself.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;

#[derive(Clone, Copy)]
pub struct Ticket {
    address: IpAddr,
    arrival: u64,
}

/// An address, by how many of its connections wait and when the oldest came.
type Rank = (usize, Reverse<u64>, IpAddr);

pub struct Lobby<T> {
    /// Each by arrival, and never empty.
    by_address: HashMap<IpAddr, BTreeMap<u64, T>>,
    ranks: BTreeSet<Rank>,
    waiting: usize,
    arrivals: u64,
}

impl<T> Default for Lobby<T> {
    fn default() -> Self {
        Self {
            by_address: HashMap::new(),
            ranks: BTreeSet::new(),
            waiting: 0,
            arrivals: 0,
        }
    }
}

impl<T> Lobby<T> {
    pub fn waiting(&self) -> usize {
        self.waiting
    }

    pub fn join(&mut self, address: IpAddr, stranger: T) -> Ticket {
        self.arrivals += 1;
        self.waiting += 1;
        let arrival = self.arrivals;
        self.change(address, |crowd| crowd.insert(arrival, stranger));
        Ticket { address, arrival }
    }

    /// `None` if it has been turned out.
    pub fn leave(&mut self, ticket: Ticket) -> Option<T> {
        let stranger = self.change(ticket.address, |crowd| crowd.remove(&ticket.arrival))?;
        self.waiting -= 1;
        Some(stranger)
    }

    pub fn turn_out(&mut self) -> Option<T> {
        let &(_, Reverse(arrival), address) = self.ranks.last()?;
        self.leave(Ticket { address, arrival })
    }

    fn change(
        &mut self,
        address: IpAddr,
        change: impl FnOnce(&mut BTreeMap<u64, T>) -> Option<T>,
    ) -> Option<T> {
        let rank =
            |crowd: &BTreeMap<u64, T>| Some((crowd.len(), Reverse(*crowd.keys().next()?), address));
        let mut crowd = self.by_address.remove(&address).unwrap_or_default();
        if let Some(before) = rank(&crowd) {
            self.ranks.remove(&before);
        }
        let displaced = change(&mut crowd);
        if let Some(after) = rank(&crowd) {
            self.ranks.insert(after);
            self.by_address.insert(address, crowd);
        }
        displaced
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_of_the_largest_crowd_goes_first() {
        let mut lobby = Lobby::default();
        let arrivals = [(1, "a1"), (2, "b1"), (2, "b2"), (2, "b3"), (3, "c1")];
        let tickets = arrivals.map(|(host, name)| lobby.join([192, 0, 2, host].into(), name));
        assert_eq!(lobby.leave(tickets[4]), Some("c1"));
        assert_eq!(lobby.waiting(), 4);

        let order: Vec<_> = std::iter::from_fn(|| lobby.turn_out()).collect();
        assert_eq!(order, ["b1", "b2", "a1", "b3"]);
        assert_eq!(lobby.leave(tickets[0]), None);
        assert_eq!((lobby.waiting(), lobby.by_address.len()), (0, 0));
    }
}
