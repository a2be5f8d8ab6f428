//! Keeps a pod on each node that holds its headroom where kube-scheduler sees it.
//!
//! A placeholder never asks for more than its node has free, and grows as room comes. So a node that is already fuller
//! takes no further pod until a step has relieved it.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{Key, Name, Node, Pod, Resources, SignedDuration, Timestamp};

use crate::bookings::Bookings;
use crate::fleet::Fleet;
use crate::ids::{MachineId, PoolName, about_node};
use crate::outbox::{Outbox, Purpose};
use crate::retry::{BackOff, Retry};
use crate::view::View;
use crate::{Action, Outcome, Target};

const MOST_IN_FLIGHT: usize = 16;
/// How long the watch may take to show a write.
const WATCH_LAG: SignedDuration = SignedDuration::from_secs(5);
const RETRY: BackOff = BackOff::seconds(5, 300);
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
    retry: Retry,
}

impl Placeholders {
    pub fn touch(&mut self, node: &Name) {
        if self.is_wanted {
            self.dirty.insert(node.clone());
        }
    }

    pub fn observe_pod(&mut self, pod: &Pod) {
        pod.node.iter().for_each(|node| self.touch(node));
        if let Some(node) = pod.owner.as_ref().filter(|_| pod.is_placeholder()).map(|owner| &owner.name) {
            self.resting.remove(node);
            self.dirty.insert(node.clone());
        }
    }

    /// Looks at every node again, since policies have changed.
    pub fn review(&mut self, view: &View) {
        let is_wanted = view.pool_names().any(|pool| !view.settings(&pool).headroom.0.is_empty());
        if std::mem::replace(&mut self.is_wanted, is_wanted) || is_wanted {
            self.dirty.extend(view.cluster().nodes().keys().cloned());
        }
    }

    pub fn tend(&mut self, view: &View, out: &mut Outbox, fleet: &Fleet, bookings: &Bookings) {
        self.dirty.extend(self.resting.extract_if(.., |_, until| out.poll(view.now(), *until)).map(|(node, _)| node));
        if self.dirty.is_empty() || !out.poll(view.now(), self.retry.due()) {
            return;
        }
        while self.writing.len() < MOST_IN_FLIGHT
            && let Some(node) = self.dirty.pop_first()
        {
            let is_free = !self.writing.contains(&node) && !self.resting.contains_key(&node);
            if let Some(action) = is_free.then(|| next_write(view, fleet, bookings, &node)).flatten() {
                self.writing.insert(node.clone());
                out.send(Purpose::Placeholder(node, matches!(action, Action::CreatePlaceholder { .. })), action);
            }
        }
    }

    pub fn finish(&mut self, view: &View, out: &mut Outbox, node: Name, was_creation: bool, outcome: &Outcome) {
        self.writing.remove(&node);
        if let Some(why) = outcome.fault() {
            self.retry.fail(view.now(), RETRY);
            let message = format!("its headroom is planned for, but no placeholder holds it: {why}");
            out.warn("PlaceholderFailed", about_node(&node), message);
        } else {
            self.retry.failures = 0;
        }
        if view.cluster().pod(&key_for(view, &node)).is_some() == was_creation {
            self.dirty.insert(node);
        } else {
            self.resting.insert(node, view.now() + WATCH_LAG);
        }
    }
}

fn next_write(view: &View, fleet: &Fleet, bookings: &Bookings, name: &Name) -> Option<Action> {
    let (key, id) = (key_for(view, name), view.id_of(name));
    let held = view.cluster().pod(&key).map(|pod| &**pod).filter(|pod| pod.is_placeholder());
    let delete = |pod: &Pod| Action::DeletePlaceholder(Target::pod(pod));
    let Some(node) = view.cluster().nodes().get(name) else { return held.map(delete) };
    if fleet.is_leaving(view, &id) || fleet.is_draining(&id) || held.is_some_and(|pod| pod.deleted_at.is_some()) {
        return None;
    }
    let is_served = |pool: &PoolName| view.pool(pool).is_some_and(|pool| view.serves(&pool.node_class));
    let pool = PoolName::among(&node.labels).filter(|pool| is_served(pool) && !view.is_left_to_karpenter(pool));
    let headroom = pool.map(|pool| view.settings(&pool).headroom.on(&node.allocatable)).unwrap_or_default();
    let requests = size(view, bookings, &id, node, &headroom, held);
    let Some(held) = held else {
        return (!requests.is_empty()).then(|| Action::CreatePlaceholder {
            pod: key,
            node: Target::node(node),
            requests,
        });
    };
    let own = &held.shape.requests;
    let gains = |(name, gain): (&str, i64)| gain.saturating_mul(LEAST_GROWTH) >= headroom.get(name);
    let grows =
        own.fits(&requests) && requests != *own && (requests == headroom || requests.beyond(own).iter().any(gains));
    let is_stale = !held.is_active() || held.owner.as_ref().is_some_and(|owner| owner.uid != node.uid);
    let is_outdone = if held.node.is_some() { grows } else { held.unschedulable && requests != *own };
    (is_stale || is_outdone || !own.fits(&headroom)).then(|| delete(held))
}

/// As much of the headroom as the node has free; nothing if that is none.
fn size(
    view: &View,
    bookings: &Bookings,
    id: &MachineId,
    node: &Node,
    headroom: &Resources,
    held: Option<&Pod>,
) -> Resources {
    let mut free = bookings.room(view, id).unbooked;
    held.iter().filter(|pod| pod.node.is_some()).for_each(|pod| free += &pod.shape.requests);
    // The daemons of a starting node are yet to come.
    if let Some(claim) = view.claim(id).filter(|claim| !claim.is("Initialized")) {
        free = free.within(&node.allocatable.beyond(&claim.requests));
    }
    let requests = headroom.within(&free);
    if requests.pods > 0 && requests.iter().count() > 1 { requests } else { Resources::default() }
}

fn key_for(view: &View, node: &Name) -> Key {
    let end = node.ceil_char_boundary(node.len().saturating_sub(LONGEST_NAME));
    Key::new(view.config().namespace.clone(), format!("headroom-{}", node[end..].trim_start_matches(['.', '-'])))
}
