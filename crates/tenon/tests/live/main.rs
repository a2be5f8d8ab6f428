//! The `tenon` binary against a real control plane.
//!
//! Tenon has the rights that the Helm chart gives it, and no others, within the chart's admission policies.
//!
//! `TENON_TEST_CRDS` may name a folder of definitions, such as Karpenter's own, that replace those of `tenon crds`.
//! `TENON_TEST_KARPENTER` may name a real Karpenter for KWOK, which then runs in place of the testbed's stand-in.

mod beside;
mod commands;
mod consolidation;
mod conversion;
mod definitions;
mod devices;
mod headroom;
mod leadership;
mod lifetimes;
mod policies;
mod pricing;
mod provisioning;
mod races;
mod reading;
mod setbacks;
mod shedding;
mod start_before_stop;
mod takeover;
mod termination;
mod watching;
mod workloads;
