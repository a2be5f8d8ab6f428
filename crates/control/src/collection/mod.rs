//! Finds instances that no claim accounts for, and claims whose instance is gone.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{Name, SignedDuration, Timestamp, keys};

use crate::fleet::Fleet;
use crate::ids::{MachineId, about_node};
use crate::outbox::{Outbox, Purpose};
use crate::view::View;
use crate::{Action, Outcome};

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

impl Collection {
    pub fn tend(&mut self, out: &mut Outbox, now: Timestamp) {
        if !self.is_listing && self.asked_at.is_none_or(|at| out.poll(now, at + INTERVAL)) {
            (self.asked_at, self.is_listing) = (Some(now), true);
            out.send(Purpose::ListInstances, Action::ListInstances);
        }
    }

    pub fn finish_listing(
        &mut self,
        view: &View,
        out: &mut Outbox,
        fleet: &mut Fleet,
        outcome: Outcome<Vec<(Name, Timestamp)>>,
    ) {
        self.is_listing = false;
        let suspects = std::mem::take(&mut self.suspects);
        if let Some(why) = outcome.fault() {
            out.warn("CollectionFailed", None, format!("the provider's instances cannot be listed: {why}"));
        }
        let (Outcome::Done(instances), false) = (outcome, view.is_stale()) else { return };
        let mut instances: BTreeMap<Name, Timestamp> = instances.into_iter().collect();
        self.give_up_lost_claims(view, out, fleet, &instances);
        for id in fleet.claims(view).filter_map(|claim| claim.provider_id.as_ref()) {
            instances.remove(id);
        }
        // A launch that has not been recorded yet may own any instance that is younger than its claim.
        let unrecorded = fleet.claims(view).filter(|it| it.provider_id.is_none() && view.serves(&it.node_class));
        let cutoff = unrecorded.filter_map(|claim| claim.created_at).fold(view.now(), Timestamp::min) - LAG;
        for (provider_id, launched_at) in instances {
            if suspects.contains(&provider_id) && launched_at < cutoff {
                remove_orphan(view, out, fleet, &provider_id);
            }
            self.suspects.insert(provider_id);
        }
    }

    /// A node that is still ready has an instance, whatever the listing says.
    fn give_up_lost_claims(
        &self,
        view: &View,
        out: &mut Outbox,
        fleet: &mut Fleet,
        listed: &BTreeMap<Name, Timestamp>,
    ) {
        let settled = self.asked_at.map(|at| at - LAG);
        let claims = view.cluster().claims().values().filter(|claim| view.serves(&claim.node_class));
        let unlisted = claims.filter(|claim| claim.provider_id.as_ref().is_some_and(|id| !listed.contains_key(id)));
        let lost = unlisted.filter(|claim| {
            claim.is("Registered")
                && claim.since("Launched") <= settled
                && view.cluster().node_of(claim).is_none_or(|node| !node.ready)
        });
        for id in lost.map(|claim| MachineId::of(claim)) {
            if !fleet.is_leaving(view, &id) {
                out.warn("ClaimFailed", id.subject(), "its instance is gone");
            }
            fleet.delete(view, out, &id, "garbage_collected").is_lost = true;
        }
    }
}

/// A node that may have pods is drained first. Its instance goes at a later listing.
fn remove_orphan(view: &View, out: &mut Outbox, fleet: &mut Fleet, provider_id: &Name) {
    let node = view.cluster().nodes().values().find(|node| node.provider_id.as_ref() == Some(provider_id));
    let Some(node) = node else { return collect(out, provider_id) };
    let id = view.id_of_node(node);
    if node.taints.iter().any(|taint| *taint.key == *keys::UNREGISTERED) {
        fleet.delete(view, out, &id, "garbage_collected");
        collect(out, provider_id);
    } else if view.manages(&id) && !fleet.is_leaving(view, &id) {
        out.warn("Orphaned", about_node(&node.name), "it has no NodeClaim");
        fleet.delete(view, out, &id, "garbage_collected");
    }
}

pub(crate) fn collect(out: &mut Outbox, provider_id: &Name) {
    out.send(Purpose::Collect(provider_id.clone()), Action::Collect(provider_id.clone()));
}

/// A failure is made up for at the next listing.
pub(crate) fn report(out: &mut Outbox, provider_id: &Name, outcome: &Outcome) {
    match outcome.fault() {
        Some(why) => out.warn("CollectionFailed", None, format!("{provider_id}: {why}")),
        None => out.info("Collected", None, format!("{provider_id} had no NodeClaim, and is terminated")),
    }
}
