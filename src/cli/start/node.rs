//! A node's life: it starts, waits for its cluster, serves, and stops on a signal or its removal.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use futures_lite::future::block_on;
use tracing::info;

use super::Flags;
use super::preparation::{Prepared, examine, prepare};
use crate::broker;
use crate::cli::failure::Failure;
use crate::cli::{dev_cluster, removal, service, signals};

/// A node whose peers are up has joined them by then.
const FIRST_WAIT_NOTICE: Duration = Duration::from_secs(2);
const WAIT_NOTICE_INTERVAL: Duration = Duration::from_secs(30);
const LAST_CHANCE_TO_START: Duration = Duration::from_secs(1);

enum Event {
    Started(Result<broker::Running, broker::StartError>),
    Stop,
}

pub(super) fn run(flags: Flags) -> Result<(), Failure> {
    dev_cluster::die_with_parent();
    let examined = examine(&flags)?;
    let (log, wait_notice) = (flags.log_format, examined.wait_notice());
    let Prepared {
        options,
        http_port,
        mut banner,
        security,
    } = prepare(flags, examined)?;
    (security.keep_certificates_fresh()).map_err(Failure::system("start a thread"))?;
    let (sender, events) = mpsc::channel();
    let stop = sender.clone();
    signals::on_stop(move || drop(stop.send(Event::Stop)))
        .map_err(Failure::system("catch signals"))?;
    let (node, _http) = http_port.serve()?;

    service::starting(wait_notice.as_deref());
    let home = options.drives.home().root().to_owned();
    let broker = match options.peers {
        // It waits for nobody, so a signal can wait for it.
        None => broker::start(options)?,
        Some(_) => {
            let started = sender.clone();
            spawn(move || drop(started.send(Event::Started(broker::start(options)))))?;
            let Some(started) = wait_to_join(&events, wait_notice.as_deref(), &sender) else {
                info!("stopped before it had joined the cluster");
                return Ok(());
            };
            if started.as_ref().is_err_and(removal::is_refusal) {
                removal::mark(&home);
            }
            started?
        }
    };
    let controller = broker.controller().clone();
    banner.node_count = block_on(controller.status()).node_count();
    if banner.peer_address.is_some() {
        spawn(move || {
            if block_on(controller.removal()) {
                removal::mark(&home);
                sender.send(Event::Stop).ok();
            }
        })?;
    }
    node.serve(broker.handle());
    service::ready();
    log.announce(&banner.to_string());

    events.recv().ok();
    node.stop();
    service::stopping();
    info!("stopping; a second signal exits at once");
    broker.stop()?;
    info!("stopped cleanly");
    Ok(())
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<(), Failure> {
    let spawned = thread::Builder::new().spawn(work);
    spawned.map(drop).map_err(Failure::system("start a thread"))
}

/// `None` if a signal comes, and the start does not end soon enough to be followed by a clean stop.
fn wait_to_join(
    events: &Receiver<Event>,
    notice: Option<&str>,
    again: &Sender<Event>,
) -> Option<Result<broker::Running, broker::StartError>> {
    let mut patience = FIRST_WAIT_NOTICE;
    loop {
        match events.recv_timeout(patience) {
            Ok(Event::Started(started)) => return Some(started),
            Ok(Event::Stop) => break,
            Err(_) => notice.into_iter().for_each(|notice| info!("{notice}")),
        }
        patience = WAIT_NOTICE_INTERVAL;
    }
    let Ok(Event::Started(started)) = events.recv_timeout(LAST_CHANCE_TO_START) else {
        return None;
    };
    again.send(Event::Stop).ok();
    Some(started)
}
