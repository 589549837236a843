//! A node's log, as text for people or as one JSON object a line for collectors.

use std::io::{self, IsTerminal, Write};

use clap::ValueEnum;
use serde_json::json;
use tracing::Level;
use tracing::level_filters::LevelFilter;

use super::failure::Failure;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum LogFormat {
    Text,
    Json,
}

impl LogFormat {
    pub(super) fn start(self, level: LevelFilter) {
        let log = tracing_subscriber::fmt()
            .with_max_level(level)
            .with_writer(io::stderr)
            .with_target(false)
            .log_internal_errors(false);
        let has_colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        let started = match self {
            Self::Text => log.with_ansi(has_colour).try_init(),
            Self::Json => log.json().flatten_event(true).try_init(),
        };
        // A program that embeds the broker may have set up its own.
        started.ok();
    }

    /// Prints the banner on standard output, which a container's collector reads too.
    pub(super) fn announce(self, banner: &str) {
        let text = match self {
            Self::Text => banner.to_owned(),
            Self::Json => {
                let timestamp = format!("{:.6}", jiff::Timestamp::now());
                let line = json!({"timestamp": timestamp, "level": "INFO", "message": banner});
                format!("{line}\n")
            }
        };
        // A broker goes on serving even if nobody reads its output.
        io::stdout().write_all(text.as_bytes()).ok();
    }

    /// Why a node ended is the line of a JSON log that matters most, so it is JSON too.
    pub(super) fn conclude(self, failure: Failure) -> Failure {
        if self == Self::Text || !tracing::enabled!(Level::ERROR) {
            return failure;
        }
        tracing::error!("{failure}");
        Failure::Logged(Box::new(failure))
    }
}
