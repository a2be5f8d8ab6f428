//! What the watches show to have happened to nodes, claims and pods.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_control::{Answer, Event, Outcome};
use tenon_model::{Claim, Cluster, Kind, Name, Node, Object, Phase, Pod, Timestamp, keys};

use crate::{State, label, names, seconds_since};

/// Managed nodes and claims as their watches last showed them. The loop's cluster runs ahead by its own writes.
#[derive(Debug, Default)]
pub(crate) struct Fleet {
    nodes: BTreeMap<Name, Arc<Node>>,
    claims: BTreeMap<Name, Arc<Claim>>,
}

impl State {
    pub(crate) fn observe(&mut self, now: Timestamp, event: &Event, cluster: &Cluster) {
        match event {
            Event::Applied(Object::Pod(pod)) if self.counts() => self.see_pod(now, pod, cluster),
            Event::Applied(Object::Node(node)) => self.see_node(node),
            Event::Applied(Object::Claim(claim)) => self.see_claim(claim),
            Event::Removed(Kind::Node, key) => self.lose_node(now, &key.name),
            Event::Removed(Kind::Claim, key) => self.lose_claim(now, &key.name),
            Event::Removed(Kind::Pool, key) => {
                self.ledger.retain(|_, labels| !labels.contains(&("nodepool", key.name.clone())))
            }
            Event::Catalog(catalog) => self.status.catalog = catalog.clone(),
            Event::Synced => self.status.is_synced = true,
            Event::Paused(is_paused) => self.status.is_paused = *is_paused,
            Event::Rival(has_rival) => self.status.has_rival = *has_rival,
            Event::Stale(true) => self.status.stale_since = self.status.stale_since.or(Some(now)),
            Event::Stale(false) if self.status.stale_since.is_some() => self.catch_up(now, cluster),
            Event::Finished(_, Outcome::Done(Answer::Plan(plan))) => {
                self.status.unschedulable = plan.unschedulable.iter().map(|left| left.pod.clone()).collect();
            }
            _ => {}
        }
    }

    /// What the first listing shows happened earlier, and what a standby sees is the leader's to count.
    fn counts(&self) -> bool {
        self.status.is_synced && self.status.acts()
    }

    fn see_pod(&mut self, now: Timestamp, pod: &Pod, cluster: &Cluster) {
        let old = cluster.pod(&pod.key).filter(|old| old.uid == pod.uid);
        let (Some(old), Some(created_at)) = (old, pod.created_at) else { return };
        let age = seconds_since(created_at, now);
        if old.node.is_none() && pod.node.is_some() {
            self.ledger.time(&names::POD_BOUND, [], age);
        }
        if old.phase == Phase::Pending && pod.phase == Phase::Running {
            self.ledger.sample(&names::POD_STARTUP, &[], now, age);
        }
    }

    fn see_node(&mut self, node: &Arc<Node>) {
        if !node.labels.has(keys::REGISTERED, "true") {
            return;
        }
        let old = self.fleet.nodes.insert(node.name.clone(), node.clone());
        if self.counts() && old.is_none_or(|old| old.uid != node.uid) {
            self.ledger.count(&names::NODES_CREATED, [keys::NODE_POOL, keys::ZONE].map(|key| label(&node.labels, key)));
        }
    }

    fn see_claim(&mut self, claim: &Arc<Claim>) {
        let old = self.fleet.claims.insert(claim.name.clone(), claim.clone());
        if self.counts() && claim.is("Drained") && old.is_some_and(|old| !old.is("Drained")) {
            self.ledger.count(&names::NODES_DRAINED, [label(&claim.labels, keys::NODE_POOL)]);
        }
    }

    fn lose_node(&mut self, now: Timestamp, name: &Name) {
        let Some(node) = self.fleet.nodes.remove(name).filter(|_| self.counts()) else { return };
        let [pool, zone] = [keys::NODE_POOL, keys::ZONE].map(|key| label(&node.labels, key));
        self.ledger.count(&names::NODES_TERMINATED, [pool, zone]);
        if let Some(created_at) = node.created_at {
            self.ledger.time(&names::NODE_LIFETIME, [pool], seconds_since(created_at, now));
        }
        if let Some(deleted_at) = node.deleted_at {
            self.ledger.sample(&names::NODE_TERMINATION, &[pool], now, seconds_since(deleted_at, now));
        }
    }

    fn lose_claim(&mut self, now: Timestamp, name: &Name) {
        let Some(claim) = self.fleet.claims.remove(name).filter(|_| self.counts()) else { return };
        let labels = [keys::NODE_POOL, keys::CAPACITY_TYPE, keys::ZONE].map(|key| label(&claim.labels, key));
        self.ledger.count(&names::CLAIMS_TERMINATED, labels);
        let starts = [claim.deleted_at, claim.since("InstanceTerminating")];
        for (metric, start) in [&names::CLAIM_TERMINATION, &names::INSTANCE_TERMINATION].into_iter().zip(starts) {
            start.into_iter().for_each(|start| self.ledger.time(metric, [labels[0]], seconds_since(start, now)));
        }
    }

    /// No removal is reported for what the loop itself saw go while a watch was broken.
    fn catch_up(&mut self, now: Timestamp, cluster: &Cluster) {
        fn lacking<T>(seen: &BTreeMap<Name, T>, present: &BTreeMap<Name, T>) -> Vec<Name> {
            seen.keys().filter(|name| !present.contains_key(*name)).cloned().collect()
        }
        self.status.stale_since = None;
        lacking(&self.fleet.nodes, cluster.nodes()).iter().for_each(|name| self.lose_node(now, name));
        lacking(&self.fleet.claims, cluster.claims()).iter().for_each(|name| self.lose_claim(now, name));
    }
}
