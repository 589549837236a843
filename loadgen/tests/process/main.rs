//! The load generator as a whole process, against real brokers.

mod harness;
mod local;
mod matrix;
mod remote;
mod scenarios;
mod security;
mod transactions;
mod verify;
