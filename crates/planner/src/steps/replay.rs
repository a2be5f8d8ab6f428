//! The cluster as steps are carried out one by one, pod by pod.

use std::collections::BTreeMap;

use tenon_model::is_less_even;

use super::assign::Trip;
use super::spot::SpotRule;
use crate::problem::topology::{GroupId, Rule};
use crate::problem::{ClassId, Mover, Problem, SiteId};
use crate::search::{Bin, Status};
use crate::tally::{Spot, Tally};

/// Something that a step did, and can take back.
#[derive(Clone, Copy)]
pub enum Deed<'p> {
    Launch(usize),
    Move(Mover<'p>, usize),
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
    Launch(SiteId),
    /// The pool's budget is used up by nodes that stay.
    Budget,
    /// The change that it belongs to does not pay.
    NotWorthIt,
    /// The options that `minValues` asks of this offer are not all cheaper than what its change removes.
    DearChoice(SiteId),
    /// The change that it belongs to breaks this rule for spot nodes.
    Spot(SpotRule),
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
    pub trips: Vec<Trip<'p>>,
    /// The trips of each class, which may exchange bins.
    by_class: Vec<Vec<usize>>,
    /// What the step at hand has done so far.
    pub deeds: Vec<Deed<'p>>,
}

impl<'p> Replay<'p> {
    pub fn new(problem: &'p Problem<'p>, bins: Vec<Bin>, tally: Tally<'p>, trips: Vec<Trip<'p>>) -> Self {
        let mut by_class = vec![Vec::new(); problem.classes.len()];
        trips.iter().enumerate().for_each(|(at, trip)| by_class[trip.mover.class].push(at));
        let is_up = bins.iter().map(|bin| !matches!(bin.status, Status::Launched | Status::Closed)).collect();
        Self { problem, bins, is_up, tally, usage: problem.usage_today(), trips, by_class, deeds: Vec::new() }
    }

    pub fn spot(&self, bin: usize) -> Spot {
        Spot { site: self.bins[bin].site, bin }
    }

    /// Makes as many of the homeless pods' trips as can be made.
    pub fn provision(&mut self, trips: &[usize]) {
        for &trip in trips {
            // A launch that fails leaves its pods pending, and no others.
            let _ = self.bring_up(self.trips[trip].bin, None);
        }
        let mut left = self.travel(trips.to_vec());
        while let Some(bin) = left.iter().find_map(|&trip| self.helpful_launch(trip, None)) {
            let _ = self.bring_up(bin, None);
            left = self.travel(left);
        }
    }

    /// Makes all of a source's trips, or none.
    pub fn drain(&mut self, source: SiteId, trips: &[usize]) -> Result<(), Obstacle> {
        let mut launches: Vec<usize> = trips.iter().map(|&trip| self.trips[trip].bin).collect();
        loop {
            if let Err(obstacle) = launches.iter().try_for_each(|&bin| self.bring_up(bin, Some(source))) {
                self.take_back();
                return Err(obstacle);
            }
            let left = self.travel(trips.to_vec());
            let Some(&stuck) = left.first() else {
                let Some(class) = self.disappointed(source) else { return Ok(()) };
                self.take_back();
                trips.iter().for_each(|&trip| self.trips[trip].done = false);
                return Err(Obstacle::Preference(class));
            };
            // Launches come before any eviction, so one more means starting over.
            let more = left.iter().find_map(|&trip| self.helpful_launch(trip, Some(source)));
            self.take_back();
            trips.iter().for_each(|&trip| self.trips[trip].done = false);
            launches.push(more.ok_or(Obstacle::Topology(self.trips[stuck].mover.class))?);
        }
    }

    /// Removes a drained node with what is left on it.
    pub fn remove(&mut self, source: SiteId) {
        let (spot, site) = (self.spot(source), &self.problem.sites[source]);
        site.movers
            .iter()
            .filter_map(|mover| mover.from)
            .for_each(|(_, class)| self.tally.count_resident(class, spot, 1));
        self.tally.count_whole(self.problem, spot, -1);
        self.problem.charge(&mut self.usage, source, -1);
        self.is_up[source] = false;
    }

    /// Launches the bin unless it is up. The step's own source no longer counts against limits.
    pub fn bring_up(&mut self, bin: usize, source: Option<SiteId>) -> Result<(), Obstacle> {
        if self.is_up[bin] {
            return Ok(());
        }
        if !self.may_launch(bin, source) {
            return Err(Obstacle::Launch(self.bins[bin].site));
        }
        self.count_launch(bin, 1);
        self.deeds.push(Deed::Launch(bin));
        Ok(())
    }

    /// Evicts a pod and binds its replacement, unless a rule between pods objects.
    pub fn try_move(&mut self, mover: Mover<'p>, bin: usize) -> bool {
        let is_legal = self.is_up[bin] && self.is_legal(mover, bin);
        if is_legal {
            self.count_move(mover, bin, 1);
            self.deeds.push(Deed::Move(mover, bin));
        }
        is_legal
    }

    /// Undoes the step at hand.
    pub fn take_back(&mut self) {
        while let Some(deed) = self.deeds.pop() {
            match deed {
                Deed::Launch(bin) => self.count_launch(bin, -1),
                Deed::Move(mover, bin) => self.count_move(mover, bin, -1),
            }
        }
    }

    pub fn is_legal(&mut self, mover: Mover, bin: usize) -> bool {
        self.count_departure(mover, 1);
        let mut objection = self.tally.objection(mover.class, self.spot(bin));
        if let Some(site) = objection.and_then(|group| self.leaves_as_a_whole(mover, group)) {
            let problem = self.problem;
            let others = || problem.sites[site].movers.iter().filter(|other| other.pod.key != mover.pod.key);
            let company =
                others().filter(|it| objection.and_then(|g| problem.hard.link(it.class, g)).is_some_and(|l| l.matches));
            let company: Vec<Mover> = company.copied().collect();
            company.iter().for_each(|&other| self.count_departure(other, 1));
            objection = self.tally.objection(mover.class, self.spot(bin));
            company.iter().for_each(|&other| self.count_departure(other, -1));
        }
        self.count_departure(mover, -1);
        objection.is_none()
    }

    /// A class whose preference the step at hand has made worse, though its source need not go.
    pub fn disappointed(&self, source: SiteId) -> Option<ClassId> {
        let (problem, topology) = (self.problem, &self.problem.hard);
        let mut crossings: BTreeMap<GroupId, (ClassId, Vec<i32>)> = BTreeMap::new();
        for deed in self.deeds.iter().filter(|_| problem.sites[source].overdue == 0) {
            let &Deed::Move(Mover { class, .. }, bin) = deed else { continue };
            if !problem.reaches(problem.classes[class].good, self.bins[bin].site) {
                return Some(class);
            }
            for link in
                topology.links[class].iter().filter(|it| matches!(topology.groups[it.group].rule, Rule::Even { .. }))
            {
                let (scope, most) = (topology.scope_of(link.group), |at| topology.groups[link.group].range(at).1);
                let [from, to] = [source, bin].map(|bin| scope.domain_of(self.bins[bin].site, bin));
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
    fn leaves_as_a_whole(&self, mover: Mover, group: GroupId) -> Option<SiteId> {
        let (problem, (site, _)) = (self.problem, mover.from?);
        let (own, link) = (&problem.sites[site], problem.hard.link(mover.class, group)?);
        let is_first = self.deeds.iter().all(|deed| match deed {
            Deed::Move(other, _) => problem.hard.link(other.class, group).is_none_or(|link| !link.matches),
            Deed::Launch(_) => true,
        });
        let is_affinity = problem.hard.groups[group].rule == Rule::Together { weight: 0 };
        let must_go = own.overdue > 0 || own.is_deleting();
        (must_go && is_affinity && link.matches && is_first && problem.holds_whole_group(site, group)).then_some(site)
    }

    /// The pools' usage as the step's launches see it.
    pub fn usage_without(&self, source: Option<SiteId>) -> Vec<Vec<i64>> {
        let mut usage = self.usage.clone();
        source.iter().for_each(|&source| self.problem.charge(&mut usage, source, -1));
        usage
    }

    fn may_launch(&self, bin: usize, source: Option<SiteId>) -> bool {
        let (problem, offer) = (self.problem, self.bins[bin].site);
        let has_choice = || {
            let mut usage = self.usage_without(source);
            problem.charge(&mut usage, offer, 1);
            problem.has_choice(&usage, offer, &self.bins[bin].pods)
        };
        let is_strict =
            |pool: usize| problem.pools[pool].wants_choice && !problem.request.scheduling.relaxes_min_values;
        problem.is_within_limits(&self.usage, offer, source)
            && (!problem.sites[offer].pool.is_some_and(is_strict) || has_choice())
    }

    /// Makes trips while any can be made, and returns the others.
    fn travel(&mut self, mut trips: Vec<usize>) -> Vec<usize> {
        loop {
            let before = trips.len();
            trips.retain(|&trip| !self.make(trip));
            if trips.is_empty() || trips.len() == before {
                return trips;
            }
        }
    }

    /// Takes the trip's own slot if that is legal now, or else a sibling's.
    fn make(&mut self, trip: usize) -> bool {
        let mover = self.trips[trip].mover;
        let count = self.by_class[mover.class].len();
        let own = self.by_class[mover.class].partition_point(|&other| other < trip);
        for at in (own..count).chain(0..own) {
            let other = self.by_class[mover.class][at];
            let bin = self.trips[other].bin;
            if !self.trips[other].done && self.try_move(mover, bin) {
                self.trips[other].bin = self.trips[trip].bin;
                self.trips[trip] = Trip { mover, bin, done: true };
                return true;
            }
        }
        false
    }

    /// A launch that is not up yet, and has a slot that would be legal for the trip's pod.
    fn helpful_launch(&mut self, trip: usize, source: Option<SiteId>) -> Option<usize> {
        let mover = self.trips[trip].mover;
        let bins: Vec<usize> = self.by_class[mover.class].iter().map(|&other| self.trips[other].bin).collect();
        bins.into_iter().find(|&bin| {
            !self.is_up[bin] && self.may_launch(bin, source) && {
                self.count_launch(bin, 1);
                let is_legal = self.is_legal(mover, bin);
                self.count_launch(bin, -1);
                is_legal
            }
        })
    }

    pub fn count_launch(&mut self, bin: usize, sign: i32) {
        self.is_up[bin] = sign > 0;
        self.tally.count_whole(self.problem, self.spot(bin), sign);
        self.problem.charge(&mut self.usage, self.bins[bin].site, i64::from(sign));
    }

    fn count_move(&mut self, mover: Mover, bin: usize, sign: i32) {
        self.count_departure(mover, sign);
        self.tally.count_resident(mover.class, self.spot(bin), sign);
    }

    pub fn count_departure(&mut self, mover: Mover, sign: i32) {
        if let Some((site, class)) = mover.from {
            self.tally.count_resident(class, Spot { site, bin: site }, -sign);
        }
    }
}
