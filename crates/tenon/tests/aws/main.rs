//! `tenon run --provider aws` on a real control plane, against moto and against the fake account.

#![cfg(feature = "aws")]

mod classes;
mod first_day;
mod lifecycle;
mod moto;
mod takeover;
