//! That a plan's figures are those of the catalog, and add up.

use std::fmt::Display;

use tenon_model::{Change, Drain, Launch, Money, Name, Plan, Price, Resources};

use crate::Fault;
use crate::checker::Checker;

impl Checker<'_> {
    /// Expects every node that the plan names to exist, and its steps to have run.
    pub fn check_costs(&self, plan: &Plan) -> Result<(), Fault> {
        let drains = plan.steps.iter().flat_map(|step| &step.drain);
        let kept = plan.kept.iter().map(|kept| (&kept.node, kept.price));
        let leaving = plan.leaving.iter().map(|leaving| (&leaving.node, leaving.price));
        let now = kept.clone().chain(leaving).chain(drains.clone().map(|drain| (&drain.node, drain.price)));
        let launched = plan.launches().map(|launch| launch.choice.price);

        now.clone().try_for_each(|(node, price)| confirm(self.price_of(node) == price, node, "price"))?;
        drains.into_iter().try_for_each(|drain| self.check_drain(drain))?;
        plan.launches().try_for_each(|launch| self.check_launch(launch))?;
        check_changes(plan)?;

        let before: Vec<Price> = now.map(|(_, price)| price).collect();
        let after: Vec<Price> = kept.map(|(_, price)| price).chain(launched).collect();
        let total = |prices: &[Price]| prices.iter().map(|price| price.hourly).sum::<Money>();
        let estimated = before.iter().chain(&after).any(|price| price.estimated);
        confirm(plan.cost.before == total(&before), "the plan", "cost before")?;
        confirm(plan.cost.after == total(&after), "the plan", "cost after")?;
        confirm(plan.cost.estimated == estimated, "the plan", "use of estimates")?;
        if plan.cost.lower_bound > plan.cost.after {
            return Err(Fault::BoundAboveCost { bound: plan.cost.lower_bound, after: plan.cost.after });
        }
        Ok(())
    }

    fn price_of(&self, node: &Name) -> Price {
        let machine = &self.machines[node];
        self.catalog.price_of(&machine.labels, &machine.capacity)
    }

    fn check_drain(&self, drain: &Drain) -> Result<(), Fault> {
        let machine = &self.machines[&drain.node];
        confirm(machine.pool.is_some_and(|pool| pool.name == drain.pool), &drain.node, "pool")?;
        confirm(machine.consolidation_reason() == drain.reason, &drain.node, "reason")
    }

    fn check_launch(&self, launch: &Launch) -> Result<(), Fault> {
        let listed = |option| launch.template(option, self.cluster, self.catalog).map(|known| known.offering.price);
        confirm(launch.options().all(|option| listed(option) == Some(option.price)), &launch.name, "price")?;
        let pods = self.replay.host_named(&launch.name).into_iter().flat_map(|host| host.pods());
        let requests: Resources = pods.map(|pod| &pod.shape.requests).sum();
        confirm(requests.fits(&launch.requests), &launch.name, "sum of requests")
    }
}

fn check_changes(plan: &Plan) -> Result<(), Fault> {
    let mut sums = vec![Change::default(); plan.changes.len()];
    for (at, step) in plan.steps.iter().enumerate() {
        let Some(sum) = sums.get_mut(step.change) else { return confirm(false, format!("step {at}"), "change") };
        sum.launched += step.launches.iter().map(|launch| launch.choice.price.hourly).sum();
        if let Some(drain) = &step.drain {
            sum.removed += drain.price.hourly;
            sum.evictions += step.moves.len();
        }
    }
    plan.changes.iter().zip(sums).enumerate().try_for_each(|(at, (change, sum))| {
        confirm(*change == Change { one_off: change.one_off, ..sum }, format!("change {at}"), "sum of its steps")
    })
}

fn confirm(is_right: bool, subject: impl Display, field: &'static str) -> Result<(), Fault> {
    if is_right { Ok(()) } else { Err(Fault::Misstated { subject: subject.to_string(), field }) }
}
