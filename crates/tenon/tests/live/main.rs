//! The `tenon` binary against a real control plane.
//!
//! `TENON_TEST_CRDS` may name a folder of definitions, such as Karpenter's own, that replace those of `tenon crds`.

mod consolidation;
mod definitions;
mod objects;
mod provisioning;
mod reading;
mod setbacks;
mod termination;
mod world;
