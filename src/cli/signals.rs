//! SIGTERM and Ctrl-C: the first asks for a clean stop, and a second ends the process at once.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use signal_hook::iterator::Signals;

pub(super) struct StopSignals(Signals);

impl StopSignals {
    /// From now on a first signal is kept for `wait`.
    pub(super) fn catch() -> io::Result<Self> {
        let is_stopping = Arc::new(AtomicBool::new(false));
        let signals = Signals::new([SIGTERM, SIGINT])?;
        for signal in [SIGTERM, SIGINT] {
            // Actions run in this order, so the flag is still clear for the first signal.
            flag::register_conditional_shutdown(signal, 128 + signal, Arc::clone(&is_stopping))?;
            flag::register(signal, Arc::clone(&is_stopping))?;
        }
        Ok(Self(signals))
    }

    pub(super) fn wait(&mut self) {
        self.0.forever().next();
    }
}
