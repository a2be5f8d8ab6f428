//! Plans provisioning and consolidation for a whole cluster.
//!
//! [`plan`] is a pure function. It reduces the cluster to classes of pods and hosts for them, prices the pods, which
//! also yields the lower bound, searches for a cheap end state, and replays the way there pod by pod. Its effort is
//! counted in probes, never in time, so the same input gives the same plan on any machine.

mod attempts;
mod blocked;
mod bound;
mod consolidation;
mod crowding;
mod problem;
mod reasons;
mod relief;
mod reservations;
mod search;
mod statics;
mod steps;
mod summary;
mod tally;

use tenon_model::{Catalog, Cluster, Name, Plan, Pod, Request};

use crate::attempts::plan_pods;
use crate::problem::{Problem, Reserved, Terms};

/// Finds room for pending pods and CapacityBuffers, replaces the nodes that must go, and finds the cheapest fleet that
/// is worth its evictions.
pub fn plan(cluster: &Cluster, catalog: &Catalog, request: &Request) -> Plan {
    let cluster = &*request.subject(cluster);
    let replicas = if request.resizes_static_pools { statics::missing(cluster, catalog) } else { Vec::new() };
    let filled = (!replicas.is_empty()).then(|| statics::with_nodes(cluster, catalog, &replicas));
    let subject = filled.as_ref().unwrap_or(cluster);
    let mut plan = reservations::plan(subject, catalog, request);
    if filled.is_some() {
        statics::launch_first(&mut plan, replicas, cluster, catalog);
    }
    relief::relieve(cluster, catalog, request, &mut plan);
    if request.crowding {
        plan.crowding = Some(crowding::crowding(cluster, catalog, request, &plan));
    }
    plan
}

fn with_problem<T>(
    cluster: &Cluster,
    catalog: &Catalog,
    request: &Request,
    reserved: &Reserved,
    terms: &Terms,
    work: impl FnOnce(&Problem) -> T,
) -> T {
    let sets = cluster.daemons();
    let daemons: Vec<Pod> = sets.iter().map(|set| set.pod(&Name::default())).collect();
    work(&Problem::new(cluster, catalog, request, reserved, &sets, &daemons, terms))
}
