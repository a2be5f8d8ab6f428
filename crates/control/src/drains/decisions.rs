//! The decision record: each step as it begins, and how it ends.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{ConsolidationPolicy, DisruptionReason, Launch, Money};

use super::Peers;
use super::steps::Step;
use crate::ids::{PoolName, about_node};
use crate::view::View;
use crate::{Conclusion, Decision, Fact, NodePoolState};

/// The state is written whole at every step, so it keeps only so many decisions.
const MOST_DECISIONS: usize = 40;

/// Each pool's latest decisions, oldest first.
#[derive(Debug, Default)]
pub(super) struct Decisions(BTreeMap<PoolName, Vec<Arc<Decision>>>);

impl Decisions {
    pub fn record(&mut self, Peers { view, out, .. }: &mut Peers, step: &Step, launches: &[Launch], pods: usize) {
        let launched: Money = launches.iter().map(|launch| launch.choice.price.hourly).sum();
        let decision = Arc::new(Decision {
            at: view.now(),
            pool: step.pool.0.clone(),
            node: step.node.clone(),
            launches: launches.iter().map(|launch| launch.name.clone()).collect(),
            reason: if step.is_relief { Decision::HEADROOM } else { step.reason.as_str() }.into(),
            pods: pods as u32,
            planned_saving: step.price - launched,
            why: step.why.clone(),
            outcome: None,
        });
        let Decision { pool, node, reason, pods, planned_saving, why, .. } = &*decision;
        let new = launches.iter().map(|launch| format!(", launch {} ({})", launch.name, launch.choice.instance_type));
        let (new, saving) = (new.collect::<String>(), saving(*planned_saving));
        let verb = if step.is_relief { "relieve" } else { "remove" };
        let message = format!("{reason} in {pool}: {verb} {node}{new}, move {pods} pods, {saving}: {why}");
        out.info("StepDecided", about_node(node), message);
        if step.is_for_saving() && !step.is_relief {
            out.info("ConsolidationCandidate", about_node(node), format!("{reason}, {saving}"));
        }
        let is_balanced = view.pool(&step.pool).is_some_and(|it| it.consolidation == ConsolidationPolicy::Balanced);
        if is_balanced && !step.is_relief && step.reason == DisruptionReason::Underutilized {
            let message = "the change saves enough for its share of the pool's disruption";
            out.info("ConsolidationApproved", about_node(node), message);
        }
        for claim in &step.launches {
            out.info("DisruptionLaunching", claim.subject(), format!("{reason}: it replaces {node}"));
        }
        out.count(Fact::Decided(decision.clone()));
        let decisions = self.0.entry(step.pool.clone()).or_default();
        decisions.push(decision);
        let excess = decisions.len().saturating_sub(MOST_DECISIONS);
        // A running step keeps its record until it has an outcome.
        decisions.extract_if(.., |old| old.outcome.is_some()).take(excess).for_each(drop);
    }

    /// Adds the outcome to the step's decision, and returns its realised and its planned saving.
    pub fn conclude(&mut self, peers: &mut Peers, step: &Step, undone: Option<&str>) -> Option<(Money, Money)> {
        let launched: Money = step.launches.iter().filter_map(|claim| peers.market.price_of(peers.view, claim)).sum();
        let realised_saving = if undone.is_some() { Money::ZERO } else { step.price - launched };
        let outcome = Conclusion { at: peers.view.now(), undone: undone.map(str::to_owned), realised_saving };
        let decisions = self.0.get_mut(&step.pool)?;
        let decision = decisions.iter_mut().rfind(|known| known.node == step.node && known.outcome.is_none())?;
        Arc::make_mut(decision).outcome = Some(outcome);
        peers.out.count(Fact::Concluded(decision.clone()));
        Some((realised_saving, decision.planned_saving))
    }

    pub fn restore(&mut self, pool: &PoolName, state: &NodePoolState) {
        self.0.insert(pool.clone(), state.decisions.clone());
    }

    pub fn save_into(&self, pool: &PoolName, state: &mut NodePoolState) {
        state.decisions = self.0.get(pool).cloned().unwrap_or_default();
    }

    pub fn forget_lost_pools(&mut self, view: &View) {
        self.0.retain(|pool, _| view.pool(pool).is_some());
    }
}

/// A step that launches for later ones adds to the bill at first.
pub(crate) fn saving(hourly: Money) -> String {
    format!("{} ${:.3}/h", if hourly < Money::ZERO { "adding" } else { "saving" }, hourly.dollars().abs())
}
