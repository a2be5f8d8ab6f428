//! The control loop, free of I/O: events and the time go in, actions come out.

mod action;
mod config;
mod controller;
mod event;
mod state;

pub use action::{Action, Aim, ClaimEdit, NodeEdit, Notice, Target, Ticket};
pub use config::{Config, Steering};
pub use controller::Controller;
pub use event::{Event, Instance, Outcome};
pub use state::NodePoolState;
