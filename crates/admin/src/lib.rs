//! What an operator does around the controller: check a take-over, pause, resume, and clean up.
//!
//! Each command reads the cluster, decides by pure functions, and can be repeated safely.

pub mod cleanup;
mod json;
pub mod pause;
pub mod preflight;
