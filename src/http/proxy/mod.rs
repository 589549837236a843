//! The REST proxy: version 2 of Confluent's API, served through the caller's own client.
//!
//! Whatever outlives a request, a producer or a consumer instance, belongs to one [`Owner`] and
//! serves nobody else. So the brokers hold every request to its caller's ACLs and quotas.

mod allowance;
mod body;
mod call;
mod consumers;
mod fault;
mod format;
mod leases;
mod produce;
mod producers;
mod topics;

use std::sync::Arc;

use axum::http::StatusCode;
use axum::routing::{delete, get, post};
use axum::{Extension, Router};

use self::allowance::Allowance;
use self::call::Owner;
use self::fault::Fault;
use super::{Node, WRONG_METHOD};

/// For the bodies of requests and replies that are on their way.
const MAX_BUFFERED_BYTES: usize = 128 << 20;
const MAX_BUFFERED_BYTES_EACH: usize = 64 << 20;

/// What the proxy keeps between requests.
struct Proxy {
    memory: Arc<Allowance>,
    producers: producers::Producers,
    instances: consumers::Instances,
}

pub(super) fn routes() -> Router<Node> {
    let instance = |rest| format!("/consumers/{{group}}/instances/{{name}}{rest}");
    let topic = |rest| format!("/topics/{{topic}}{rest}");
    let routes = [
        ("/brokers".into(), get(topics::brokers)),
        ("/topics".into(), get(topics::list)),
        (topic(""), get(topics::describe).post(produce::to_topic)),
        (topic("/partitions"), get(topics::partitions)),
        (
            topic("/partitions/{partition}"),
            get(topics::partition).post(produce::to_partition),
        ),
        (
            topic("/partitions/{partition}/offsets"),
            get(topics::offsets),
        ),
        ("/consumers/{group}".into(), post(consumers::create)),
        (instance(""), delete(consumers::delete)),
        (
            instance("/subscription"),
            get(consumers::subscription)
                .post(consumers::subscribe)
                .delete(consumers::unsubscribe),
        ),
        (
            instance("/assignments"),
            get(consumers::assignment).post(consumers::assign),
        ),
        (
            instance("/offsets"),
            get(consumers::committed).post(consumers::commit),
        ),
        (instance("/positions"), post(consumers::seek)),
        (
            instance("/positions/beginning"),
            post(consumers::seek_to_beginning),
        ),
        (instance("/positions/end"), post(consumers::seek_to_end)),
        // HEAD would consume records and show none.
        (
            instance("/records"),
            get(consumers::read).head(wrong_method),
        ),
    ];
    let mut router = Router::new();
    for (path, methods) in routes {
        let methods = methods.fallback(wrong_method);
        // Confluent's takes a path with or without its last slash, and its clients send both.
        router = (router.route(&path, methods.clone())).route(&format!("{path}/"), methods);
    }
    let memory = Allowance::new(
        "bytes of requests and replies",
        MAX_BUFFERED_BYTES,
        MAX_BUFFERED_BYTES_EACH,
    );
    router.route_layer(Extension(Arc::new(Proxy {
        memory,
        producers: producers::Producers::new(),
        instances: consumers::Instances::new(),
    })))
}

async fn wrong_method() -> Fault {
    Fault::plain(StatusCode::METHOD_NOT_ALLOWED, WRONG_METHOD)
}
