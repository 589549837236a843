//! `doctor`, `tune`, `--cpus` and what systemd is told. Only a made-up host is ever tuned.

mod cpus;
mod doctor;
mod fake;
mod service;
mod tune;
