//! The loop in virtual time, against a small fake cluster with the real planner.

mod consolidation;
mod faults;
mod provisioning;
mod steering;
mod termination;
mod world;
