//! A fleet with pods on it, and the reversible edits that the search makes to it.

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use tenon_model::Money;

use super::constraints::{Latitude, Watch};
use super::gathering::Gathering;
use super::task::Task;
use super::waiting::Waiting;
use super::{Bin, Solution, Status};
use crate::bound::Values;
use crate::problem::{ClassId, Problem, SiteId};
use crate::tally::{Spot, Tally};

/// What the search minimises, the first field foremost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Score {
    /// Urgency of the pods without a place.
    pub unplaced: i64,
    /// Urgency of the machines that must be replaced and stay.
    pub overdue: i64,
    /// Cost of the nodes that run and of gathered workloads, and the hurdle of each node that is drained.
    pub cost: Money,
    /// The pods of the drained nodes.
    pub restarts: i64,
}

#[derive(Clone, Copy)]
enum Edit {
    Pod { bin: usize, class: ClassId, sign: i32 },
    Drain { bin: usize, sign: i32 },
    Launch { bin: usize, offer: SiteId, sign: i32 },
    Resize { bin: usize, from: SiteId },
    Recast { from: ClassId, to: ClassId },
}

/// One point of the search.
pub struct State<'t> {
    pub problem: &'t Problem<'t>,
    pub task: &'t Task<'t>,
    pub values: &'t Values,
    /// The machines under their site numbers, then launches.
    pub bins: Vec<Bin>,
    /// What each bin has left.
    pub free: Vec<Vec<i64>>,
    /// The value of the pods on each bin that could be elsewhere.
    pub carried: Vec<f64>,
    /// For each class, the bin of each placed pod.
    pub hosts: Vec<Vec<usize>>,
    pub waiting: Waiting,
    pub tally: Tally<'t>,
    pub watch: Watch,
    pub gathering: Gathering<'t>,
    pub latitude: Latitude,
    pub usage: Vec<Vec<i64>>,
    pub score: Score,
    /// Rises as slack gathers on fewer nodes, which is how one of them gets to shrink or go.
    pub concentration: f64,
    pub random: Xoshiro256PlusPlus,
    /// Effort so far, in units of about one probe.
    pub work: u64,
    /// The value of all pods that the search might place.
    pub total_value: f64,
    /// Saves the fill an allocation for each pod.
    pub scratch: Vec<f64>,
    closed: Vec<usize>,
    journal: Vec<Edit>,
    clock: u32,
}

impl<'t> State<'t> {
    /// The cluster as it is, with the task's homeless pods waiting.
    pub fn new(task: &'t Task<'t>, values: &'t Values, seed: u64) -> Self {
        let problem = task.problem;
        let machines = &problem.sites[..problem.machines];
        let status = |site: SiteId| if machines[site].is_deleting() { Status::Leaving } else { Status::Kept };
        let own =
            |site: SiteId| machines[site].movers.iter().map(|mover| values.goods[problem.classes[mover.class].good]);
        let mut state = Self {
            problem,
            task,
            values,
            bins: (0..machines.len())
                .map(|site| Bin { site, status: status(site), pods: Vec::new(), since: 0 })
                .collect(),
            free: machines.iter().map(|site| site.room.clone()).collect(),
            carried: (0..machines.len()).map(|site| own(site).sum()).collect(),
            hosts: vec![Vec::new(); problem.classes.len()],
            waiting: Waiting::new(problem),
            tally: task.tally.clone(),
            watch: Watch::new(problem.hard.groups.len()),
            gathering: Gathering::new(problem),
            latitude: Latitude::default(),
            usage: task.usage.clone(),
            score: Score {
                unplaced: 0,
                overdue: machines.iter().map(|site| site.overdue).sum(),
                cost: machines.iter().filter(|s| !s.is_deleting()).map(|site| site.cost).sum(),
                restarts: 0,
            },
            concentration: 0.0,
            random: Xoshiro256PlusPlus::seed_from_u64(seed),
            work: 0,
            total_value: task.supply.iter().zip(&values.goods).map(|(pods, value)| pods * value).sum::<f64>() + 1e-12,
            scratch: Vec::new(),
            closed: Vec::new(),
            journal: Vec::new(),
            clock: 0,
        };
        for (class, &count) in task.homeless.iter().enumerate() {
            (0..count).for_each(|_| state.count_waiting(class, 1));
        }
        for (class, (site, _)) in problem.homeless.iter().filter_map(|mover| Some((mover.class, mover.from?))) {
            if task.homeless[class] > 0 {
                state.score.cost += state.gathering.count(class, Spot { site, bin: site }, -1);
            }
        }
        state
    }

    /// Goes from the cluster as it is to `solution`.
    pub fn restore(&mut self, solution: &Solution) {
        let mut order: Vec<&Bin> = solution.bins.iter().collect();
        order.sort_by_key(|bin| bin.since);
        order.iter().filter(|bin| bin.status == Status::Drained).for_each(|bin| self.drain(bin.site));
        for planned in order.into_iter().filter(|bin| !bin.pods.is_empty()) {
            let bin = if planned.status == Status::Launched { self.launch(planned.site) } else { planned.site };
            planned.pods.iter().for_each(|&class| self.place(bin, class));
        }
        self.commit();
    }

    pub fn spot(&self, bin: usize) -> Spot {
        Spot { site: self.bins[bin].site, bin }
    }

    pub fn is_open(&self, bin: usize) -> bool {
        matches!(self.bins[bin].status, Status::Kept | Status::Launched)
    }

    /// Dollars per hour that having the bin would cost if nothing were prepaid: the measure of its size.
    pub fn cost_of(&self, bin: usize) -> f64 {
        let site = &self.problem.sites[self.bins[bin].site];
        Money(site.cost.0 + site.paid.0).dollars()
    }

    /// The price of the resources that the bin has left.
    pub fn slack(&self, bin: usize) -> f64 {
        self.free[bin].iter().zip(&self.values.prices).map(|(&free, price)| free as f64 * price).sum()
    }

    /// Puts a waiting pod on the bin.
    pub fn place(&mut self, bin: usize, class: ClassId) {
        self.record(Edit::Pod { bin, class, sign: 1 });
    }

    /// Makes a placed pod wait again.
    pub fn lift(&mut self, bin: usize, class: ClassId) {
        self.record(Edit::Pod { bin, class, sign: -1 });
    }

    pub fn lift_all(&mut self, bin: usize) {
        while let Some(&class) = self.bins[bin].pods.last() {
            self.lift(bin, class);
        }
    }

    /// Gives up a machine. Its own pods wait, and so do those placed on it.
    pub fn drain(&mut self, bin: usize) {
        self.lift_all(bin);
        self.record(Edit::Drain { bin, sign: 1 });
    }

    /// Keeps a drained machine after all, and returns the bins that its pods were taken back from.
    pub fn undrain(&mut self, bin: usize) -> Vec<usize> {
        let mut classes: Vec<ClassId> = self.problem.sites[bin].movers.iter().map(|mover| mover.class).collect();
        classes.sort_unstable();
        let mut vacated = Vec::new();
        for same in classes.chunk_by(|a, b| a == b) {
            let class = same[0];
            while (self.waiting.of_class(class) as usize) < same.len() {
                let Some(&host) = self.hosts[class].last() else { break };
                self.lift(host, class);
                vacated.push(host);
            }
        }
        self.record(Edit::Drain { bin, sign: -1 });
        vacated.sort_unstable();
        vacated.dedup();
        vacated
    }

    /// Adds an empty node.
    pub fn launch(&mut self, offer: SiteId) -> usize {
        let bin = self.closed.last().copied().unwrap_or_else(|| {
            self.bins.push(Bin { site: offer, status: Status::Closed, pods: Vec::new(), since: 0 });
            self.free.push(Vec::new());
            self.carried.push(0.0);
            self.closed.push(self.bins.len() - 1);
            self.bins.len() - 1
        });
        self.record(Edit::Launch { bin, offer, sign: 1 });
        bin
    }

    /// Takes a launch back. Its pods wait.
    pub fn dissolve(&mut self, bin: usize) {
        self.lift_all(bin);
        self.record(Edit::Launch { bin, offer: self.bins[bin].site, sign: -1 });
    }

    /// Changes a launch to an offer with the same footprint that holds its pods.
    pub fn resize(&mut self, bin: usize, offer: SiteId) {
        self.journal.push(Edit::Resize { bin, from: self.bins[bin].site });
        self.change_offer(bin, offer);
    }

    /// Makes a waiting pod one of another class.
    pub fn recast(&mut self, from: ClassId, to: ClassId) {
        self.record(Edit::Recast { from, to });
    }

    /// Whether the bin may gain pods.
    pub fn takes_pods(&self, bin: usize) -> bool {
        self.is_open(bin) && self.task.is_closed.get(bin) != Some(&true)
    }

    /// A point to come back to.
    pub fn mark(&self) -> usize {
        self.journal.len()
    }

    pub fn undo_to(&mut self, mark: usize) {
        while self.journal.len() > mark {
            match self.journal.pop() {
                Some(Edit::Pod { bin, class, sign }) => self.count_placed(bin, class, -sign),
                Some(Edit::Drain { bin, sign }) => self.count_drain(bin, -sign),
                Some(Edit::Launch { bin, offer, sign }) => self.count_launch(bin, offer, -sign),
                Some(Edit::Resize { bin, from }) => self.change_offer(bin, from),
                Some(Edit::Recast { from, to }) => self.count_recast(to, from),
                None => {}
            }
        }
    }

    /// Forgets the way back.
    pub fn commit(&mut self) {
        for edit in self.journal.drain(..) {
            if let Edit::Drain { bin, sign: 1 } | Edit::Launch { bin, sign: 1, .. } = edit {
                self.clock += 1;
                self.bins[bin].since = self.clock;
            }
        }
    }

    pub fn solution(&self) -> Solution {
        Solution { bins: self.bins.clone(), score: self.score }
    }

    fn record(&mut self, edit: Edit) {
        self.journal.push(edit);
        match edit {
            Edit::Pod { bin, class, sign } => self.count_placed(bin, class, sign),
            Edit::Drain { bin, sign } => self.count_drain(bin, sign),
            Edit::Launch { bin, offer, sign } => self.count_launch(bin, offer, sign),
            Edit::Resize { .. } => {}
            Edit::Recast { from, to } => self.count_recast(from, to),
        }
    }

    fn count_placed(&mut self, bin: usize, class: ClassId, sign: i32) {
        self.work += 12;
        self.count_waiting(class, -sign);
        self.count_pod(class, bin, sign, true);
        self.score.cost += self.gathering.count(class, self.spot(bin), sign);
        let request = self.problem.request_of(class);
        self.free[bin].iter_mut().zip(request).for_each(|(free, size)| *free -= i64::from(sign) * size);
        if self.problem.has_burst {
            let site = &self.problem.sites[self.bins[bin].site];
            let load = site.room[0] - self.free[bin][0];
            self.score.cost += site.surcharge(load) - site.surcharge(load - i64::from(sign) * request[0]);
        }
        self.concentration -= self.concentration_of(bin);
        self.carried[bin] += f64::from(sign) * self.values.goods[self.problem.classes[class].good];
        self.concentration += self.concentration_of(bin);
        for (list, entry) in [(&mut self.bins[bin].pods, class), (&mut self.hosts[class], bin)] {
            if sign > 0 {
                list.push(entry);
            } else if let Some(at) = list.iter().rposition(|&known| known == entry) {
                list.swap_remove(at);
            }
        }
    }

    fn count_drain(&mut self, bin: usize, sign: i32) {
        let site = &self.problem.sites[bin];
        self.work += 8 * site.residents.len() as u64;
        self.bins[bin].status = if sign > 0 { Status::Drained } else { Status::Kept };
        site.residents.iter().for_each(|&class| self.count_pod(class, bin, -sign, false));
        for mover in &site.movers {
            self.count_waiting(mover.class, sign);
            self.score.cost += self.gathering.count(mover.class, Spot { site: bin, bin }, -sign);
        }
        self.score.restarts += i64::from(sign) * site.movers.len() as i64;
        self.score.cost += Money(i64::from(sign) * (site.hurdle - site.cost).0);
        self.score.overdue -= i64::from(sign) * site.overdue;
        self.concentration -= f64::from(sign) * self.concentration_of(bin);
        if self.task.frees_limits {
            self.problem.charge(&mut self.usage, bin, i64::from(-sign));
        }
    }

    fn count_launch(&mut self, bin: usize, offer: SiteId, sign: i32) {
        let (problem, site) = (self.problem, &self.problem.sites[offer]);
        self.work += 10;
        if sign > 0 {
            self.closed.retain(|&other| other != bin);
            self.free[bin].clone_from(&site.room);
            self.carried[bin] = 0.0;
        } else {
            self.closed.push(bin);
        }
        (self.bins[bin].site, self.bins[bin].status) =
            (offer, if sign > 0 { Status::Launched } else { Status::Closed });
        self.tally.count_node(Spot { site: offer, bin }, sign, |scope| self.watch.suspect_scope(&problem.hard, scope));
        site.residents.iter().for_each(|&class| self.count_pod(class, bin, sign, false));
        self.score.cost += Money(i64::from(sign) * site.cost.0);
        problem.charge(&mut self.usage, offer, i64::from(sign));
    }

    fn change_offer(&mut self, bin: usize, offer: SiteId) {
        self.count_surcharge(bin, -1);
        let changes_zone = self.problem.zones[offer] != self.problem.zones[self.bins[bin].site];
        for (site, sign) in [(self.bins[bin].site, -1), (offer, 1)] {
            self.bins[bin].site = site;
            for &class in self.bins[bin].pods.iter().filter(|_| changes_zone) {
                self.score.cost += self.gathering.count(class, Spot { site, bin }, sign as i32);
            }
            self.free[bin].iter_mut().zip(&self.problem.sites[site].room).for_each(|(free, room)| *free += sign * room);
            self.score.cost += Money(sign * self.problem.sites[site].cost.0);
            self.concentration += sign as f64 * self.concentration_of(bin);
            self.problem.charge(&mut self.usage, site, sign);
        }
        self.count_surcharge(bin, 1);
    }

    fn count_surcharge(&mut self, bin: usize, sign: i64) {
        if self.problem.has_burst {
            let site = &self.problem.sites[self.bins[bin].site];
            self.score.cost += Money(sign * site.surcharge(site.room[0] - self.free[bin][0]).0);
        }
    }

    fn count_recast(&mut self, from: ClassId, to: ClassId) {
        self.count_waiting(to, 1);
        self.count_waiting(from, -1);
    }

    fn count_waiting(&mut self, class: ClassId, sign: i32) {
        self.waiting.count(self.problem, self.values, class, sign);
        self.watch.count_waiting(&self.problem.hard, class, sign);
        self.score.cost += self.gathering.count_waiting(class, sign);
        self.score.unplaced += i64::from(sign) * self.task.urgency[class];
    }

    fn count_pod(&mut self, class: ClassId, bin: usize, sign: i32, is_new: bool) {
        let (spot, task, watch) = (self.spot(bin), self.task, &mut self.watch);
        self.tally.count_pod(class, spot, sign, is_new, |group, domain, before, after| {
            watch.note(task, group, domain, before, after);
        });
    }

    fn concentration_of(&self, bin: usize) -> f64 {
        match self.task.may_drain.get(bin) {
            // A node that stays anyway is always the better place for a pod.
            Some(false) => 2.0 * self.carried[bin],
            _ => self.carried[bin] * self.carried[bin] / (self.cost_of(bin) + 1e-6),
        }
    }
}
