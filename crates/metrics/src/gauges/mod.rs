//! What is worked out anew for each scrape.
//!
//! Sums go into the scrape's copy of the ledger. The many series of single objects go straight onto the page.

mod objects;
mod offerings;
mod plan;
mod pools;

use std::fmt;

use tenon_model::{Cluster, Pod, Resources, Timestamp, keys};

use crate::ledger::Ledger;
use crate::page::Page;
use crate::{Status, facts, names, seconds_since};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub(crate) fn add(ledger: &mut Ledger, status: &Status, cluster: &Cluster, now: Timestamp) {
    process(ledger, status, now);
    // Half a listing would look like a cluster that has shrunk.
    if !status.is_synced || !(status.is_leading || status.options.dry_run) {
        return;
    }
    let machines = cluster.machines();
    ledger.add(&names::PAUSED, [], f64::from(status.is_paused));
    ledger.add(&names::RIVAL, [], f64::from(status.has_rival));
    ledger.add(&names::STALE, [], f64::from(status.stale_since.is_some()));
    waits(ledger, status, cluster, now);
    pools::add(ledger, &machines, cluster, &status.catalog, now);
    status.plan.iter().for_each(|(at, plan)| plan::add(ledger, plan, status.catalog.committed, *at));
    status.observed.iter().for_each(|(pool, saving)| ledger.add(&names::OBSERVED_SAVING, [pool], saving.dollars()));
    for (pool, learned) in status.learned.iter().filter(|(pool, _)| cluster.pools.contains_key(*pool)) {
        ledger.add(&names::WINDOW, [pool], learned.window_seconds as f64);
        ledger.add(&names::LIFETIME, [pool], learned.lifetime_seconds as f64);
        for (window, cents) in &learned.windows {
            ledger.add(&names::WINDOW_COST, [pool, &window.to_string()], f64::from(*cents) / 100.0);
        }
    }
    if status.acts() {
        facts::open_counters(ledger, cluster);
    }
}

pub(crate) fn write(page: &mut Page, status: &Status, cluster: &Cluster, now: Timestamp) -> fmt::Result {
    if status.is_synced && status.replaces_karpenter() {
        offerings::write(page, &status.catalog)?;
        objects::write_pools(page, cluster)?;
        if !status.options.hides_cluster_state {
            objects::write_nodes(page, &cluster.machines(), now)?;
            objects::write_claims(page, cluster)?;
            objects::write_pods(page, cluster, now)?;
        }
    }
    Ok(())
}

fn process(ledger: &mut Ledger, status: &Status, now: Timestamp) {
    ledger.count(&names::BUILD, [VERSION, &status.options.provider]);
    ledger.count(&names::KARPENTER_BUILD, [&format!("tenon-{VERSION}")]);
    ledger.add(&names::LEADER, [], f64::from(status.acts()));
    ledger.add(&names::MASTER_STATUS, [], f64::from(status.acts()));
    ledger.add(&names::DRY_RUN, [], f64::from(status.options.dry_run));
    let behind_since = if status.is_synced { status.stale_since } else { Some(status.started_at) };
    ledger.add(&names::SYNCED, [], f64::from(behind_since.is_none()));
    ledger.add(&names::UNSYNCED_TIME, [], behind_since.map_or(0.0, |since| seconds_since(since, now)));
}

fn waits(ledger: &mut Ledger, status: &Status, cluster: &Cluster, now: Timestamp) {
    let is_waiting = |pod: &Pod| pod.is_pending() && pod.unschedulable;
    let waiting = cluster.unbound_pods().filter(|pod| is_waiting(pod)).map(|pod| pod.created_at).collect::<Vec<_>>();
    let hopeless = status.unschedulable.iter().filter(|key| cluster.pod(key).is_some_and(|pod| is_waiting(pod)));
    ledger.add(&names::WAITING_PODS, ["provisioner"], waiting.len() as f64);
    ledger.add(&names::UNSCHEDULABLE, ["provisioner"], hopeless.count() as f64);

    let gated = cluster.unbound_pods().filter(|pod| pod.gates.iter().any(|gate| **gate == *keys::STEERING_GATE));
    for (metric, oldest) in [
        (&names::PENDING_AGE, waiting.into_iter().flatten().min()),
        (&names::GATED_AGE, gated.filter_map(|pod| pod.created_at).min()),
        (&names::DELETING_AGE, cluster.claims().values().filter_map(|claim| claim.deleted_at).min()),
    ] {
        ledger.add(metric, [], oldest.map_or(0.0, |since| seconds_since(since, now)));
    }
}

/// A resource as Karpenter labels and measures it: CPU is in cores.
fn measure(name: &str, amount: i64) -> (String, f64) {
    (name.to_lowercase().replace('-', "_"), amount as f64 / if name == "cpu" { 1e3 } else { 1.0 })
}

fn measures(resources: &Resources) -> impl Iterator<Item = (String, f64)> {
    resources.iter().map(|(name, amount)| measure(name, amount))
}
