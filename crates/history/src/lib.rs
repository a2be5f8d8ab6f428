//! Reads a cluster's past from Prometheus: its nodes, what its workloads wanted, and what their pods used.
//!
//! A [`Prometheus`] is given the means to send a request, and all the rest is pure.

mod bill;
mod coverage;
mod demand;
mod past;
mod prometheus;
mod timeline;
mod usage;

pub use bill::Bill;
pub use past::Past;
pub use prometheus::{Error, Prometheus, Transport};
pub use timeline::Replay;
pub use usage::read_usage;
