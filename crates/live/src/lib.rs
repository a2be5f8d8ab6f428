//! Tenon's side of a Kubernetes API server.
//!
//! [`Reader`] lists a cluster and cannot write. [`run`] drives the control loop: watches and the webhook turn the
//! cluster into events, and the loop's actions become requests. Every decision is the loop's.

mod actions;
mod client;
mod crds;
mod decode;
mod driver;
mod encode;
mod health;
mod listing;
mod paths;
mod provider;
mod run;
mod state;
mod watch;
mod webhook;

pub use client::Connection;
pub use crds::Definitions;
pub use listing::Reader;
pub use run::{Cloud, RunOptions, run};
pub use tenon_control::{Config, Steering};
