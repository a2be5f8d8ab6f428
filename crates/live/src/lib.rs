//! Tenon's side of a Kubernetes API server.
//!
//! [`Reader`] lists a cluster and cannot write. [`run`] drives the control loop: watches and the webhook turn the
//! cluster into events, and the loop's actions become requests. Every decision is the loop's.

mod actions;
mod buffers;
mod client;
mod conditions;
mod connection;
mod crds;
mod decode;
mod driver;
mod election;
pub mod encode;
mod feeds;
mod health;
mod leadership;
mod leases;
mod listing;
mod logs;
mod mirror;
mod overlays;
pub mod paths;
mod policies;
mod provider;
mod recorder;
mod remote;
mod rivals;
mod run;
mod scheduler_config;
mod scrape;
mod session;
mod standby;
mod state;
mod takeover;
mod throttle;
mod view;
mod watch;
mod webhook;

pub use actions::{PLACEHOLDER_CLASS, lift_gate, readopt, try_claim};
pub use client::{ApiError, Client, Patch, unless_absent, unless_present};
pub use connection::Connection;
pub use crds::Definitions;
pub use election::{BESIDE_LEASE, DEFAULT_LEASE};
pub use http::Uri;
pub use leadership::Leadership;
pub use leases::{LeaseHolder, Program, autoscaler_leases};
pub use listing::Reader;
pub use logs::start_logging;
pub use mirror::Mirror;
pub use provider::{Cloud, Context, Events, MetricsSource, Provider, Start};
pub use recorder::EventSubject;
pub use remote::Remote;
pub use rivals::Rivals;
pub use run::{RunOptions, block_on, run};
pub use scheduler_config::default_spreads;
pub use standby::{Ungated, ungate};
pub use takeover::require_definitions;
pub use tenon_control::{Config, Steering};
pub use throttle::Rate;
pub use watch::{Change, Watch};
pub use webhook::{LEADER_LABEL, WEBHOOK_REGISTRATION, probe_webhook};
