//! The decision record: each step as it begins, and how it ends.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{ConsolidationPolicy, DisruptionReason, Launch, Money};

use super::Peers;
use super::steps::Step;
use crate::ids::{MachineId, PoolName, about_node};
use crate::view::View;
use crate::{Conclusion, Decision, Fact, NodePoolState};

/// The state is written whole at every step, so it keeps only so many decisions.
const MOST_DECISIONS: usize = 40;

/// Each pool's latest decisions, oldest first.
#[derive(Debug, Default)]
pub(super) struct Decisions {
    pools: BTreeMap<PoolName, Vec<Arc<Decision>>>,
    /// The realised savings that no ledger has yet.
    unbooked: BTreeMap<PoolName, Money>,
}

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
        let decisions = self.pools.entry(step.pool.clone()).or_default();
        decisions.push(decision);
        let excess = decisions.len().saturating_sub(MOST_DECISIONS);
        // A running step keeps its record until it has an outcome.
        decisions.extract_if(.., |old| old.outcome.is_some()).take(excess).for_each(drop);
    }

    /// Adds the outcome to the step's decision, and returns its realised and its planned saving.
    pub fn conclude(&mut self, peers: &mut Peers, step: &Step, undone: Option<&str>) -> Option<(Money, Money)> {
        let launched: Money = step.launches.iter().map(|launch| price_of(peers, launch)).sum();
        let realised_saving = if undone.is_some() { Money::ZERO } else { step.price } - launched;
        let outcome = Conclusion { at: peers.view.now(), undone: undone.map(str::to_owned), realised_saving };
        let decisions = self.pools.get_mut(&step.pool)?;
        let decision = decisions.iter_mut().rfind(|known| known.node == step.node && known.outcome.is_none())?;
        Arc::make_mut(decision).outcome = Some(outcome);
        peers.out.count(Fact::Concluded(decision.clone()));
        *self.unbooked.entry(step.pool.clone()).or_default() += realised_saving;
        Some((realised_saving, decision.planned_saving))
    }

    /// The launch is about to go unused, which no step of its own will record.
    pub fn refund(&mut self, peers: &mut Peers, launch: &MachineId) {
        let (mut all, price) = (self.pools.values_mut().flatten(), price_of(peers, launch));
        let Some(decision) = all.find(|it| it.launches.contains(&launch.0)).map(Arc::make_mut) else { return };
        let Some(outcome) = &mut decision.outcome else { return };
        outcome.realised_saving += price;
        *self.unbooked.entry(PoolName(decision.pool.clone())).or_default() += price;
        peers.out.count(Fact::Refunded(decision.pool.clone(), price));
    }

    pub fn take_unbooked(&mut self, pool: &PoolName) -> Money {
        self.unbooked.remove(pool).unwrap_or_default()
    }

    pub fn restore(&mut self, pool: &PoolName, state: &NodePoolState) {
        self.pools.insert(pool.clone(), state.decisions.clone());
    }

    pub fn save_into(&self, pool: &PoolName, state: &mut NodePoolState) {
        state.decisions = self.pools.get(pool).cloned().unwrap_or_default();
        state.under_way = state.decisions.iter().filter(|it| it.outcome.is_none()).count();
    }

    pub fn forget_lost_pools(&mut self, view: &View) {
        self.pools.retain(|pool, _| view.pool(pool).is_some());
    }
}

/// What a launch costs, or is expected to, unless it is lost or going.
fn price_of(Peers { view, market, fleet, .. }: &Peers, launch: &MachineId) -> Money {
    let expected = || Some(market.expected_node(view, fleet.claim(view, launch)?)?.offering.price.hourly);
    market.price_of(view, launch).or_else(expected).filter(|_| fleet.is_alive(view, launch)).unwrap_or_default()
}

/// A step that launches for later ones adds to the bill at first.
pub(crate) fn saving(hourly: Money) -> String {
    format!("{} ${:.3}/h", if hourly < Money::ZERO { "adding" } else { "saving" }, hourly.dollars().abs())
}
