//! Groups steps into changes, and judges what each is worth.

use tenon_model::{Change, Money};

use super::Stage;
use super::draft::{CONSOLIDATION_LEEWAY, Draft};
use super::replay::Obstacle;
use crate::problem::{ClassId, HostId};

/// The sums of one change.
#[derive(Clone, Default)]
pub(super) struct Account {
    pub change: Change,
    /// What it takes off the objective. If it retires a machine, what its other drains do.
    pub gain: Money,
    pub provisions: bool,
    pub retires: bool,
}

impl Account {
    /// The share by which each of its launches may turn out dearer, and the change still pay.
    pub fn leeway(&self) -> f64 {
        (self.gain.dollars() / self.change.launched.dollars().max(1e-9)).clamp(0.0, CONSOLIDATION_LEEWAY)
    }
}

impl Draft<'_> {
    /// The drains that only save money, in the changes that do not pay. One that provisions and retires nothing is for
    /// the caller to judge.
    pub fn unprofitable(&self) -> Vec<(HostId, Obstacle)> {
        let (changes, accounts) = self.accounts();
        let pays = |account: &Account| (account.provisions && !account.retires) || account.gain > Money::ZERO;
        let mut faults: Vec<_> =
            accounts.iter().map(|account| (!pays(account)).then_some(Obstacle::NotWorthIt)).collect();
        let voluntary = || self.stages.iter().zip(changes.iter().copied()).filter(|(stage, _)| !self.retires(stage));
        for (stage, change) in voluntary().filter(|(_, change)| !accounts[*change].provisions) {
            // The choice that `minValues` asks for must lie among offerings that cost less than what is replaced.
            let options = stage.launches.iter().flat_map(|&bin| self.options(bin, stage, None));
            let dear =
                options.skip(1).find(|&offer| self.problem.hosts[offer].billed() >= accounts[change].change.removed);
            faults[change] = faults[change].or(dear.map(Obstacle::DearOption));
        }
        voluntary().filter_map(|(stage, change)| stage.source.zip(faults[change])).collect()
    }

    /// The drains of stand-ins whose pods go to launches in a pool that is no heavier, which earns no bonus.
    pub fn needless_returns(&self) -> Vec<(HostId, Obstacle)> {
        let problem = self.problem;
        let is_needless = |stage: &Stage, host: HostId| {
            let mut launches =
                stage.moves.iter().map(|&(_, bin)| self.bins[bin].host).filter(|&to| to >= problem.machines);
            problem.hosts[host].is_recalled && launches.any(|to| problem.weight_of(to) <= problem.weight_of(host))
        };
        let drains = self.stages.iter().filter_map(|stage| stage.source.filter(|&host| is_needless(stage, host)));
        drains.map(|host| (host, Obstacle::NotWorthIt)).collect()
    }

    /// Whether the stage drains a machine that must be replaced.
    pub(super) fn retires(&self, stage: &Stage) -> bool {
        stage.source.is_some_and(|host| self.problem.hosts[host].overdue > 0)
    }

    /// What the pods that the stages bring add to the bill for the bin. Reserved room burns nothing.
    pub fn billed_surcharge(&self, bin: usize) -> Money {
        let (problem, host) = (self.problem, &self.problem.hosts[self.bins[bin].host]);
        let pods = self.bins[bin].pods.iter().filter(|&&class| host.burst.is_some() && problem.is_real(class));
        host.surcharge(pods.map(|&class| problem.classes[class].pod.shape.requests.cpu).sum())
    }

    /// Makes the last launches pay their price that counted on the commitment of a machine which stays after all.
    pub(super) fn settle_quotas(&mut self) {
        let (problem, mut left) = (self.problem, self.problem.quotas_without(self.drained()));
        for &bin in self.stages.iter().flat_map(|stage| &stage.launches) {
            let offer = self.bins[bin].host;
            match problem.hosts[offer].draw {
                Some(draw) if draw.uses <= left[draw.quota] => left[draw.quota] -= draw.uses,
                Some(_) => self.bins[bin].host = problem.at_full_price(offer).unwrap_or(offer),
                None => {}
            }
        }
    }

    /// Charges each stage for what its moves add to the cost of burstable nodes.
    pub(super) fn charge_surcharges(&mut self) {
        let (problem, mut loads) = (self.problem, vec![0; self.bins.len()]);
        for stage in self.stages.iter_mut().filter(|_| problem.has_burst) {
            stage.surcharge = Money::ZERO;
            for &(movable, bin) in &stage.moves {
                let (host, before) = (&problem.hosts[self.bins[bin].host], loads[bin]);
                loads[bin] += problem.request_of(movable.class)[0];
                stage.surcharge += host.surcharge(loads[bin]) - host.surcharge(before);
            }
        }
    }

    pub(super) fn gain_of(&self, stage: &Stage) -> Money {
        let hosts = &self.problem.hosts;
        let saved = stage.source.map_or(Money::ZERO, |host| hosts[host].cost - hosts[host].hurdle);
        saved - stage.surcharge - stage.launches.iter().map(|&bin| hosts[self.bins[bin].host].cost).sum()
    }

    /// The change of each stage, and each change's sums. Stages that use the same launch belong together.
    pub(super) fn accounts(&self) -> (Vec<usize>, Vec<Account>) {
        fn root(parents: &mut [usize], mut at: usize) -> usize {
            while parents[at] != at {
                parents[at] = parents[parents[at]];
                at = parents[at];
            }
            at
        }
        let mut parents: Vec<usize> = (0..self.stages.len()).collect();
        let mut launched_by = vec![None; self.bins.len()];
        for (at, stage) in self.stages.iter().enumerate() {
            stage.launches.iter().for_each(|&bin| launched_by[bin] = Some(at));
            for other in stage.moves.iter().filter_map(|&(_, bin)| launched_by[bin]) {
                let (a, b) = (root(&mut parents, at), root(&mut parents, other));
                parents[a.max(b)] = a.min(b);
            }
        }
        let (mut changes, mut accounts) = (Vec::new(), Vec::<Account>::new());
        for (at, stage) in self.stages.iter().enumerate() {
            let change = changes.get(root(&mut parents, at)).copied().unwrap_or(accounts.len());
            accounts.resize_with(accounts.len().max(change + 1), Account::default);
            changes.push(change);
            let account = &mut accounts[change];
            account.gain += self.gain_of(stage);
            account.provisions |= stage.source.is_none();
            account.retires |= self.retires(stage);
            for &bin in &stage.launches {
                let host = &self.problem.hosts[self.bins[bin].host];
                account.change.launched += host.billed() + self.billed_surcharge(bin);
                account.change.one_off += host.one_off;
            }
            if let Some(host) = stage.source.map(|host| &self.problem.hosts[host]) {
                account.change.removed += host.billed();
                account.change.one_off += host.one_off;
                account.change.evictions += host.restarts();
            }
        }
        if accounts.iter().any(|account| account.retires) {
            self.judge_voluntary_drains(&changes, &mut accounts);
        }
        (changes, accounts)
    }

    /// Leaves the changes that retire a machine with the gain of their other drains. Those pay for what the launches
    /// cost beyond the cheapest that would hold the pods that have to move.
    fn judge_voluntary_drains(&self, changes: &[usize], accounts: &mut [Account]) {
        let hosts = &self.problem.hosts;
        let mut forced: Vec<Vec<ClassId>> = vec![Vec::new(); self.bins.len()];
        for (stage, &change) in self.stages.iter().zip(changes) {
            if accounts[change].retires && (stage.source.is_none() || self.retires(stage)) {
                accounts[change].gain += stage.surcharge - stage.source.map_or(Money::ZERO, |host| hosts[host].cost);
                stage.moves.iter().for_each(|&(movable, bin)| forced[bin].push(movable.class));
            }
        }
        for (stage, &change) in self.stages.iter().zip(changes) {
            for &bin in stage.launches.iter().filter(|&&bin| !forced[bin].is_empty()) {
                accounts[change].gain += self.least_cost(bin, &forced[bin]);
            }
        }
    }

    /// The least that a launch could cost with only these of its pods, beyond what they are surcharged on it now.
    fn least_cost(&self, bin: usize, pods: &[ClassId]) -> Money {
        let (problem, choice) = (self.problem, self.bins[bin].host);
        let (own, stands_in) = (&problem.hosts[choice], problem.stand_in_test(choice, pods));
        let offers = own.pool.iter().flat_map(|&pool| &problem.pools[pool].offers).copied();
        let cheaper = offers.take_while(|&offer| problem.hosts[offer].cost < own.cost);
        let fitting = cheaper.filter(|&offer| problem.hosts[offer].draws_within(own) && stands_in(offer));
        let surcharge = problem.surcharge(choice, pods);
        fitting.map(|offer| problem.cost_with(offer, pods) - surcharge).fold(own.cost, Money::min)
    }
}
