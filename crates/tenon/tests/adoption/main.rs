//! Installing, taking over, watching and leaving: with real Helm and Prometheus, on a real control plane.

mod beside;
mod chart;
mod cleanup;
mod monitoring;
mod prometheus;
mod rights;
mod takeover;
