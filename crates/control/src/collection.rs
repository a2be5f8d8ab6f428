//! Finds instances that no claim accounts for, and claims whose instance is gone.

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{Kind, Name, SignedDuration, Timestamp, keys};

use crate::outbox::{Errand, about};
use crate::{Action, Controller, Outcome};

const INTERVAL: SignedDuration = SignedDuration::from_mins(2);
/// How far the provider's listings, and its clock, may be from the truth.
const LAG: SignedDuration = SignedDuration::from_mins(1);

#[derive(Debug, Default)]
pub(crate) struct Collection {
    asked_at: Option<Timestamp>,
    is_listing: bool,
    /// The instances that had no claim at the last listing. Each gets until the next to show one.
    suspects: BTreeSet<Name>,
}

impl Controller {
    pub(crate) fn tend_collection(&mut self) {
        let own = &mut self.collection;
        if !own.is_listing && own.asked_at.is_none_or(|at| self.out.is_due(self.now, at + INTERVAL)) {
            (own.asked_at, own.is_listing) = (Some(self.now), true);
            self.out.send(Errand::ListInstances, Action::ListInstances);
        }
    }

    pub(crate) fn finish_listing(&mut self, outcome: Outcome) {
        self.collection.is_listing = false;
        let suspects = std::mem::take(&mut self.collection.suspects);
        match outcome {
            Outcome::Listed(instances) if !self.is_blind => {
                let instances = instances.into_iter().collect();
                self.give_up_lost_claims(&instances);
                self.collect_orphans(instances, &suspects);
            }
            outcome => {
                if let Some(why) = outcome.fault() {
                    self.out.warn(
                        "CollectionFailed",
                        None,
                        format!("the provider's instances cannot be listed: {why}"),
                    );
                }
            }
        }
    }

    /// A node that is still ready has an instance, whatever the listing says.
    fn give_up_lost_claims(&mut self, instances: &BTreeMap<Name, Timestamp>) {
        let settled = self.collection.asked_at.map(|at| at - LAG);
        let claims = self.cluster.claims().values().filter(|claim| self.serves(&claim.node_class));
        let unlisted = claims.filter(|claim| claim.provider_id.as_ref().is_some_and(|id| !instances.contains_key(id)));
        let lost = unlisted.filter(|claim| {
            claim.is("Registered")
                && claim.since("Launched") <= settled
                && self.cluster.node_of(claim).is_none_or(|node| !node.ready)
        });
        for id in lost.map(|claim| claim.name.clone()).collect::<Vec<_>>() {
            if !self.is_leaving(&id) {
                self.out.warn("ClaimFailed", about(Kind::Claim, &id), "its instance is gone".to_owned());
            }
            self.machines.memo(&id).is_lost = true;
            self.condemn(&id, "garbage_collected");
        }
    }

    fn collect_orphans(&mut self, mut instances: BTreeMap<Name, Timestamp>, suspects: &BTreeSet<Name>) {
        let claims = || self.cluster.claims().values();
        for id in claims().filter_map(|claim| claim.provider_id.as_ref()) {
            instances.remove(id);
        }
        // A launch that has not been recorded yet may own any instance that is younger than its claim.
        let unrecorded = claims().filter(|claim| claim.provider_id.is_none() && self.serves(&claim.node_class));
        let cutoff = unrecorded.filter_map(|claim| claim.created_at).fold(self.now, Timestamp::min) - LAG;
        for (provider_id, launched_at) in instances {
            if suspects.contains(&provider_id) && launched_at < cutoff {
                self.remove_orphan(&provider_id);
            }
            self.collection.suspects.insert(provider_id);
        }
    }

    /// A node that may have pods is drained first. Its instance goes at a later listing.
    fn remove_orphan(&mut self, provider_id: &Name) {
        let node = self.cluster.nodes().values().find(|node| node.provider_id.as_ref() == Some(provider_id)).cloned();
        match node {
            Some(node) if node.taints.iter().all(|taint| *taint.key != *keys::UNREGISTERED) => {
                if self.manages(&node.name) && !self.is_leaving(&node.name) {
                    self.out.warn("Orphaned", about(Kind::Node, &node.name), "it has no NodeClaim".to_owned());
                    self.condemn(&node.name, "garbage_collected");
                }
            }
            node => {
                node.into_iter().for_each(|node| self.condemn(&node.name, "garbage_collected"));
                self.collect(provider_id.clone());
            }
        }
    }

    pub(crate) fn collect(&mut self, provider_id: Name) {
        self.out.send(Errand::Collect(provider_id.clone()), Action::Collect(provider_id));
    }

    /// A failure is made up for at the next listing.
    pub(crate) fn finish_collecting(&mut self, provider_id: &Name, outcome: &Outcome) {
        match outcome.fault() {
            Some(why) => self.out.warn("CollectionFailed", None, format!("{provider_id}: {why}")),
            None => self.out.info("Collected", None, format!("{provider_id} had no NodeClaim, and is terminated")),
        }
    }
}
