//! Installing, taking over, watching and leaving: with real Helm and Prometheus, on a real control plane.

mod chart;
mod cleanup;
mod helm;
mod monitoring;
#[allow(dead_code, reason = "the live tests use the rest")]
#[path = "../live/objects.rs"]
mod objects;
mod prometheus;
mod rights;
mod site;
mod takeover;
