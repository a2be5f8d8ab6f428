//! Finds or launches room for the pods that kube-scheduler cannot place.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{
    Cluster, Key, Kind, Launch, Move, Name, Plan, Pod, Request, Resources, SchedulingPolicy, SignedDuration, Timestamp,
    keys,
};

use crate::batches::Batch;
use crate::outbox::{Errand, about};
use crate::projection::Purpose;
use crate::slots::{BatchId, SlotId};
use crate::{Action, Controller, Outcome};

/// The pause after a plan that failed.
const RETRY: SignedDuration = SignedDuration::from_secs(10);
/// How often pods that no pool can serve are tried again, in case room or a limit has been freed.
const HOPELESS_RETRY: SignedDuration = SignedDuration::from_mins(1);

/// Changes that may have used a CapacityBuffer's room are gathered for this long.
const BUFFER_REVIEW: SignedDuration = SignedDuration::from_secs(10);
/// A pod that kube-scheduler has not tried after this long is stuck in its queue.
const BACKLOG_AGE: SignedDuration = SignedDuration::from_secs(2);

#[derive(Debug, Default)]
pub(crate) struct Provisioning {
    /// Unschedulable pods without a slot, and the backlog that joined them.
    waiting: BTreeSet<Key>,
    /// Why the last plan placed some of them nowhere.
    hopeless: BTreeMap<Key, String>,
    /// When the first and the latest pod since the last plan came.
    arrivals: Option<(Timestamp, Timestamp)>,
    retry_at: Option<Timestamp>,
    refill_at: Option<Timestamp>,
    planning: bool,
    pub batches: BTreeMap<BatchId, Batch>,
    pub batches_made: BatchId,
    pub tolerations_in_flight: usize,
    pub next_review: Timestamp,
}

impl Provisioning {
    pub fn open_batch(&mut self, now: Timestamp) {
        self.arrivals = Some((self.arrivals.map_or(now, |(first, _)| first), now));
    }

    pub fn has_arrivals(&self) -> bool {
        self.arrivals.is_some()
    }

    pub fn close_batch(&mut self) {
        (self.arrivals, self.retry_at, self.refill_at) = (None, None, None);
    }

    pub fn is_waiting(&self, pod: &Key) -> bool {
        self.waiting.contains(pod)
    }

    pub fn batch_ids(&self) -> impl Iterator<Item = BatchId> {
        self.batches.keys().copied()
    }

    /// Lets any pod onto the machine.
    pub fn open(&mut self, machine: &Name) {
        self.batches.values_mut().for_each(|batch| batch.held.retain(|held| held != machine));
    }

    /// Whether the machine is kept for the pods of its batch.
    pub fn holds(&self, machine: &Name) -> bool {
        self.batches.values().any(|batch| batch.held.contains(machine))
    }
}

impl Controller {
    pub(crate) fn track_pending(&mut self, key: &Key, pod: Option<&Arc<Pod>>) {
        // A pod that is preempting others will have their room.
        let stuck = pod.filter(|pod| pod.is_pending() && pod.unschedulable && !self.is_preempting(pod));
        stuck.into_iter().for_each(|pod| self.adopt_nomination(pod));
        if stuck.is_none() || self.slots.of_pod(key).is_some() {
            self.provisioning.waiting.remove(key);
            self.provisioning.hopeless.remove(key);
        } else if self.provisioning.waiting.insert(key.clone()) {
            self.provisioning.open_batch(self.now);
        }
    }

    /// Gives up a slot. A pod that was pending in it waits for a new plan.
    pub(crate) fn release(&mut self, id: SlotId) {
        if let Some(key) = self.slots.remove(id).map(|slot| slot.followed().clone()) {
            let pod = self.cluster.pod(&key).cloned();
            self.track_pending(&key, pod.as_ref());
        }
    }

    pub(crate) fn reconsider_hopeless_pods(&mut self) {
        if !self.provisioning.waiting.is_empty() || self.has_buffers() {
            self.provisioning.open_batch(self.now);
        }
    }

    /// Room has been taken, which may have been a CapacityBuffer's.
    pub(crate) fn refill_buffers(&mut self) {
        if self.has_buffers() {
            let due = self.now + BUFFER_REVIEW;
            self.provisioning.refill_at.get_or_insert(due);
        }
    }

    fn has_buffers(&self) -> bool {
        self.cluster.buffers.values().any(|buffer| buffer.count > 0)
    }

    /// Asks for a plan when a batch closes.
    pub(crate) fn provision(&mut self) {
        let own = &mut self.provisioning;
        let closes =
            own.arrivals.map(|(first, last)| (first + self.config.batch_max).min(last + self.config.batch_idle));
        let retry = own.retry_at.filter(|_| !own.waiting.is_empty());
        let Some(due) = closes.or(retry.into_iter().chain(own.refill_at).min()).filter(|_| !own.planning) else {
            return;
        };
        if !self.out.is_due(self.now, due) {
            return;
        }
        own.close_batch();
        let is_inhabited = |id: &Name| self.cluster.pods_on(&self.name_of(id)).any(|pod| pod.needs_home());
        let is_evacuated = |id: &Name| self.is_leaving(id) && !self.steps.has_source(id) && is_inhabited(id);
        // A buffer is not worth a launch on a stale view.
        let refills = self.has_buffers() && !self.is_blind;
        if self.provisioning.waiting.is_empty() && !refills && !self.cluster.claims().keys().any(is_evacuated) {
            return;
        }
        self.take_in_backlog();
        self.provisioning.planning = true;
        let mut request = self.request();
        (request.consolidate, request.outlooks) = (false, self.outlooks(false));
        self.ask_planner(Errand::Provision, self.project(Purpose::Provisioning), request);
    }

    pub(crate) fn ask_planner(&mut self, errand: Errand, future: Cluster, request: Request) {
        let mut catalog = self.catalog_for(&future);
        if request.consolidate {
            self.shun_failed_starts(&mut catalog);
        }
        self.out.send(errand, Action::Plan { cluster: Box::new(future), catalog, request });
    }

    /// In a burst kube-scheduler needs minutes to turn every pod away. Planning those it has not reached along with
    /// the first packs them as one, and launches nothing for any that fit where there is room. Another scheduler may be
    /// holding a pod back for its queue's quota, or may not run at all, so its word is waited for.
    fn take_in_backlog(&mut self) {
        let is_queued = |pod: &&Arc<Pod>| {
            let is_free = pod.gates.is_empty() && pod.nominated_node.is_none() && pod.shape.unmodelled.is_none();
            let has_waited = pod.created_at.is_some_and(|at| at.duration_until(self.now) >= BACKLOG_AGE);
            pod.is_pending()
                && is_free
                && has_waited
                && pod.shape.is_steerable()
                && self.slots.of_pod(&pod.key).is_none()
        };
        self.provisioning.waiting.extend(self.cluster.unbound_pods().filter(is_queued).map(|pod| pod.key.clone()));
    }

    pub(crate) fn request(&self) -> Request {
        let mut request = Request::new(self.now);
        request.overrides = self.config.overrides.clone();
        request.steering = self.is_steering();
        request.is_routine = true;
        request.spot_to_spot = self.config.spot_to_spot;
        request.scheduling = SchedulingPolicy {
            ignores_preferences: self.config.ignores_preferences,
            relaxes_min_values: self.config.relaxes_min_values,
            default_spreads: self.config.default_spreads.clone(),
        };
        request
    }

    pub(crate) fn finish_provisioning(&mut self, outcome: Outcome) {
        self.provisioning.planning = false;
        let Outcome::Planned(plan) = outcome else {
            self.provisioning.retry_at = Some(self.now + RETRY);
            return self.out.warn("PlanFailed", None, outcome.fault().unwrap_or("no plan").to_owned());
        };
        self.carry_out(&plan);
        if plan.buffers.iter().any(|room| room.missing > 0) {
            let wait = if plan.launches().next().is_some() { BUFFER_REVIEW } else { HOPELESS_RETRY };
            self.provisioning.refill_at = Some(self.now + wait);
        }
        for pod in &plan.unschedulable {
            let own = &mut self.provisioning;
            if own.waiting.contains(&pod.pod)
                && own.hopeless.insert(pod.pod.clone(), pod.message.clone()).as_ref() != Some(&pod.message)
            {
                self.out.warn("FailedScheduling", Some((Kind::Pod, pod.pod.clone())), pod.message.clone());
            }
        }
        let own = &mut self.provisioning;
        own.retry_at = Some(self.now + if own.waiting.len() > own.hopeless.len() { RETRY } else { HOPELESS_RETRY });
    }

    /// Tells each pool how much it has had to launch for pending pods.
    fn note_provisioning(&mut self, claims: &BTreeSet<&Name>, bookings: &[(Arc<Pod>, Name)]) {
        let mut by_pool: BTreeMap<Name, (BTreeSet<&Name>, Resources)> = BTreeMap::new();
        for (pod, to) in bookings.iter().filter(|(_, to)| claims.contains(to)) {
            if let Some(pool) = self.cluster.claims().get(to).and_then(|claim| claim.labels.get(keys::NODE_POOL)) {
                let (nodes, requests) = by_pool.entry(pool.clone()).or_default();
                nodes.insert(to);
                *requests += &pod.shape.requests;
            }
        }
        by_pool.iter().for_each(|(pool, (nodes, requests))| self.note_launches(pool, nodes.len(), requests));
    }

    /// Launches what is still needed and allowed, and books the room.
    fn carry_out(&mut self, plan: &Plan) {
        let steps = || plan.steps.iter().filter(|step| step.drain.is_none());
        let is_needed = |planned: &&Move| match &planned.from {
            None => self.provisioning.is_waiting(&planned.pod),
            Some(_) => true,
        };
        let moves: Vec<&Move> = steps().flat_map(|step| &step.moves).filter(is_needed).collect();
        let reserves = steps().flat_map(|step| &step.reserves);
        let wanted: BTreeSet<&Name> = moves.iter().map(|planned| &planned.to).chain(reserves).collect();
        let mut claims: BTreeMap<&Name, Name> = BTreeMap::new();
        for planned in steps().flat_map(|step| &step.launches).filter(|launch| wanted.contains(&launch.name)) {
            if let Some(why) = self.launch_obstacle(planned, &[]) {
                self.out.warn("LaunchDropped", about(Kind::Pool, &planned.pool), why);
                continue;
            }
            let launch = Launch { name: self.name_claim(&planned.pool), ..planned.clone() };
            self.enter_claim(&launch, "provisioned");
            claims.insert(&planned.name, launch.name);
        }
        let destination = |name: &Name| claims.get(name).cloned().unwrap_or_else(|| self.id_of(name));
        let pending = moves.iter().filter(|planned| planned.from.is_none());
        let bookings =
            pending.filter_map(|planned| Some((self.cluster.pod(&planned.pod)?.clone(), destination(&planned.to))));
        let bookings: Vec<_> = bookings.filter(|(_, to)| self.is_alive(to)).collect();
        let evacuees = moves.iter().filter(|planned| planned.from.is_some());
        let evacuees: Vec<_> = evacuees.map(|planned| (planned.pod.clone(), destination(&planned.to))).collect();
        // Pods that a drain has yet to evict could not be let onto a held node, nor those that Tenon does not edit.
        let refuges = evacuees.iter().map(|(_, to)| to.clone());
        let unsteered = bookings.iter().filter(|(pod, _)| !self.may_edit(pod)).map(|(_, to)| to.clone());
        let open: BTreeSet<Name> = refuges.chain(unsteered).collect();
        self.plan_evacuation(evacuees);
        self.note_provisioning(&claims.values().collect(), &bookings);
        for (pod, to) in &bookings {
            self.out.info("Nominated", Some((Kind::Pod, pod.key.clone())), format!("it should be scheduled on {to}"));
        }
        if !claims.is_empty() {
            self.out.info("Provisioning", None, format!("{} new nodes for {} pods", claims.len(), moves.len()));
        }
        // A single launch needs no steering, unless its pods must wait until it says how many volumes it attaches.
        let is_worth_holding = |id: &Name| {
            claims.len() > 1 || bookings.iter().any(|(pod, to)| to == id && !self.limited_drivers(pod).is_empty())
        };
        // The pods that a buffer is for could come at any time.
        let held = claims.values().filter(|id| !self.has_buffers() && is_worth_holding(id)).cloned().collect();
        self.begin_batch(bookings, held);
        open.iter().for_each(|machine| self.open_to_all(machine));
    }
}
