//! The load generator as a whole process, against real brokers.

mod harness;
mod local;
mod remote;
mod verify;
