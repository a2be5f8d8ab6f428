//! The control loop, free of I/O: events and the time go in, actions come out.
//!
//! Each folder holds one owner of state. An owner calls only those that are listed before it, and tells the others
//! by what it returns. [`Controller`] routes the events, and runs the stages.
//!
//! | Owner | Its state |
//! |---|---|
//! | `view` | The cluster as the API server has shown it, the settings and the time |
//! | `store` | Which NodePoolStates are stored |
//! | `replanner` | Whether a consolidation plan is due |
//! | `pending` | The pods that wait for a provisioning plan |
//! | `turns` | Which replicas are leaving, so that siblings leave in turn |
//! | `protections` | The `do-not-disrupt` annotations to report on |
//! | `market` | The catalog, and what launches and prices have shown |
//! | `books` | Each pool's bill, floor and disruption by day |
//! | `demand` | Each pool's recent demand, and what it has taught |
//! | `fleet` | What Tenon intends for each machine |
//! | `trust` | Beside Karpenter, the pools that are Tenon's, and whether it may launch in them |
//! | `bookings` | The room that plans have set aside |
//! | `steering` | The webhook's reach, scheduling gates and nominations |
//! | `shedding` | The order in which nodes are to empty by themselves |
//! | `collection` | Instances without claims |
//! | `placeholders` | The pods that hold headroom |
//! | `drains` | The plan's steps, and the pods that they move |
//! | `lifecycle` | The writes that bring each node and claim to what `fleet` intends |
//! | `pools` | The writes to NodePools, and static pools' replicas |
//! | `provisioner` | Pending pods on their way to their nodes |
//! | `consolidator` | What the last consolidation plan said of the nodes that stay |

mod action;
mod bookings;
mod books;
mod collection;
mod config;
mod consolidator;
mod controller;
mod demand;
mod drains;
mod event;
mod facts;
mod fleet;
mod ids;
mod lifecycle;
mod market;
mod move_counts;
mod outbox;
mod outcome;
mod peers;
mod pending;
mod placeholders;
mod pools;
mod protections;
mod provisioner;
mod replanner;
mod retry;
mod shedding;
mod state;
mod steering;
mod store;
#[cfg(test)]
mod testing;
mod trust;
mod turns;
mod view;

pub use action::{Action, Aim, ClaimEdit, NodeEdit, Notice, PoolEdit, Target, Ticket};
pub use books::{CostLedger, Day, LEDGER_DAYS};
pub use config::{Config, Gates, RepairRule, Steering};
pub use controller::Controller;
pub use demand::Learned;
pub use event::{Event, Urgency, Warning};
pub use facts::{Conclusion, Decision, Fact};
pub use outcome::{Answer, Instance, Outcome};
pub use state::{NodePoolState, PAUSE};
pub use trust::trial_claim;
