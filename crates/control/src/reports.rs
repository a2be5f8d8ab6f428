//! Says what a plan would do where it may not, and what holds nodes back.

use tenon_model::{KeptReason, Kind, Plan};

use crate::Controller;
use crate::outbox::about;

impl Controller {
    /// For pools in the mode `Observe`, or for all in a dry run.
    pub(crate) fn report(&mut self, plan: &Plan) {
        let is_dry = self.config.dry_run;
        for step in &plan.steps {
            let Some(drain) = step.drain.as_ref().filter(|it| is_dry || self.is_observed(&it.pool)) else { continue };
            let (reason, price, pods) = (drain.reason.as_str(), drain.price.hourly.dollars(), step.moves.len());
            let mode = if is_dry { "" } else { "in the mode Active " };
            let message = format!("{mode}it would be removed as {reason} (${price:.3}/h), moving {pods} pods");
            self.out.info("WouldDisrupt", about(Kind::Node, &drain.node), message);
        }
        if is_dry {
            let (before, after) = (plan.cost.before.dollars(), plan.cost.after.dollars());
            let (launches, drains) = (plan.launches().count(), plan.steps.iter().flat_map(|step| &step.drain).count());
            let message = format!(
                "${before:.2}/h to ${after:.2}/h: it would remove {drains} nodes, launch {launches} and move {} pods",
                plan.evictions()
            );
            self.out.info("WouldConsolidate", None, message);
        }
    }

    /// Tells of each node whose reason to stay is one that its user can lift, when that is news.
    pub(crate) fn report_blockers(&mut self, plan: &Plan) {
        for kept in plan.kept.iter().filter(|kept| kept.hold.reason != KeptReason::Busy) {
            let event = match kept.hold.reason {
                KeptReason::DoNotDisrupt
                | KeptReason::PodDisruptionBudget
                | KeptReason::UnownedPod
                | KeptReason::UnmodelledPod
                | KeptReason::MalformedPod
                | KeptReason::Budget => Some("DisruptionBlocked"),
                KeptReason::SpotRules | KeptReason::NoRoom => Some("Unconsolidatable"),
                _ => None,
            };
            let id = self.id_of(&kept.node);
            if let Some(event) = event.filter(|_| self.cluster.claims().contains_key(&id))
                && self.machines.memo(&id).blocker.replace(kept.hold.reason) != Some(kept.hold.reason)
            {
                self.out.info(event, about(Kind::Node, &kept.node), kept.hold.message.clone());
            }
        }
    }
}
