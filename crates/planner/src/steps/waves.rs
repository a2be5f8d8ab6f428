//! Cuts drains into waves that fit the budgets.

use tenon_model::BudgetUse;

use crate::problem::{HostId, Problem};

/// The wave being filled.
pub struct Waves<'p> {
    problem: &'p Problem<'p>,
    pub current: u32,
    pools: Vec<PoolWave>,
}

#[derive(Clone, Default)]
struct PoolWave {
    /// A budget in percent is never taken of more nodes than the pool has today.
    nodes_today: u32,
    at_start: BudgetUse,
    at_end: BudgetUse,
    drains: u32,
    /// The tightest allowance among the reasons in this wave, since every drain counts against all of them.
    allowed: u32,
}

impl<'p> Waves<'p> {
    pub fn new(problem: &'p Problem<'p>) -> Self {
        let mut pools = vec![PoolWave { allowed: u32::MAX, ..PoolWave::default() }; problem.pools.len()];
        for host in &problem.hosts[..problem.machines] {
            let (Some(pool), Some(machine)) = (host.pool, host.machine()) else { continue };
            let pool = &mut pools[pool];
            pool.at_start.count(machine);
            pool.nodes_today = pool.at_start.total;
            // A deleting node is gone by the second wave, unless something holds it.
            if !machine.is_deleting()
                || host.movables.len() < machine.pods.iter().filter(|pod| pod.needs_home()).count()
            {
                pool.at_end.count(machine);
            }
        }
        Self { problem, current: 1, pools }
    }

    /// Whether the wave has room for draining the machine.
    pub fn admits(&self, host: HostId) -> bool {
        self.problem.hosts[host].pool.is_some_and(|pool| self.pools[pool].drains < self.allowance(host, pool))
    }

    /// Whether the machine's pool has had a drain in this wave, so that the next wave would be different.
    pub fn is_busy(&self, host: HostId) -> bool {
        self.problem.hosts[host].pool.is_some_and(|pool| self.pools[pool].drains > 0)
    }

    pub fn count_drain(&mut self, host: HostId) {
        let (Some(pool), Some(machine)) = (self.problem.hosts[host].pool, self.problem.hosts[host].machine()) else {
            return;
        };
        let (allowed, mut own) = (self.allowance(host, pool), BudgetUse::default());
        own.count(machine);
        let pool = &mut self.pools[pool];
        (pool.allowed, pool.drains) = (allowed, pool.drains + 1);
        let BudgetUse { total, used, unready } = pool.at_end;
        pool.at_end = BudgetUse { total: total - own.total, used: used - own.used, unready: unready - own.unready };
    }

    pub fn count_launch(&mut self, offer: HostId) {
        self.problem.hosts[offer].pool.iter().for_each(|&pool| self.pools[pool].at_end.total += 1);
    }

    pub fn advance(&mut self) {
        self.current += 1;
        for pool in &mut self.pools {
            pool.at_start = BudgetUse { total: pool.at_end.total.min(pool.nodes_today), ..pool.at_end };
            (pool.drains, pool.allowed) = (0, u32::MAX);
        }
    }

    fn allowance(&self, host: HostId, pool: usize) -> u32 {
        let (reason, wave) = (self.problem.hosts[host].reason(), &self.pools[pool]);
        self.problem.pools[pool]
            .spec
            .allowed_disruptions(reason, wave.at_start, self.problem.request.now)
            .min(wave.allowed)
    }
}
