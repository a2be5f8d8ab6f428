//! The real control loop and planner against a model of Kubernetes and a cloud, in virtual time.
//!
//! A [`Simulation`] starts from a [`Scenario`], follows its [`Timeline`] and ends in a [`Summary`]. It does no I/O, and
//! the same scenario and [`Options`] give the same result.

mod error;
mod faults;
mod journal;
mod meter;
mod options;
mod scenario;
mod simulation;
mod summary;
mod timeline;
mod world;

pub use error::Error;
pub use faults::{Faults, Interceptor, Mutator};
pub use journal::{Departure, Entry, Record, RemovalCause};
pub use options::{Delays, Options, Throughput};
pub use scenario::Scenario;
pub use simulation::Simulation;
pub use summary::{Point, Summary};
pub use timeline::{Incident, Job, NewPrice, Offerings, Timeline, Victims};
