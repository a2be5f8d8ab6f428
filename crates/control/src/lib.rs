//! The control loop, free of I/O: events and the time go in, actions come out.
//!
//! [`Controller`] owns the cluster and everything that is under way. Its concerns, each in a module:
//!
//! - **Machines** (`machines`, `lifecycle`, `termination`, `claims`) follow what the others want of them, and are the
//!   only writers of nodes and claims.
//! - **Provisioning** (`provisioning`, `batches`) finds room for pending pods.
//! - **Consolidation** (`consolidation`, `steps`, `phases`, `evictions`, `pace`) runs a plan's steps in a window.
//! - **Slots** (`slots`, `room`, `projection`, `revalidation`) are the room that plans have set aside.
//! - **Steering** (`steering`, `gates`) brings pods to their slots.

mod action;
mod batches;
mod claims;
mod config;
mod consolidation;
mod controller;
mod event;
mod evictions;
mod gates;
mod lifecycle;
mod machines;
mod observe;
mod outbox;
mod pace;
mod phases;
mod projection;
mod provisioning;
mod revalidation;
mod room;
mod slots;
mod state;
mod steering;
mod steps;
mod termination;

pub use action::{Action, Aim, ClaimEdit, NodeEdit, Notice, Target, Ticket};
pub use config::{Config, Steering};
pub use controller::Controller;
pub use event::{Event, Instance, Outcome};
pub use state::NodePoolState;
