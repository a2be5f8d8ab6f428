//! The order of a plan's steps, and its waves against the budgets.

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{BudgetUse, Machine, Name, NodePool, Plan, Step};

use crate::Fault;
use crate::checker::Checker;

impl Checker<'_> {
    pub fn check_waves(&self, plan: &Plan) -> Result<(), Fault> {
        check_order(&plan.steps)?;
        let mut waves: BTreeMap<u32, Vec<&Step>> = BTreeMap::new();
        plan.steps.iter().for_each(|step| waves.entry(step.wave).or_default().push(step));
        self.cluster.pools.values().try_for_each(|pool| self.check_budgets(pool, plan, &waves))
    }

    /// Each wave is judged by the size that the pool has when it starts.
    fn check_budgets(&self, pool: &NodePool, plan: &Plan, waves: &BTreeMap<u32, Vec<&Step>>) -> Result<(), Fault> {
        let mut remaining: BTreeMap<&Name, &Machine> = self.machines_of(pool).map(|m| (m.name, m)).collect();
        let leaving: BTreeSet<&Name> = plan.leaving.iter().map(|leaving| &leaving.node).collect();
        let mut launched = 0;
        for (&wave, steps) in waves {
            if wave > 1 {
                remaining.retain(|name, _| !leaving.contains(name));
            }
            let mut nodes = BudgetUse { total: launched, ..BudgetUse::default() };
            remaining.values().for_each(|machine| nodes.count(machine));
            let drains = steps.iter().flat_map(|step| &step.drain);
            let reasons = drains.filter_map(|drain| Some(self.reason(remaining.remove(&drain.node)?, drain)));
            let allowance = |reason| pool.allowed_disruptions(reason, nodes, self.request.now);
            // A disruption counts against the budgets of every reason, so the tightest must start first.
            let mut allowances: Vec<u32> = reasons.map(allowance).collect();
            allowances.sort_unstable();
            if let Some((_, allowed)) = (0..).zip(allowances).find(|(running, allowed)| running >= allowed) {
                return Err(Fault::OverBudget { pool: pool.name.clone(), wave, allowed });
            }
            let launches = steps.iter().flat_map(|step| &step.launches);
            launched += launches.map(|launch| u32::from(launch.pool == pool.name)).sum::<u32>();
        }
        Ok(())
    }
}

fn check_order(steps: &[Step]) -> Result<(), Fault> {
    for (at, step) in steps.iter().enumerate() {
        let problem = if step.drain.is_some() == (step.wave == 0) {
            "must be in wave 0 exactly if it drains nothing"
        } else if step.after.iter().any(|earlier| *earlier >= at) {
            "waits for a step that does not come before it"
        } else if step.after.iter().any(|earlier| steps[*earlier].wave > step.wave) {
            "waits for a step of a later wave"
        } else {
            continue;
        };
        return Err(Fault::Misordered { step: at, problem });
    }
    Ok(())
}
