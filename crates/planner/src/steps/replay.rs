//! The cluster as steps are carried out one by one, pod by pod.

use std::collections::BTreeMap;

use tenon_model::is_less_even;

use super::assign::Assignment;
use super::spot::SpotRule;
use crate::problem::topology::{GroupId, Rule};
use crate::problem::{ClassId, HostId, Movable, Problem};
use crate::search::{Bin, Status};
use crate::tally::{Location, Tally};

/// Something that a step did, and can take back.
#[derive(Clone, Copy)]
pub enum Action<'p> {
    Launch(usize),
    Move(Movable<'p>, usize),
}

/// Why a step cannot run now.
#[derive(Clone, Copy, Debug)]
pub enum Obstacle {
    /// No order of evictions keeps the rules between pods for this class.
    Topology(ClassId),
    /// It would make a preference of this class worse.
    Preference(ClassId),
    /// Left to itself, kube-scheduler might find no node for this class.
    Unsteered(ClassId),
    /// This offer cannot be launched within its pool's limits and `minValues`.
    Launch(HostId),
    /// This pool has made as many launches as `maxLaunchesPerDay` allows.
    LaunchLimit(usize),
    /// The pool's budget is used up by nodes that stay.
    Budget,
    /// The change that it belongs to does not pay.
    NotWorthIt,
    /// The options that `minValues` asks of this offer are not all cheaper than what its change removes.
    DearOption(HostId),
    /// The change that it belongs to breaks this rule for spot nodes.
    Spot(SpotRule),
    /// The change that it belongs to saves money only by a guessed price.
    Guess,
    /// It would be in the way of a machine that must be replaced.
    Later,
}

/// The state of the replay.
pub struct Replay<'p> {
    pub problem: &'p Problem<'p>,
    pub bins: Vec<Bin>,
    /// Whether each bin exists by now.
    pub is_up: Vec<bool>,
    pub tally: Tally<'p>,
    pub usage: Vec<Vec<i64>>,
    pub assignments: Vec<Assignment<'p>>,
    /// The assignments of each class, which may exchange bins.
    by_class: Vec<Vec<usize>>,
    /// What the step at hand has done so far.
    pub actions: Vec<Action<'p>>,
}

impl<'p> Replay<'p> {
    pub fn new(problem: &'p Problem<'p>, bins: Vec<Bin>, tally: Tally<'p>, assignments: Vec<Assignment<'p>>) -> Self {
        let mut by_class = vec![Vec::new(); problem.classes.len()];
        assignments.iter().enumerate().for_each(|(at, assignment)| by_class[assignment.movable.class].push(at));
        let is_up = bins.iter().map(|bin| !matches!(bin.status, Status::Launched | Status::Closed)).collect();
        Self { problem, bins, is_up, tally, usage: problem.usage_today(), assignments, by_class, actions: Vec::new() }
    }

    pub fn location(&self, bin: usize) -> Location {
        Location { host: self.bins[bin].host, bin }
    }

    /// Makes as many of the homeless pods' assignments as can be made.
    pub fn provision(&mut self, assignments: &[usize]) {
        for &assignment in assignments {
            // A launch that fails leaves its pods pending, and no others.
            let _ = self.bring_up(self.assignments[assignment].bin, None);
        }
        let mut left = self.make_moves(assignments.to_vec());
        while let Some(bin) = left.iter().find_map(|&assignment| self.helpful_launch(assignment, None)) {
            let _ = self.bring_up(bin, None);
            left = self.make_moves(left);
        }
    }

    /// Makes all of a source's assignments, or none.
    pub fn drain(&mut self, source: HostId, assignments: &[usize]) -> Result<(), Obstacle> {
        let mut launches: Vec<usize> = assignments.iter().map(|&assignment| self.assignments[assignment].bin).collect();
        loop {
            if let Err(obstacle) = launches.iter().try_for_each(|&bin| self.bring_up(bin, Some(source))) {
                self.take_back();
                return Err(obstacle);
            }
            let left = self.make_moves(assignments.to_vec());
            let Some(&stuck) = left.first() else {
                let Some(class) = self.broken_preference(source) else { return Ok(()) };
                self.take_back();
                assignments.iter().for_each(|&assignment| self.assignments[assignment].done = false);
                return Err(Obstacle::Preference(class));
            };
            // Launches come before any eviction, so one more means starting over.
            let more = left.iter().find_map(|&assignment| self.helpful_launch(assignment, Some(source)));
            self.take_back();
            assignments.iter().for_each(|&assignment| self.assignments[assignment].done = false);
            launches.push(more.ok_or(Obstacle::Topology(self.assignments[stuck].movable.class))?);
        }
    }

    /// Removes a drained node with what is left on it.
    pub fn remove(&mut self, source: HostId) {
        let (location, host) = (self.location(source), &self.problem.hosts[source]);
        host.movables
            .iter()
            .filter_map(|movable| movable.from)
            .for_each(|(_, class)| self.tally.count_resident(class, location, 1));
        self.tally.count_whole(self.problem, location, -1);
        self.problem.charge(&mut self.usage, source, -1);
        self.is_up[source] = false;
    }

    /// Launches the bin unless it is up. The step's own source no longer counts against limits.
    pub fn bring_up(&mut self, bin: usize, source: Option<HostId>) -> Result<(), Obstacle> {
        if self.is_up[bin] {
            return Ok(());
        }
        if !self.may_launch(bin, source) {
            return Err(Obstacle::Launch(self.bins[bin].host));
        }
        self.count_launch(bin, 1);
        self.actions.push(Action::Launch(bin));
        Ok(())
    }

    /// Evicts a pod and binds its replacement, unless a rule between pods objects.
    pub fn try_move(&mut self, movable: Movable<'p>, bin: usize) -> bool {
        let is_legal = self.is_up[bin] && self.is_legal(movable, bin);
        if is_legal {
            self.count_move(movable, bin, 1);
            self.actions.push(Action::Move(movable, bin));
        }
        is_legal
    }

    /// Undoes the step at hand.
    pub fn take_back(&mut self) {
        while let Some(action) = self.actions.pop() {
            match action {
                Action::Launch(bin) => self.count_launch(bin, -1),
                Action::Move(movable, bin) => self.count_move(movable, bin, -1),
            }
        }
    }

    pub fn is_legal(&mut self, movable: Movable, bin: usize) -> bool {
        self.count_departure(movable, 1);
        let mut objection = self.tally.objection(movable.class, self.location(bin));
        if let Some(host) = objection.and_then(|group| self.leaves_as_a_whole(movable, group)) {
            let problem = self.problem;
            let others = || problem.hosts[host].movables.iter().filter(|other| !std::ptr::eq(other.pod, movable.pod));
            let company =
                others().filter(|it| objection.and_then(|g| problem.hard.link(it.class, g)).is_some_and(|l| l.matches));
            let company: Vec<Movable> = company.copied().collect();
            company.iter().for_each(|&other| self.count_departure(other, 1));
            objection = self.tally.objection(movable.class, self.location(bin));
            company.iter().for_each(|&other| self.count_departure(other, -1));
        }
        self.count_departure(movable, -1);
        objection.is_none()
    }

    /// A class whose preference the step at hand has made worse, though its source need not go.
    pub fn broken_preference(&self, source: HostId) -> Option<ClassId> {
        let (problem, topology) = (self.problem, &self.problem.hard);
        let mut crossings: BTreeMap<GroupId, (ClassId, Vec<i32>)> = BTreeMap::new();
        for action in self.actions.iter().filter(|_| problem.hosts[source].overdue == 0) {
            let &Action::Move(Movable { class, .. }, bin) = action else { continue };
            if !problem.reaches(problem.classes[class].profile, self.bins[bin].host) {
                return Some(class);
            }
            for link in
                topology.links[class].iter().filter(|it| matches!(topology.groups[it.group].rule, Rule::Even { .. }))
            {
                let (scope, most) = (topology.scope_of(link.group), |at| topology.groups[link.group].range(at).1);
                let [from, to] = [source, bin].map(|bin| scope.domain_of(self.bins[bin].host, bin));
                if !scope.per_node {
                    let (_, gains) = crossings.entry(link.group).or_insert_with(|| (class, vec![0; scope.domains]));
                    from.iter().for_each(|&from| gains[from] -= 1);
                    to.iter().for_each(|&to| gains[to] += 1);
                } else if to.is_some_and(|to| self.tally.at(link.group, to).matches > most(to)) {
                    return Some(class);
                }
            }
        }
        crossings.into_iter().find_map(|(group, (class, gains))| {
            let Rule::Even { max_skew } = topology.groups[group].rule else { return None };
            let after = self.tally.domains(group).map(|(count, _)| count.matches);
            let counts =
                after.zip(&gains).map(|(after, gain)| [after - gain, after].map(|it| it.max(0).unsigned_abs()));
            is_less_even(max_skew, counts).then_some(class)
        })
    }

    /// The pod's machine, if that must go and has all that is left of a group whose pods need each other. Those are
    /// evicted together, so the first replacement finds none of them.
    fn leaves_as_a_whole(&self, movable: Movable, group: GroupId) -> Option<HostId> {
        let (problem, (host, _)) = (self.problem, movable.from?);
        let (own, link) = (&problem.hosts[host], problem.hard.link(movable.class, group)?);
        let is_first = self.actions.iter().all(|action| match action {
            Action::Move(other, _) => problem.hard.link(other.class, group).is_none_or(|link| !link.matches),
            Action::Launch(_) => true,
        });
        let is_affinity = problem.hard.groups[group].rule == Rule::Together { weight: 0 };
        let must_go = own.overdue > 0 || own.is_deleting();
        (must_go && is_affinity && link.matches && is_first && problem.holds_whole_group(host, group)).then_some(host)
    }

    /// The pools' usage as the step's launches see it.
    pub fn usage_without(&self, source: Option<HostId>) -> Vec<Vec<i64>> {
        let mut usage = self.usage.clone();
        source.iter().for_each(|&source| self.problem.charge(&mut usage, source, -1));
        usage
    }

    fn may_launch(&self, bin: usize, source: Option<HostId>) -> bool {
        let (problem, offer) = (self.problem, self.bins[bin].host);
        let has_choice = || {
            let mut usage = self.usage_without(source);
            problem.charge(&mut usage, offer, 1);
            problem.has_choice(&usage, offer, &self.bins[bin].pods)
        };
        let is_strict =
            |pool: usize| problem.pools[pool].has_min_values && !problem.request.scheduling.relaxes_min_values;
        problem.is_within_limits(&self.usage, offer, source)
            && (!problem.hosts[offer].pool.is_some_and(is_strict) || has_choice())
    }

    /// Makes assignments while any can be made, and returns the others.
    fn make_moves(&mut self, mut assignments: Vec<usize>) -> Vec<usize> {
        loop {
            let before = assignments.len();
            assignments.retain(|&assignment| !self.make(assignment));
            if assignments.is_empty() || assignments.len() == before {
                return assignments;
            }
        }
    }

    /// Takes the assignment's own slot if that is legal now, or else a sibling's.
    fn make(&mut self, assignment: usize) -> bool {
        let movable = self.assignments[assignment].movable;
        let count = self.by_class[movable.class].len();
        let own = self.by_class[movable.class].partition_point(|&other| other < assignment);
        for at in (own..count).chain(0..own) {
            let other = self.by_class[movable.class][at];
            let bin = self.assignments[other].bin;
            if !self.assignments[other].done && self.try_move(movable, bin) {
                self.assignments[other].bin = self.assignments[assignment].bin;
                self.assignments[assignment] = Assignment { movable, bin, done: true };
                return true;
            }
        }
        false
    }

    /// A launch that is not up yet, and has a slot that would be legal for the assignment's pod.
    fn helpful_launch(&mut self, assignment: usize, source: Option<HostId>) -> Option<usize> {
        let movable = self.assignments[assignment].movable;
        let bins: Vec<usize> = self.by_class[movable.class].iter().map(|&other| self.assignments[other].bin).collect();
        bins.into_iter().find(|&bin| {
            !self.is_up[bin] && self.may_launch(bin, source) && {
                self.count_launch(bin, 1);
                let is_legal = self.is_legal(movable, bin);
                self.count_launch(bin, -1);
                is_legal
            }
        })
    }

    pub fn count_launch(&mut self, bin: usize, sign: i32) {
        self.is_up[bin] = sign > 0;
        self.tally.count_whole(self.problem, self.location(bin), sign);
        self.problem.charge(&mut self.usage, self.bins[bin].host, i64::from(sign));
    }

    fn count_move(&mut self, movable: Movable, bin: usize, sign: i32) {
        self.count_departure(movable, sign);
        self.tally.count_resident(movable.class, self.location(bin), sign);
    }

    pub fn count_departure(&mut self, movable: Movable, sign: i32) {
        if let Some((host, class)) = movable.from {
            self.tally.count_resident(class, Location { host, bin: host }, -sign);
        }
    }
}
