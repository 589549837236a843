//! SIGTERM and Ctrl-C: the first asks for a clean stop, and a second ends the process at once.
//! SIGHUP asks a node with TLS to read its certificates again.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::{io, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::flag;
use signal_hook::iterator::Signals;

/// From now on the first signal calls `stop`, on a thread of its own.
pub(super) fn on_stop(stop: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let is_stopping = Arc::new(AtomicBool::new(false));
    let mut signals = Signals::new([SIGTERM, SIGINT])?;
    for signal in [SIGTERM, SIGINT] {
        // Actions run in this order, so the flag is still clear for the first signal.
        flag::register_conditional_shutdown(signal, 128 + signal, Arc::clone(&is_stopping))?;
        flag::register(signal, Arc::clone(&is_stopping))?;
    }
    let thread = thread::Builder::new().name("signals".to_owned());
    thread.spawn(move || {
        signals.forever().next();
        stop();
    })?;
    Ok(())
}

/// From now on each SIGHUP calls `reload`, on a thread of its own, and ends nothing.
pub(super) fn on_hang_up(reload: impl Fn() + Send + 'static) -> io::Result<()> {
    let mut signals = Signals::new([SIGHUP])?;
    let thread = thread::Builder::new().name("hang-ups".to_owned());
    thread.spawn(move || signals.forever().for_each(|_| reload()))?;
    Ok(())
}
