//! Keeps a pod on each node that holds its headroom where kube-scheduler sees it.
//!
//! A placeholder never asks for more than its node has free, and grows as room comes. So a node that is already fuller
//! takes no further pod, and loses none.

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{Key, Kind, Name, Node, Pod, Resources, SignedDuration, Timestamp, keys};

use crate::machines::node_target;
use crate::outbox::{Errand, about, back_off};
use crate::{Action, Controller, Outcome, Target};

const MOST_IN_FLIGHT: usize = 16;
/// How long the watch may take to show a write.
const WATCH_LAG: SignedDuration = SignedDuration::from_secs(5);
const LONGEST_RETRY: SignedDuration = SignedDuration::from_mins(5);
/// A placeholder is replaced for a larger one that is whole, or gains one part in so many of the headroom.
const LEAST_GROWTH: i64 = 5;
const LONGEST_NAME: usize = 200;

#[derive(Debug, Default)]
pub(crate) struct Placeholders {
    /// Whether some pool has headroom.
    is_wanted: bool,
    /// The nodes to look at.
    dirty: BTreeSet<Name>,
    writing: BTreeSet<Name>,
    /// The nodes not to look at before then, unless their placeholder changes.
    resting: BTreeMap<Name, Timestamp>,
    failures: u32,
    not_before: Timestamp,
}

impl Placeholders {
    pub fn touch(&mut self, node: &Name) {
        if self.is_wanted {
            self.dirty.insert(node.clone());
        }
    }

    pub fn observe(&mut self, placeholder: &Pod) {
        if let Some(node) = placeholder.owner.as_ref().map(|owner| &owner.name) {
            self.resting.remove(node);
            self.dirty.insert(node.clone());
        }
    }
}

impl Controller {
    /// Looks at every node again, since policies have changed.
    pub(crate) fn review_placeholders(&mut self) {
        let has_headroom = |pool: &Name| !self.settings(pool).headroom.0.is_empty();
        let is_wanted = self.cluster.pools.keys().any(has_headroom);
        if std::mem::replace(&mut self.placeholders.is_wanted, is_wanted) || is_wanted {
            self.placeholders.dirty.extend(self.cluster.nodes().keys().cloned());
        }
    }

    pub(crate) fn tend_placeholders(&mut self) {
        let (now, own) = (self.now, &mut self.placeholders);
        own.dirty.extend(own.resting.extract_if(.., |_, until| self.out.is_due(now, *until)).map(|(node, _)| node));
        if own.dirty.is_empty() || !self.out.is_due(now, own.not_before) {
            return;
        }
        while self.placeholders.writing.len() < MOST_IN_FLIGHT
            && let Some(node) = self.placeholders.dirty.pop_first()
        {
            let is_free = !self.placeholders.writing.contains(&node) && !self.placeholders.resting.contains_key(&node);
            if let Some(action) = is_free.then(|| self.next_placeholder_write(&node)).flatten() {
                self.placeholders.writing.insert(node.clone());
                self.out.send(Errand::Placeholder(node, matches!(action, Action::CreatePlaceholder { .. })), action);
            }
        }
    }

    pub(crate) fn finish_placeholder_write(&mut self, node: Name, was_creation: bool, outcome: &Outcome) {
        let has_placeholder = self.cluster.pod(&self.placeholder_key(&node)).is_some();
        let own = &mut self.placeholders;
        own.writing.remove(&node);
        if let Some(why) = outcome.fault() {
            own.failures += 1;
            own.not_before = self.now + back_off(WATCH_LAG, own.failures, LONGEST_RETRY);
            let message = format!("its headroom is planned for, but no placeholder holds it: {why}");
            self.out.warn("PlaceholderFailed", about(Kind::Node, &node), message);
        } else {
            own.failures = 0;
        }
        if has_placeholder == was_creation {
            own.dirty.insert(node);
        } else {
            own.resting.insert(node, self.now + WATCH_LAG);
        }
    }

    fn next_placeholder_write(&mut self, name: &Name) -> Option<Action> {
        let (key, node, id) = (self.placeholder_key(name), self.cluster.nodes().get(name).cloned(), self.id_of(name));
        let held = self.cluster.pod(&key).filter(|pod| pod.is_placeholder()).cloned();
        let delete = |pod: &Pod| Some(Action::DeletePlaceholder(Target::new(key.clone(), &pod.uid)));
        let Some(node) = node else { return delete(&*held?) };
        if self.is_leaving(&id) || self.steps.drains(&id) || held.as_ref().is_some_and(|pod| pod.deleted_at.is_some()) {
            return None;
        }
        let pool = node.labels.get(keys::NODE_POOL).filter(|pool| self.demands.contains_key(*pool));
        let headroom = pool.map(|pool| self.settings(pool).headroom.on(&node.allocatable)).unwrap_or_default();
        let requests = self.placeholder_size(&id, &node, &headroom, held.as_deref());
        let Some(held) = held else {
            return (!requests.is_empty()).then(|| Action::CreatePlaceholder {
                pod: key,
                node: node_target(&node),
                requests,
            });
        };
        let own = &held.shape.requests;
        let gains = |(name, gain): (&str, i64)| gain.saturating_mul(LEAST_GROWTH) >= headroom.get(name);
        let grows =
            own.fits(&requests) && requests != *own && (requests == headroom || requests.beyond(own).iter().any(gains));
        let is_stale = !held.is_active() || held.owner.as_ref().is_some_and(|owner| owner.uid != node.uid);
        let is_outdone = if held.node.is_some() { grows } else { held.unschedulable && requests != *own };
        (is_stale || is_outdone || !own.fits(&headroom)).then(|| delete(&held)).flatten()
    }

    /// As much of the headroom as the node has free; nothing if that is none.
    fn placeholder_size(&mut self, id: &Name, node: &Node, headroom: &Resources, held: Option<&Pod>) -> Resources {
        let mut free = self.room(id).unbooked.clone();
        held.iter().filter(|pod| pod.node.is_some()).for_each(|pod| free += &pod.shape.requests);
        // The daemons of a starting node are yet to come.
        if let Some(claim) = self.cluster.claims().get(id).filter(|claim| !claim.is("Initialized")) {
            free = free.within(&node.allocatable.beyond(&claim.requests));
        }
        let requests = headroom.within(&free);
        if requests.pods > 0 && requests.iter().count() > 1 { requests } else { Resources::default() }
    }

    fn placeholder_key(&self, node: &Name) -> Key {
        let end = node.ceil_char_boundary(node.len().saturating_sub(LONGEST_NAME));
        Key::new(self.config.namespace.clone(), format!("headroom-{}", node[end..].trim_start_matches(['.', '-'])))
    }
}
