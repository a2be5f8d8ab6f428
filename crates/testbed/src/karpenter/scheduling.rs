//! The stand-in's decisions: it provisions, and replaces drifted nodes. Only cores and the pool's label count.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::lifecycle::{set_taint, stamp};
use super::{Request, Snapshot};
use crate::manifests::{self, DISRUPTED, POOL_LABEL, SIZES, TYPE_LABEL, one_of};
use crate::paths::CLAIMS;
use crate::{condition, is_condition_true, is_terminating, items_at, label, name_of, text_at};

/// Karpenter's batch window. Its disruption loop is ten times slower.
const PERIOD: Duration = Duration::from_secs(1);
const STARTING: [&str; 2] = ["node.kubernetes.io/not-ready", "karpenter.sh/unregistered"];

#[derive(Default)]
pub(super) struct Scheduler {
    /// The drifted claims that it is replacing.
    commands: BTreeSet<String>,
    last_round: Option<Instant>,
}

impl Scheduler {
    pub fn requests(&mut self, seen: &Snapshot) -> Vec<Request> {
        // One claim without an instance stops everything.
        let is_synced = seen.claims.iter().all(|claim| claim["status"]["providerID"].is_string());
        if !is_synced || self.last_round.is_some_and(|at| at.elapsed() < PERIOD) {
            return Vec::new();
        }
        self.last_round = Some(Instant::now());
        seen.pools.iter().flat_map(|pool| self.round(seen, pool)).collect()
    }

    fn round(&mut self, seen: &Snapshot, pool: &Value) -> Vec<Request> {
        let claims: Vec<_> =
            seen.claims.iter().filter(|it| pool["metadata"]["name"] == label(it, POOL_LABEL)).collect();
        self.disrupt(seen, pool, &claims);
        let (leaving, staying): (Vec<&Value>, Vec<&Value>) = claims.iter().partition(|claim| self.is_leaving(claim));
        let taint = |claim: &&Value| set_taint(seen.node_of(claim)?, DISRUPTED, self.is_leaving(claim));
        let mut requests: Vec<_> = claims.iter().filter_map(taint).collect();

        let pending = seen.pods.iter().filter(|pod| awaits_node(pod, pool));
        let homeless = leaving.iter().flat_map(|claim| seen.pods_of(claim)).filter(|pod| !is_terminating(pod));
        let mut rooms: Vec<_> = staying.iter().map(|claim| room_on(seen, claim)).collect();
        let mut lack = 0;
        for need in pending.chain(homeless).map(requested) {
            match rooms.iter_mut().find(|room| **room >= need) {
                Some(room) => *room -= need,
                None => lack += need,
            }
        }
        if lack > 0 {
            requests.extend(provision(pool, &claims, lack));
        } else if staying.iter().all(|claim| is_condition_true(claim, "Initialized")) {
            let replaced = leaving.iter().filter(|claim| !is_terminating(claim));
            requests.extend(replaced.map(|claim| ("DELETE", format!("{CLAIMS}/{}", name_of(claim)), Value::Null)));
        }
        requests
    }

    /// Another controller's drains do not count against the budget.
    fn disrupt(&mut self, seen: &Snapshot, pool: &Value, claims: &[&Value]) {
        let budget: usize = text_at(pool, "/spec/disruption/budgets/0/nodes").parse().expect("a number of nodes");
        let is_free = |node: &Value| node["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] != "true";
        let is_due = |claim: &&&Value| {
            is_condition_true(claim, "Drifted") && !self.is_leaving(claim) && seen.node_of(claim).is_some_and(is_free)
        };
        let has_room = claims.iter().filter(|claim| self.is_leaving(claim)).count() < budget;
        let next = claims.iter().find(is_due).filter(|_| has_room);
        self.commands.extend(next.map(|claim| name_of(claim)));
    }

    fn is_leaving(&self, claim: &Value) -> bool {
        is_terminating(claim) || self.commands.contains(&name_of(claim))
    }
}

/// A gated pod has another reason.
fn awaits_node(pod: &Value, pool: &Value) -> bool {
    let wanted = &pod["spec"]["nodeSelector"][POOL_LABEL];
    condition(pod, "PodScheduled").starts_with("False Unschedulable")
        && pod["status"]["nominatedNodeName"].is_null()
        && (wanted.is_null() || *wanted == pool["metadata"]["name"])
}

/// Any taint but that of a start makes a node full, `PreferNoSchedule` too.
fn room_on(seen: &Snapshot, claim: &Value) -> u32 {
    let taints = items_at(seen.node_of(claim).unwrap_or(claim), "/spec/taints");
    if taints.iter().any(|taint| !STARTING.iter().any(|key| taint["key"] == *key)) {
        return 0;
    }
    millicores(&claim["status"]["allocatable"]).saturating_sub(seen.pods_of(claim).into_iter().map(requested).sum())
}

fn provision(pool: &Value, claims: &[&Value], lack: u32) -> Option<Request> {
    let size = SIZES.into_iter().find(|size| size.cores * 1000 >= lack).unwrap_or(manifests::LARGE);
    let (limits, used) = (&pool["spec"]["limits"], claims.iter().map(|it| millicores(&it["status"]["capacity"])));
    if !limits["cpu"].is_null() && used.sum::<u32>() + size.cores * 1000 > millicores(limits) {
        return None;
    }
    let (name, mut spec) = (name_of(pool), pool["spec"]["template"]["spec"].clone());
    spec["requirements"].as_array_mut()?.push(one_of(TYPE_LABEL, size.name));
    let metadata =
        json!({"generateName": format!("{name}-"), "labels": {POOL_LABEL: name}, "annotations": stamp(pool)});
    let claim = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": metadata, "spec": spec});
    Some(("POST", CLAIMS.to_owned(), claim))
}

fn requested(pod: &Value) -> u32 {
    millicores(&pod["spec"]["containers"][0]["resources"]["requests"])
}

fn millicores(resources: &Value) -> u32 {
    let cores = resources["cpu"].as_str().unwrap_or("0");
    cores.strip_suffix('m').map_or_else(|| cores.parse().map(|whole: u32| whole * 1000), str::parse).expect("cores")
}
