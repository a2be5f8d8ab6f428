//! Says what a plan would do where it may not, and what holds nodes back.

use std::collections::BTreeMap;

use tenon_model::{KeptReason, Money, Name, Plan};

use crate::Fact;
use crate::ids::{MachineId, PoolName, about_node};
use crate::outbox::Outbox;
use crate::view::{View, karpenter};

/// Tells of the drains in pools of the mode `Observe`, or of all in a dry run.
pub(super) fn report(view: &View, out: &mut Outbox, plan: &Plan) {
    let is_dry = view.config().dry_run;
    for step in &plan.steps {
        let Some(drain) = step.drain.as_ref().filter(|it| is_dry || view.is_observed(&PoolName(it.pool.clone())))
        else {
            continue;
        };
        let (reason, price, pods) = (drain.reason.as_str(), drain.price.hourly.dollars(), step.moves.len());
        let mode = if is_dry || view.config().beside_karpenter { "" } else { "in the mode Active " };
        let message = format!("{mode}it would be removed as {reason} (${price:.3}/h), moving {pods} pods");
        out.info("WouldDisrupt", about_node(&drain.node), message);
    }
    let savings = savings(view, plan);
    for (pool, saving) in savings.iter().filter(|(_, saving)| **saving > Money::ZERO) {
        let message = format!("Tenon would save ${:.2}/h in it", saving.dollars());
        out.info("WouldSave", PoolName(pool.clone()).subject(), message);
    }
    out.count(Fact::Observed(savings));
    if is_dry {
        let (before, after) = (plan.cost.before.dollars(), plan.cost.after.dollars());
        let (launches, drains) = (plan.launches().count(), plan.steps.iter().flat_map(|step| &step.drain).count());
        let message = format!(
            "${before:.2}/h to ${after:.2}/h: it would remove {drains} nodes, launch {launches} and move {} pods",
            plan.evictions()
        );
        out.info("WouldConsolidate", None, message);
    }
}

/// For each pool that is only observed, the price of the nodes that the plan drains there, less that of their launches.
fn savings(view: &View, plan: &Plan) -> BTreeMap<Name, Money> {
    let observed = view.pool_names().filter(|pool| view.config().dry_run || view.is_observed(pool));
    let mut savings: BTreeMap<Name, Money> = observed.map(|pool| (pool.0, Money::ZERO)).collect();
    for (step, drain) in plan.steps.iter().filter_map(|step| Some((step, step.drain.as_ref()?))) {
        let launched: Money = step.launches.iter().map(|launch| launch.choice.price.hourly).sum();
        savings.entry(drain.pool.clone()).and_modify(|saving| *saving += drain.price.hourly - launched);
    }
    savings
}

/// The reason to stay that was last told of each machine.
#[derive(Debug, Default)]
pub(super) struct Blockers(BTreeMap<MachineId, KeptReason>);

impl Blockers {
    /// Tells of each node whose reason to stay is one that its user can lift, when that is news.
    pub fn report(&mut self, view: &View, out: &mut Outbox, plan: &Plan) {
        self.0.retain(|id, _| view.exists(id));
        for kept in &plan.kept {
            let event = match kept.hold.reason {
                KeptReason::DoNotDisrupt
                | KeptReason::PodDisruptionBudget
                | KeptReason::UnownedPod
                | KeptReason::UnmodelledPod
                | KeptReason::MalformedPod
                | KeptReason::Budget => "DisruptionBlocked",
                KeptReason::SpotRules | KeptReason::NoRoom => "Unconsolidatable",
                _ => continue,
            };
            let id = view.id_of(&kept.node);
            let is_own = view.claim(&id).is_some() && karpenter::claim_on(view, &id).is_none();
            if is_own && self.0.insert(id, kept.hold.reason) != Some(kept.hold.reason) {
                out.info(event, about_node(&kept.node), &kept.hold.message);
            }
        }
    }
}
