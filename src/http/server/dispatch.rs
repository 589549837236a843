//! Takes a request past the guard to its route, within limits on how many run and for how long.
//!
//! Health checks are answered on the thread that reads the sockets, and all else on another. So no
//! amount of work for the proxy delays them.

use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::Remote;
use super::backlog::Backlog;
use crate::http::guard::{self, Hosts};
use crate::http::{Rejection, health};

/// For a request's body and its answer together. It leaves room for a long poll.
const REQUEST_TIME: Duration = Duration::from_secs(120);
/// Scrapes have turns of their own, so that a busy proxy can still be watched.
const METRICS: &str = "/metrics";

pub(super) struct Dispatcher {
    routes: TowerToHyperService<Router>,
    hosts: Hosts,
    worker: Handle,
    scrapes: Turns,
    others: Turns,
}

struct Turns {
    free: Semaphore,
    count: usize,
    backlog: Backlog,
}

impl Turns {
    fn new(count: usize) -> Self {
        Self {
            free: Semaphore::new(count),
            count,
            backlog: Backlog::new(),
        }
    }
}

impl Dispatcher {
    /// An eighth of the connections stay free for health checks and newcomers.
    pub fn new(routes: Router, hosts: Hosts, worker: Handle, max_connections: usize) -> Self {
        Self {
            routes: TowerToHyperService::new(routes),
            hosts,
            worker,
            scrapes: Turns::new(max_connections / 8),
            others: Turns::new(max_connections / 4 * 3),
        }
    }

    pub async fn answer(&self, request: Request, remote: Remote) -> Response {
        // Probes come under any name, and learn nothing that needs a guard.
        let mut response = match request.uri().path().starts_with(health::PATH) {
            true => self.routes.call(request).await.into_response(),
            false => self.work_on(request, remote).await.into_response(),
        };
        guard::protect(response.headers_mut());
        response
    }

    async fn work_on(&self, mut request: Request, remote: Remote) -> Result<Response, Rejection> {
        guard::check(&request, &self.hosts, remote.is_encrypted)?;
        let unavailable = |message| Rejection::new(StatusCode::SERVICE_UNAVAILABLE, message);
        let turns = match request.uri().path().starts_with(METRICS) {
            true => &self.scrapes,
            false => &self.others,
        };
        let _turn = turns.free.try_acquire().map_err(|_| {
            unavailable(format!(
                "{} requests are in progress; try again",
                turns.count
            ))
        })?;
        request.extensions_mut().insert(remote);
        // Dropped with the connection, it cancels the work of a caller that has left.
        let mut work = JoinSet::new();
        work.spawn_on(self.routes.call(request), &self.worker);
        match timeout(REQUEST_TIME, work.join_next()).await {
            Ok(Some(Ok(response))) => turns.backlog.admit(response.into_response()).await,
            Ok(_) => Err(unavailable("the node is stopping".to_owned())),
            Err(_) => Err(unavailable(format!("no answer within {REQUEST_TIME:?}"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use axum::routing::get;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_route_that_never_answers_gives_its_turn_back() {
        let routes = Router::new().route("/", get(std::future::pending::<()>));
        let dispatcher = Dispatcher::new(routes, Hosts::default(), Handle::current(), 4);
        let remote = Remote::plain(([127, 0, 0, 1], 1).into());
        let response = dispatcher.answer(Request::default(), remote).await;
        assert_eq!(response.status(), StatusCode::SERVICE_UNAVAILABLE);
        assert_eq!(dispatcher.others.free.available_permits(), 3);
    }
}
