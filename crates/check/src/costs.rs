//! That a plan's figures are those of the catalog, and add up.

use std::collections::BTreeMap;
use std::fmt::Display;

use tenon_model::{Change, Launch, Money, Name, Plan, Price, Resources, Step};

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
        plan.steps.iter().try_for_each(|step| self.check_drain(step))?;
        plan.launches().try_for_each(|launch| self.check_launch(launch))?;
        self.check_changes(plan)?;
        self.check_quotas(plan)?;

        let mut gains: BTreeMap<&Name, i64> = BTreeMap::new();
        for planned in plan.moves() {
            *gains.entry(&planned.to).or_default() +=
                self.cluster.pod(&planned.pod).map_or(0, |it| it.shape.requests.cpu);
        }
        let before: Money = now.clone().map(|(node, _)| self.bill_for(node, 0)).sum();
        let staying = kept.map(|(node, _)| self.bill_for(node, gains.get(node).copied().unwrap_or(0)));
        let after: Money = staying.chain(plan.launches().map(|launch| self.bill_for_launch(launch))).sum();
        let estimated = now.map(|(_, price)| price).chain(launched).any(|price| price.estimated);
        confirm(plan.cost.before == before, "the plan", "cost before")?;
        confirm(plan.cost.after == after, "the plan", "cost after")?;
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

    /// What a machine adds to the bill with so many more millicores on it.
    fn bill_for(&self, node: &Name, gained: i64) -> Money {
        let (machine, price) = (&self.machines[node], self.price_of(node).hourly);
        let credits = self.catalog.burst_of(machine).map(|burst| burst.surcharge(machine.busy_millicores() + gained));
        price - self.catalog.paid_part(machine, price) + credits.unwrap_or_default()
    }

    fn bill_for_launch(&self, launch: &Launch) -> Money {
        let pods = self.replay.host_named(&launch.name).into_iter().flat_map(|host| host.pods());
        let burst = launch.template(&launch.choice, self.cluster, self.catalog).and_then(|it| it.instance_type.burst);
        let credits = burst.map(|burst| burst.surcharge(pods.map(|pod| pod.shape.requests.cpu).sum()));
        let price = if launch.choice.prepaid.is_some() { Money::ZERO } else { launch.choice.price.hourly };
        price + credits.unwrap_or_default()
    }

    /// Launches may count on the commitment of a machine that must be replaced only if it does go.
    fn check_quotas(&self, plan: &Plan) -> Result<(), Fault> {
        let mut left = self.quotas.clone();
        let staying = plan.kept.iter().map(|kept| &self.machines[&kept.node]);
        for freed in
            staying.filter(|it| self.rules.retirement(it).is_some()).flat_map(|it| self.catalog.commitment_freed_by(it))
        {
            left.entry(freed.quota).and_modify(|left| *left -= freed.uses);
        }
        left.iter().try_for_each(|(quota, left)| confirm(*left >= 0, quota, "use"))
    }

    fn check_drain(&self, step: &Step) -> Result<(), Fault> {
        let Some(drain) = &step.drain else { return Ok(()) };
        let machine = &self.machines[&drain.node];
        confirm(machine.pool.is_some_and(|pool| pool.name == drain.pool), &drain.node, "pool")?;
        confirm(self.reason(machine, drain) == drain.reason, &drain.node, "reason")?;
        confirm(self.rules.retirement(machine) == step.retirement, &drain.node, "retirement")
    }

    fn check_launch(&self, launch: &Launch) -> Result<(), Fault> {
        let listed = |option| launch.template(option, self.cluster, self.catalog).map(|known| known.offering.price);
        confirm(launch.options().all(|option| listed(option) == Some(option.price)), &launch.name, "price")?;
        let pods = self.replay.host_named(&launch.name).into_iter().flat_map(|host| host.pods());
        let requests: Resources = pods.map(|pod| &pod.shape.requests).sum();
        confirm(requests.fits(&launch.requests), &launch.name, "sum of requests")
    }

    fn check_changes(&self, plan: &Plan) -> Result<(), Fault> {
        let mut sums = vec![Change::default(); plan.changes.len()];
        for (at, step) in plan.steps.iter().enumerate() {
            let Some(sum) = sums.get_mut(step.change) else { return confirm(false, format!("step {at}"), "change") };
            sum.launched += step.launches.iter().map(|launch| self.bill_for_launch(launch)).sum();
            if let Some(drain) = &step.drain {
                sum.removed += self.bill_for(&drain.node, 0);
                sum.evictions += step.moves.len();
            }
        }
        plan.changes.iter().zip(sums).enumerate().try_for_each(|(at, (change, sum))| {
            confirm(*change == Change { one_off: change.one_off, ..sum }, format!("change {at}"), "sum of its steps")
        })
    }
}

pub(crate) fn confirm(is_right: bool, subject: impl Display, field: &'static str) -> Result<(), Fault> {
    if is_right { Ok(()) } else { Err(Fault::Misstated { subject: subject.to_string(), field }) }
}
