//! Takes up what an earlier run left under way.

use std::collections::BTreeSet;

use tenon_model::{DisruptionReason, DisruptionRules, Kind, Money, Name};

use crate::outbox::about;
use crate::pace::Pace;
use crate::slots::{Holder, Slot, Stage};
use crate::state::{StepRecord, VERSION, pod_key};
use crate::steps::{Phase, Step};
use crate::{Controller, NodePoolState};

impl Controller {
    pub(crate) fn restore(&mut self, pool: Name, saved: NodePoolState) {
        let mut state = if saved.version == VERSION { saved.clone() } else { NodePoolState::default() };
        let ignored = state.drop_implausible(self.now);
        if !ignored.is_empty() {
            let message =
                format!("its NodePoolState has values out of range, which are ignored: {}", ignored.join(", "));
            self.out.warn("StateIgnored", about(Kind::Pool, &pool), message);
        }
        self.paces.insert(pool, Pace::restored(saved, state));
    }

    /// Takes up the steps that an earlier run recorded. Each is checked again before it touches a pod.
    pub(crate) fn resume_steps(&mut self) {
        for (pool, records) in
            self.paces.iter().map(|(pool, pace)| (pool.clone(), pace.state.steps.clone())).collect::<Vec<_>>()
        {
            self.count_pods(&pool);
            records.into_iter().for_each(|(source, record)| self.resume_step(&pool, source, &record));
        }
    }

    fn resume_step(&mut self, pool: &Name, source: Name, record: &StepRecord) {
        let now = self.now;
        self.count_unstored_evictions(pool, &source, record);
        let machine = self.cluster.machine(&source).filter(|_| !self.is_leaving(&source));
        let rules = DisruptionRules::new(&self.cluster, now);
        let found = machine.map(|machine| (machine.is_disrupted(), rules.reason(&machine)));
        let step = Step {
            launches: record.launches.clone(),
            ceilings: record.ceilings.iter().copied().map(Money).collect(),
            node: record.node.clone(),
            price: Money(record.price),
            ..Step::new(source, pool.clone(), found.map_or(DisruptionReason::Empty, |(_, reason)| reason), now)
        };
        let Some((is_tainted, _)) = found else {
            self.conclude(&step, None);
            self.spares.extend(step.launches);
            return self.pace(pool).end_step(&step.source, now);
        };
        let node = self.name_of(&step.source);
        let id = self.steps.add(step);
        self.steps.enter(id, if is_tainted { Phase::Tainting } else { Phase::Launching }, now);
        for (name, to) in &record.moves {
            let pod =
                self.cluster.pod(&pod_key(name)).filter(|pod| pod.is_active() && pod.node.as_ref() == Some(&node));
            if let Some(pod) = pod.filter(|pod| self.is_alive(to) && pod.released_from().is_none()) {
                self.slots.add(Slot::new(pod.clone(), to.clone(), Holder::Step(id), Stage::Booked, now));
            }
        }
        self.resume_pdbs(record);
        self.record_step(id);
    }

    /// The pods that the earlier run evicted last may still be using up their budgets.
    fn resume_pdbs(&mut self, record: &StepRecord) {
        let namespaces: BTreeSet<Name> = record.moves.iter().map(|(name, _)| pod_key(name).namespace).collect();
        let closed = self.cluster.pdbs.values().filter(|pdb| pdb.disruptions_allowed == Some(0));
        closed
            .filter(|pdb| namespaces.contains(&pdb.key.namespace))
            .for_each(|pdb| self.pdbs.keep_in_use(&pdb.key, self.now));
    }
}
