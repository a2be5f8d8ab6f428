//! The control loop, free of I/O: events and the time go in, actions come out.
//!
//! [`Controller`] owns the cluster and everything that is under way. Its concerns, each in a module:
//!
//! - **Machines** (`machines`, `lifecycle`, `readiness`, `status`, `termination`, `claims`, `census`) follow what the others want of
//!   them, and are the only writers of nodes and claims.
//! - **Ends** that no plan chooses (`drift`, `health`, `collection`), and **pools** (`pools`, `statics`, `failures`).
//! - **Provisioning** (`provisioning`, `batches`) finds room for pending pods.
//! - **Consolidation** (`consolidation`, `steps`, `phases`, `evictions`, `surges`, `pace`) runs a plan's steps.
//!   `siblings` and `groups` say which pods take turns and which move together, there and in the `evacuation` of a
//!   deleted node. `returns` watches that they come back, and `pins` keeps new pods off nodes that are to go.
//!   `record` and `reports` tell of it, and `suspension` stops it.
//! - **Calm** (`stabilization`, `ghosts`, `swing`, `regret`, `moves`, `market`, `prices`, `allocatable`) tells a
//!   plan what the past has shown.
//! - **Headroom** (`placeholders`) is held on every node.
//! - **Slots** (`slots`, `room`, `projection`, `revalidation`) are the room that plans have set aside.
//! - **Steering** (`steering`, `gates`, `nominations`, `trials`, `sizes`, `wishes`) brings pods to their slots.

mod action;
mod allocatable;
mod batches;
mod census;
mod claims;
mod collection;
mod config;
mod consolidation;
mod controller;
mod drift;
mod evacuation;
mod event;
mod evictions;
mod facts;
mod failures;
mod gates;
mod ghosts;
mod groups;
mod health;
mod lifecycle;
mod machines;
mod market;
mod moves;
mod nominations;
mod observe;
mod outbox;
mod pace;
mod phases;
mod pins;
mod placeholders;
mod pools;
mod prices;
mod projection;
mod protections;
mod provisioning;
mod readiness;
mod record;
mod regret;
mod reports;
mod resumption;
mod returns;
mod revalidation;
mod room;
mod siblings;
mod sizes;
mod slots;
mod stabilization;
mod state;
mod statics;
mod status;
mod steering;
mod steps;
mod surges;
mod suspension;
mod swing;
mod termination;
mod trials;
mod wishes;

pub use action::{Action, Aim, ClaimEdit, NodeEdit, Notice, PoolEdit, Target, Ticket};
pub use config::{Config, Gates, RepairRule, Steering};
pub use controller::Controller;
pub use event::{Event, Instance, Outcome, Urgency, Warning};
pub use facts::{Conclusion, Decision, Fact};
pub use state::{NodePoolState, PAUSE};
