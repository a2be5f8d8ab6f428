//! The decision record: each step as it begins, and how it ends.

use std::sync::Arc;

use tenon_model::{Change, ConsolidationPolicy, DisruptionReason, Kind, Launch, Money, Name};

use crate::outbox::about;
use crate::slots::{Holder, StepId};
use crate::steps::Step;
use crate::{Conclusion, Controller, Decision, Fact};

/// The state is written whole at every step, so it keeps only so many.
const MOST_DECISIONS: usize = 40;

impl Controller {
    pub(crate) fn record_decision(&mut self, id: StepId, launches: &[Launch]) {
        let Some(step) = self.steps.get(id) else { return };
        let launched: Money = launches.iter().map(|launch| launch.choice.price.hourly).sum();
        let decision = Arc::new(Decision {
            at: self.now,
            pool: step.pool.clone(),
            node: self.name_of(&step.source),
            launches: step.launches.clone(),
            reason: step.reason.as_str().into(),
            pods: self.slots.held_by(Holder::Step(id)).count() as u32,
            planned_saving: step.price - launched,
            why: step.why.clone(),
            outcome: None,
        });
        let Decision { pool, node, reason, pods, planned_saving, why, .. } = &*decision;
        let new = launches.iter().map(|launch| format!(", launch {} ({})", launch.name, launch.choice.instance_type));
        let (new, saving) = (new.collect::<String>(), saving(*planned_saving));
        let message = format!("{reason} in {pool}: remove {node}{new}, move {pods} pods, {saving}: {why}");
        self.out.info("StepDecided", about(Kind::Node, node), message);
        if step.reason != DisruptionReason::Drifted {
            self.out.info("ConsolidationCandidate", about(Kind::Node, node), format!("{reason}, {saving}"));
        }
        let is_balanced =
            self.cluster.pools.get(pool).is_some_and(|it| it.consolidation == ConsolidationPolicy::Balanced);
        if is_balanced && step.reason == DisruptionReason::Underutilized {
            let message = "the change saves enough for its share of the pool's disruption".to_owned();
            self.out.info("ConsolidationApproved", about(Kind::Node, node), message);
        }
        for claim in &decision.launches {
            self.out.info("DisruptionLaunching", about(Kind::Claim, claim), format!("{reason}: it replaces {node}"));
        }
        self.out.facts.push_back(Fact::Decided(decision.clone()));
        let decisions = &mut self.pace(pool).state.decisions;
        decisions.push(decision.clone());
        let excess = decisions.len().saturating_sub(MOST_DECISIONS);
        // A running step keeps its record until it has an outcome.
        decisions.extract_if(.., |old| old.outcome.is_some()).take(excess).for_each(drop);
        self.steps.update(id, |step| step.node = decision.node.clone());
    }

    /// Adds the outcome to the step's decision, and returns that.
    pub(crate) fn conclude(&mut self, step: &Step, undone: Option<&str>) -> Option<Arc<Decision>> {
        let launched: Money = step.launches.iter().filter_map(|claim| self.price_of(claim)).sum();
        let realised_saving = if undone.is_some() { Money::ZERO } else { step.price - launched };
        let outcome = Conclusion { at: self.now, undone: undone.map(str::to_owned), realised_saving };
        let decisions = &mut self.pace(&step.pool).state.decisions;
        let decision = decisions.iter_mut().rfind(|known| known.node == step.node && known.outcome.is_none())?;
        Arc::make_mut(decision).outcome = Some(outcome);
        let decision = decision.clone();
        self.out.facts.push_back(Fact::Concluded(decision.clone()));
        Some(decision)
    }

    /// The hourly price of a claim that has launched.
    pub(crate) fn price_of(&self, id: &Name) -> Option<Money> {
        let claim = self.cluster.claims().get(id).filter(|claim| claim.provider_id.is_some())?;
        Some(self.catalog.price_of(&claim.labels, &claim.capacity).hourly)
    }

    /// Why a plan drains this node.
    pub(crate) fn motive(&self, step: &tenon_model::Step, change: Option<&Change>) -> String {
        if let Some(retirement) = &step.retirement {
            return retirement.message.clone();
        }
        let machine = step.drain.as_ref().and_then(|drain| self.cluster.machine(&drain.node));
        let Some(machine) = machine else { return String::new() };
        let Some(Change { removed, launched, evictions, .. }) = change.filter(|_| !machine.is_empty()) else {
            return "it runs no workload".to_owned();
        };
        let (share, removed, launched) =
            (100 * machine.busy_millicores() / machine.allocatable.cpu.max(1), removed.dollars(), launched.dollars());
        format!(
            "{share}% of its CPU is requested, and it is part of a change that replaces ${removed:.3}/h with \
             ${launched:.3}/h for {evictions} restarts"
        )
    }
}

/// A step that launches for later ones adds to the bill at first.
pub(crate) fn saving(hourly: Money) -> String {
    format!("{} ${:.3}/h", if hourly < Money::ZERO { "adding" } else { "saving" }, hourly.dollars().abs())
}
