//! Bounds the port's connections, in number and in how long each may wait between requests.
//!
//! A waiting connection keeps its place only until a newcomer needs it. So neither silent
//! connections nor a proxy's idle ones can keep a health check out.

use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use crate::broker::{Lobby, Ticket};
use crate::http::lock;

/// For the TLS handshake and the head of the first request together.
const FIRST_REQUEST_TIME: Duration = Duration::from_secs(10);
/// To take a reply and send the head of the next request. Load balancers keep a connection for 60 s.
const KEEP_ALIVE_TIME: Duration = Duration::from_secs(75);

#[derive(Clone, Copy)]
enum State {
    Waiting(Ticket, Instant),
    Serving,
    TurnedOut,
}

#[derive(Clone)]
pub(super) struct Places(Arc<Mutex<Taken>>);

struct Taken {
    count: usize,
    limit: usize,
    lobby: Lobby<watch::Sender<State>>,
}

/// Counts one connection until it is dropped.
pub(super) struct Place {
    places: Places,
    address: IpAddr,
    state: watch::Sender<State>,
}

impl Places {
    pub fn new(limit: usize) -> Self {
        let (count, lobby) = (0, Lobby::default());
        Self(Arc::new(Mutex::new(Taken {
            count,
            limit,
            lobby,
        })))
    }

    /// `None` if every place has a request in progress.
    pub fn take(&self, address: IpAddr) -> Option<Place> {
        let mut taken = self.taken();
        if taken.count >= taken.limit {
            taken.lobby.turn_out()?.send_replace(State::TurnedOut);
        }
        taken.count += 1;
        drop(taken);
        let place = Place {
            places: self.clone(),
            address,
            state: watch::Sender::new(State::Serving),
        };
        place.wait(FIRST_REQUEST_TIME);
        Some(place)
    }

    fn taken(&self) -> MutexGuard<'_, Taken> {
        lock(&self.0)
    }
}

impl Place {
    /// Keeps the place for as long as `answering` takes.
    pub async fn hold<T>(&self, answering: impl Future<Output = T>) -> T {
        self.stop_waiting();
        let answer = answering.await;
        self.wait(KEEP_ALIVE_TIME);
        answer
    }

    /// Returns when the connection has to close.
    pub async fn lost(&self) {
        let mut changes = self.state.subscribe();
        loop {
            let state = *changes.borrow_and_update();
            match state {
                State::Serving => drop(changes.changed().await),
                State::Waiting(_, end) if timeout_at(end, changes.changed()).await.is_ok() => {}
                State::Waiting(..) | State::TurnedOut => return,
            }
        }
    }

    fn wait(&self, time: Duration) {
        if let State::Serving = self.state() {
            let ticket = (self.places.taken().lobby).join(self.address, self.state.clone());
            (self.state).send_replace(State::Waiting(ticket, Instant::now() + time));
        }
    }

    fn stop_waiting(&self) {
        if let State::Waiting(ticket, _) = self.state() {
            self.places.taken().lobby.leave(ticket);
            self.state.send_replace(State::Serving);
        }
    }

    fn state(&self) -> State {
        *self.state.borrow()
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.stop_waiting();
        self.places.taken().count -= 1;
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;
    use std::pin::pin;

    use futures_util::FutureExt;
    use tokio::time::sleep;

    use super::*;

    const HERE: IpAddr = IpAddr::V4(std::net::Ipv4Addr::LOCALHOST);

    #[tokio::test(start_paused = true)]
    async fn a_connection_may_wait_only_so_long_and_a_request_is_not_waiting() {
        let (places, start) = (Places::new(2), Instant::now());
        let [silent, busy] = [(); 2].map(|()| places.take(HERE).unwrap());
        let end_of = async |place: &Place| place.lost().then(async |()| start.elapsed()).await;
        let long = 2 * KEEP_ALIVE_TIME;
        let ends = tokio::join!(end_of(&silent), end_of(&busy), busy.hold(sleep(long)));
        assert_eq!(ends, (FIRST_REQUEST_TIME, long + KEEP_ALIVE_TIME, ()));
    }

    #[tokio::test]
    async fn a_newcomer_takes_the_place_of_a_waiting_connection_and_of_no_other() {
        let places = Places::new(2);
        let [busy, idle] = [(); 2].map(|()| places.take(HERE).unwrap());
        let mut request = pin!(busy.hold(pending::<()>()));
        assert!((&mut request).now_or_never().is_none());

        let newcomer = places.take(HERE).unwrap();
        assert!(idle.lost().now_or_never().is_some() && busy.lost().now_or_never().is_none());
        drop(idle);
        assert!(newcomer.hold(pending::<()>()).now_or_never().is_none());
        assert!(places.take(HERE).is_none());
        drop(newcomer);
        assert!(places.take(HERE).is_some());
    }
}
