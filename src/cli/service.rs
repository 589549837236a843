//! Tells systemd how the node is, for a unit of `Type=notify`. Without one it does nothing.

use std::process::Command;

use sd_notify::NotifyState::{self, Ready, Status, Stopping};
use tracing::warn;

/// What `systemctl status` shows until the node is ready.
pub(super) fn starting(wait_notice: Option<&str>) {
    let status = wait_notice.unwrap_or("recovering its logs and finding its cluster");
    notify(&[Status(&status.replace('\n', " "))]);
}

pub(super) fn ready() {
    notify(&[Ready, Status("serving")]);
}

pub(super) fn stopping() {
    notify(&[Stopping, Status("handing over and syncing")]);
}

/// Keeps a child from reporting in this process's name.
pub(super) fn withhold_socket(child: &mut Command) {
    child.env_remove("NOTIFY_SOCKET");
}

/// The node serves whether or not systemd hears of it.
fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        warn!("cannot reach the service manager at NOTIFY_SOCKET: {error}");
    }
}
