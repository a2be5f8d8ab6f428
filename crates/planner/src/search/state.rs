//! A fleet with pods on it, and the reversible edits that the search makes to it.

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use tenon_model::Money;

use super::constraints::{Relaxations, Violations};
use super::gathering::Gathering;
use super::task::Task;
use super::waiting::Waiting;
use super::{Bin, Solution, Status};
use crate::bound::Values;
use crate::problem::{ClassId, HostId, Problem};
use crate::tally::{Location, Tally};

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
    /// The part of the cost that is hurdles.
    pub hurdles: Money,
}

#[derive(Clone, Copy)]
enum Edit {
    Pod { bin: usize, class: ClassId, sign: i32 },
    Drain { bin: usize, sign: i32 },
    Launch { bin: usize, offer: HostId, sign: i32 },
    Resize { bin: usize, from: HostId },
    Recast { from: ClassId, to: ClassId },
}

/// One point of the search.
pub struct State<'t> {
    pub problem: &'t Problem<'t>,
    pub task: &'t Task<'t>,
    pub values: &'t Values,
    /// The machines under their host numbers, then launches.
    pub bins: Vec<Bin>,
    /// What each bin has left.
    pub free: Vec<Vec<i64>>,
    /// The value of the pods on each bin that could be elsewhere.
    pub carried: Vec<f64>,
    /// For each class, the bin of each placed pod.
    pub bins_of: Vec<Vec<usize>>,
    pub waiting: Waiting,
    pub tally: Tally<'t>,
    pub violations: Violations,
    pub gathering: Gathering<'t>,
    pub relaxations: Relaxations,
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
        let machines = &problem.hosts[..problem.machines];
        let status = |host: HostId| if machines[host].is_deleting() { Status::Leaving } else { Status::Kept };
        let own = |host: HostId| {
            machines[host].movables.iter().map(|movable| values.profiles[problem.classes[movable.class].profile])
        };
        let mut state = Self {
            problem,
            task,
            values,
            bins: (0..machines.len())
                .map(|host| Bin { host, status: status(host), pods: Vec::new(), since: 0 })
                .collect(),
            free: machines.iter().map(|host| host.room.clone()).collect(),
            carried: (0..machines.len()).map(|host| own(host).sum()).collect(),
            bins_of: vec![Vec::new(); problem.classes.len()],
            waiting: Waiting::new(problem),
            tally: task.tally.clone(),
            violations: Violations::new(problem.hard.groups.len()),
            gathering: Gathering::new(problem),
            relaxations: Relaxations::default(),
            usage: task.usage.clone(),
            score: Score {
                unplaced: 0,
                overdue: machines.iter().map(|host| host.overdue).sum(),
                cost: machines.iter().filter(|s| !s.is_deleting()).map(|host| host.cost).sum(),
                restarts: 0,
                hurdles: Money::ZERO,
            },
            concentration: 0.0,
            random: Xoshiro256PlusPlus::seed_from_u64(seed),
            work: 0,
            total_value: task.supply.iter().zip(&values.profiles).map(|(pods, value)| pods * value).sum::<f64>()
                + 1e-12,
            scratch: Vec::new(),
            closed: Vec::new(),
            journal: Vec::new(),
            clock: 0,
        };
        for (class, &count) in task.homeless.iter().enumerate() {
            (0..count).for_each(|_| state.count_waiting(class, 1));
        }
        for (class, (host, _)) in problem.homeless.iter().filter_map(|movable| Some((movable.class, movable.from?))) {
            if task.homeless[class] > 0 {
                state.score.cost += state.gathering.count(class, Location { host, bin: host }, -1);
            }
        }
        state
    }

    /// Goes from the cluster as it is to `solution`.
    pub fn restore(&mut self, solution: &Solution) {
        let mut order: Vec<&Bin> = solution.bins.iter().collect();
        order.sort_by_key(|bin| bin.since);
        order.iter().filter(|bin| bin.status == Status::Drained).for_each(|bin| self.drain(bin.host));
        for planned in order.into_iter().filter(|bin| !bin.pods.is_empty()) {
            let bin = if planned.status == Status::Launched { self.launch(planned.host) } else { planned.host };
            planned.pods.iter().for_each(|&class| self.place(bin, class));
        }
        self.commit();
    }

    pub fn location(&self, bin: usize) -> Location {
        Location { host: self.bins[bin].host, bin }
    }

    pub fn is_open(&self, bin: usize) -> bool {
        matches!(self.bins[bin].status, Status::Kept | Status::Launched)
    }

    /// Dollars per hour that having the bin would cost if nothing were prepaid: the measure of its size.
    pub fn cost_of(&self, bin: usize) -> f64 {
        let host = &self.problem.hosts[self.bins[bin].host];
        Money(host.cost.0 + host.paid.0).dollars()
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
        let mut classes: Vec<ClassId> = self.problem.hosts[bin].movables.iter().map(|movable| movable.class).collect();
        classes.sort_unstable();
        let mut vacated = Vec::new();
        for same in classes.chunk_by(|a, b| a == b) {
            let class = same[0];
            while (self.waiting.of_class(class) as usize) < same.len() {
                let Some(&holder) = self.bins_of[class].last() else { break };
                self.lift(holder, class);
                vacated.push(holder);
            }
        }
        self.record(Edit::Drain { bin, sign: -1 });
        vacated.sort_unstable();
        vacated.dedup();
        vacated
    }

    /// Adds an empty node.
    pub fn launch(&mut self, offer: HostId) -> usize {
        let bin = self.closed.last().copied().unwrap_or_else(|| {
            self.bins.push(Bin { host: offer, status: Status::Closed, pods: Vec::new(), since: 0 });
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
        self.record(Edit::Launch { bin, offer: self.bins[bin].host, sign: -1 });
    }

    /// Changes a launch to an offer with the same footprint that holds its pods.
    pub fn resize(&mut self, bin: usize, offer: HostId) {
        self.journal.push(Edit::Resize { bin, from: self.bins[bin].host });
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
        self.score.cost += self.gathering.count(class, self.location(bin), sign);
        let request = self.problem.request_of(class);
        self.free[bin].iter_mut().zip(request).for_each(|(free, size)| *free -= i64::from(sign) * size);
        if self.problem.has_burst {
            let host = &self.problem.hosts[self.bins[bin].host];
            let load = host.room[0] - self.free[bin][0];
            self.score.cost += host.surcharge(load) - host.surcharge(load - i64::from(sign) * request[0]);
        }
        self.concentration -= self.concentration_of(bin);
        self.carried[bin] += f64::from(sign) * self.values.profiles[self.problem.classes[class].profile];
        self.concentration += self.concentration_of(bin);
        for (list, entry) in [(&mut self.bins[bin].pods, class), (&mut self.bins_of[class], bin)] {
            if sign > 0 {
                list.push(entry);
            } else if let Some(at) = list.iter().rposition(|&known| known == entry) {
                list.swap_remove(at);
            }
        }
    }

    fn count_drain(&mut self, bin: usize, sign: i32) {
        let host = &self.problem.hosts[bin];
        self.work += 8 * host.residents.len() as u64;
        self.bins[bin].status = if sign > 0 { Status::Drained } else { Status::Kept };
        host.residents.iter().for_each(|&class| self.count_pod(class, bin, -sign, false));
        for movable in &host.movables {
            self.count_waiting(movable.class, sign);
            self.score.cost += self.gathering.count(movable.class, Location { host: bin, bin }, -sign);
        }
        self.score.restarts += i64::from(sign) * host.restarts() as i64;
        self.score.cost += Money(i64::from(sign) * (host.hurdle - host.cost).0);
        self.score.hurdles += Money(i64::from(sign) * host.hurdle.0);
        self.score.overdue -= i64::from(sign) * host.overdue;
        self.concentration -= f64::from(sign) * self.concentration_of(bin);
        if self.task.frees_limits {
            self.problem.charge(&mut self.usage, bin, i64::from(-sign));
        }
    }

    fn count_launch(&mut self, bin: usize, offer: HostId, sign: i32) {
        let (problem, host) = (self.problem, &self.problem.hosts[offer]);
        self.work += 10;
        if sign > 0 {
            self.closed.retain(|&other| other != bin);
            self.free[bin].clone_from(&host.room);
            self.carried[bin] = 0.0;
        } else {
            self.closed.push(bin);
        }
        (self.bins[bin].host, self.bins[bin].status) =
            (offer, if sign > 0 { Status::Launched } else { Status::Closed });
        self.tally.count_node(Location { host: offer, bin }, sign, |scope| {
            self.violations.suspect_scope(&problem.hard, scope)
        });
        host.residents.iter().for_each(|&class| self.count_pod(class, bin, sign, false));
        self.score.cost += Money(i64::from(sign) * host.cost.0);
        problem.charge(&mut self.usage, offer, i64::from(sign));
    }

    fn change_offer(&mut self, bin: usize, offer: HostId) {
        self.count_surcharge(bin, -1);
        let changes_zone = self.problem.zones[offer] != self.problem.zones[self.bins[bin].host];
        for (host, sign) in [(self.bins[bin].host, -1), (offer, 1)] {
            self.bins[bin].host = host;
            for &class in self.bins[bin].pods.iter().filter(|_| changes_zone) {
                self.score.cost += self.gathering.count(class, Location { host, bin }, sign as i32);
            }
            self.free[bin].iter_mut().zip(&self.problem.hosts[host].room).for_each(|(free, room)| *free += sign * room);
            self.score.cost += Money(sign * self.problem.hosts[host].cost.0);
            self.concentration += sign as f64 * self.concentration_of(bin);
            self.problem.charge(&mut self.usage, host, sign);
        }
        self.count_surcharge(bin, 1);
    }

    fn count_surcharge(&mut self, bin: usize, sign: i64) {
        if self.problem.has_burst {
            let host = &self.problem.hosts[self.bins[bin].host];
            self.score.cost += Money(sign * host.surcharge(host.room[0] - self.free[bin][0]).0);
        }
    }

    fn count_recast(&mut self, from: ClassId, to: ClassId) {
        self.count_waiting(to, 1);
        self.count_waiting(from, -1);
    }

    fn count_waiting(&mut self, class: ClassId, sign: i32) {
        self.waiting.count(self.problem, self.values, class, sign);
        self.violations.count_waiting(&self.problem.hard, class, sign);
        self.score.cost += self.gathering.count_waiting(class, sign);
        self.score.unplaced += i64::from(sign) * self.task.urgency[class];
    }

    fn count_pod(&mut self, class: ClassId, bin: usize, sign: i32, is_new: bool) {
        let (location, task, violations) = (self.location(bin), self.task, &mut self.violations);
        self.tally.count_pod(class, location, sign, is_new, |group, domain, before, after| {
            violations.note(task, group, domain, before, after);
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
