//! Tenon's side of a Kubernetes API server.

mod client;
mod listing;

pub use client::Connection;
pub use listing::Reader;
