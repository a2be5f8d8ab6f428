//! The cluster as steps are carried out one by one, pod by pod.

use super::assign::Trip;
use super::spot::SpotRule;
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
            let Some(&stuck) = left.first() else { return Ok(()) };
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
        let is_legal = self.tally.objection(mover.class, self.spot(bin)).is_none();
        self.count_departure(mover, -1);
        is_legal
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
