//! Loads renewed certificates while the node runs: when their files change, or at once on SIGHUP.
//!
//! It reads the files again and again. Watching them would miss a swapped symbolic link, which is
//! how Kubernetes and certbot renew.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};
use std::{io, thread};

use tracing::{info, warn};

use super::Security;
use crate::cli::signals;
use crate::peer::PeerTls;
use crate::security::tls::{ServerTls, TlsError};

const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// A fault that lasts is logged again after this many polls, which take an hour.
const POLLS_BETWEEN_REMINDERS: u64 = 1800;
const TIME_BETWEEN_EXPIRY_NOTICES: Duration = Duration::from_secs(24 * 60 * 60);

impl Security {
    /// Does nothing for a node without TLS, which SIGHUP ends as it does any process.
    pub(in crate::cli) fn keep_certificates_fresh(&self) -> io::Result<()> {
        let Some(tls) = self.tls.clone() else {
            return Ok(());
        };
        let peer_tls = self.peer_tls.clone();
        let (hang_up, hang_ups) = mpsc::sync_channel(1);
        signals::on_hang_up(move || hang_up.try_send(()).unwrap_or_default())?;
        let thread = thread::Builder::new().name("certificates".to_owned());
        thread.spawn(move || {
            let mut fault = Fault::default();
            let mut next_notice = Instant::now();
            loop {
                if Instant::now() >= next_notice
                    && let Some(notice) = tls.expiry_notice(SystemTime::now())
                {
                    warn!("{notice}");
                    next_notice = Instant::now() + TIME_BETWEEN_EXPIRY_NOTICES;
                }
                let was_asked = match hang_ups.recv_timeout(POLL_INTERVAL) {
                    Ok(()) => true,
                    Err(RecvTimeoutError::Timeout) => false,
                    Err(RecvTimeoutError::Disconnected) => return,
                };
                let outcome = reload(&tls, peer_tls.as_ref());
                if matches!(outcome, Ok(true)) {
                    next_notice = Instant::now();
                }
                report(outcome, was_asked, &mut fault);
            }
        })?;
        Ok(())
    }
}

/// A fault in one authority's file does not hold up the other's ports.
fn reload(tls: &ServerTls, peer_tls: Option<&PeerTls>) -> Result<bool, TlsError> {
    let (clients, peers) = (tls.reload(), peer_tls.map_or(Ok(false), PeerTls::reload));
    Ok(clients? | peers?)
}

fn report(outcome: Result<bool, TlsError>, was_asked: bool, fault: &mut Fault) {
    match outcome {
        Ok(has_changed) => {
            *fault = Fault::default();
            if has_changed {
                info!("reloaded the TLS files; new connections use them");
            } else if was_asked {
                info!("the TLS files have not changed");
            }
        }
        Err(error) => {
            let message = error.to_string().replace("\n  ", "; ");
            if fault.is_worth_logging(&message) || was_asked {
                warn!("{message}. The node goes on with the TLS files that it last loaded");
            }
        }
    }
}

/// What has been wrong with the files, and for how many polls in a row.
#[derive(Default)]
struct Fault {
    message: String,
    polls: u64,
}

impl Fault {
    /// Not at first sight: a renewal writes the certificate and the key one after the other.
    fn is_worth_logging(&mut self, message: &str) -> bool {
        if self.message != message {
            (self.message, self.polls) = (message.to_owned(), 0);
        }
        self.polls += 1;
        self.polls % POLLS_BETWEEN_REMINDERS == 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_is_logged_when_it_is_seen_again_and_then_seldom() {
        let mut fault = Fault::default();
        assert!(!fault.is_worth_logging("half written"));
        let logged =
            (1..=2 * POLLS_BETWEEN_REMINDERS).filter(|_| fault.is_worth_logging("expired"));
        assert_eq!(logged.collect::<Vec<_>>(), [2, POLLS_BETWEEN_REMINDERS + 2]);
    }
}
