//! PodDisruptionBudgets: their status, and what they let the Eviction API do.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{Amount, Key, Object, Pdb, Phase, Pod};

use super::World;
use super::workloads::WorkloadId;

#[derive(Default)]
pub struct Budgets {
    all: BTreeMap<Key, Budget>,
    guarded: FxHashMap<Key, Guarded>,
    /// Those whose status may be out of date.
    dirty: BTreeSet<Key>,
}

struct Budget {
    spec: Pdb,
    selected: u32,
    healthy: u32,
    /// How many of the selected pods each controls.
    workloads: BTreeMap<WorkloadId, u32>,
}

/// What a pod has added to its budgets.
struct Guarded {
    budgets: Vec<Key>,
    workload: Option<WorkloadId>,
    is_healthy: bool,
}

impl Budgets {
    pub fn note_scaling_of(&mut self, workload: WorkloadId) {
        let concerned = self.all.iter().filter(|(_, budget)| budget.workloads.contains_key(&workload));
        self.dirty.extend(concerned.map(|(key, _)| key.clone()));
    }

    fn selecting(&self, pod: &Pod) -> Vec<Key> {
        let from = Key::new(pod.key.namespace.clone(), "");
        let near = self.all.range(from..).take_while(|(key, _)| key.namespace == pod.key.namespace);
        let selects = |budget: &Budget| budget.spec.selector.as_ref().is_some_and(|s| s.matches(&pod.labels));
        near.filter(|(_, budget)| selects(budget)).map(|(key, _)| key.clone()).collect()
    }

    /// Counts a pod in (1) or out (-1).
    fn count(&mut self, pod: &Guarded, change: i32) {
        for key in &pod.budgets {
            let Some(budget) = self.all.get_mut(key) else { continue };
            budget.selected = budget.selected.saturating_add_signed(change);
            budget.healthy = budget.healthy.saturating_add_signed(change * i32::from(pod.is_healthy));
            if let Some(workload) = pod.workload {
                let pods = budget.workloads.entry(workload).or_default();
                *pods = pods.saturating_add_signed(change);
                budget.workloads.retain(|_, pods| *pods > 0);
            }
            self.dirty.insert(key.clone());
        }
    }
}

impl World {
    /// Begins to keep, changes or, with `None`, drops a budget.
    pub(super) fn set_budget(&mut self, key: &Key, pdb: Option<&Pdb>) {
        self.budgets.all.remove(key);
        if let Some(mut spec) = pdb.cloned() {
            if spec.min_available.is_none() && spec.max_unavailable.is_none() {
                spec.max_unavailable = spec.disruptions_allowed.map(Amount::Pods);
            }
            self.budgets.all.insert(key.clone(), Budget { spec, selected: 0, healthy: 0, workloads: BTreeMap::new() });
            self.budgets.dirty.insert(key.clone());
        }
        for pod in self.cluster.pods().filter(|pod| pod.key.namespace == key.namespace).cloned().collect::<Vec<_>>() {
            self.budgets.guarded.entry(pod.key.clone()).and_modify(|pod| pod.budgets.retain(|known| known != key));
            self.track_guarded(None, Some(&pod));
        }
    }

    pub(super) fn track_guarded(&mut self, old: Option<&Arc<Pod>>, new: Option<&Arc<Pod>>) {
        let own = &mut self.budgets;
        let before = new.or(old).and_then(|pod| own.guarded.remove(&pod.key)).inspect(|pod| own.count(pod, -1));
        let Some(pod) = new.filter(|pod| pod.phase != Phase::Finished) else { return };
        let budgets = match old.filter(|old| old.labels == pod.labels) {
            Some(_) => before.map(|before| before.budgets).unwrap_or_default(),
            None => own.selecting(pod),
        };
        if !budgets.is_empty() {
            let workload = pod.owner.as_ref().and_then(|_| self.workloads.of(pod));
            let guarded = Guarded { budgets, workload, is_healthy: pod.ready && pod.is_active() };
            own.count(&guarded, 1);
            own.guarded.insert(pod.key.clone(), guarded);
        }
    }

    /// Why the Eviction API would refuse a pod that has started.
    pub(super) fn budget_refusal(&self, pod: &Pod) -> Option<&'static str> {
        let [key] = self.budgets.guarded.get(&pod.key)?.budgets.as_slice() else {
            return Some("more than one PodDisruptionBudget selects the pod");
        };
        let budget = self.budgets.all.get(key)?;
        // An unready pod may go as long as the budget is met, that is, would have room with one more healthy pod.
        let allowance = self.allowance(budget, budget.healthy + u32::from(!pod.ready));
        (allowance == 0 && budget.spec.charges(pod)).then_some("it would violate the pod's disruption budget")
    }

    pub(super) fn publish_budgets(&mut self) {
        while let Some(key) = self.budgets.dirty.pop_first() {
            let Some((budget, pdb)) = self.budgets.all.get(&key).zip(self.cluster.pdbs.get(&key)) else { continue };
            let disruptions_allowed = Some(self.allowance(budget, budget.healthy));
            if disruptions_allowed != pdb.disruptions_allowed {
                self.store(Object::Pdb(Arc::new(Pdb { disruptions_allowed, ..Pdb::clone(pdb) })));
            }
        }
    }

    fn allowance(&self, budget: &Budget, healthy: u32) -> u32 {
        let expected = match budget.spec.min_available {
            Some(Amount::Pods(_)) => budget.selected,
            _ if budget.workloads.is_empty() => budget.selected,
            _ => budget.workloads.keys().map(|id| self.workloads.replicas_of(*id)).sum(),
        };
        if expected == 0 { 0 } else { budget.spec.allowance(expected, healthy) }
    }
}
