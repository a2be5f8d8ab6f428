//! Tenon in virtual time: the simulator itself, the loop's cases, and its promises on random workloads.

mod control;
mod engine;
mod promises;
mod referee;
mod world;
