//! Goes beyond what preferences demand where that costs nothing, by moving and swapping pods.

use rand::RngExt;
use rustc_hash::FxHashMap;
use tenon_model::Money;

use super::state::State;
use crate::problem::topology::Rule;
use crate::problem::{ClassId, fits};
use crate::tally::Tally;

/// Other nodes that one pod tries.
const ATTEMPTS: usize = 12;
/// Penalties, in the points of kube-scheduler's own weights.
const AVOIDED_TAINT: i64 = 300;
const PER_PREFERENCE_WEIGHT: i64 = 2;
const PER_SPREAD_SIBLING: i64 = 40;
/// kube-scheduler spreads replicas even unasked, and a node's loss should not take many of them.
const PER_REPLICA_ON_NODE: i64 = 10;

/// A state, and the counters of soft constraints that go with it.
struct SoftState<'s, 't> {
    state: &'s mut State<'t>,
    tally: Tally<'t>,
    /// Pods by class and bin, of the classes that the plan places.
    replicas: FxHashMap<(ClassId, usize), i64>,
}

impl State<'_> {
    /// Moves and swaps pods towards what they prefer, with at most about `work`.
    pub fn honour_preferences(&mut self, work: u64) {
        let end = self.work + work;
        let mut soft = SoftState { tally: Tally::new(&self.problem.soft), replicas: FxHashMap::default(), state: self };
        let open: Vec<usize> = (0..soft.state.bins.len()).filter(|&bin| soft.state.is_open(bin)).collect();
        open.iter().for_each(|&bin| soft.count_bin(bin, 1));
        let gaining: Vec<usize> = open.iter().copied().filter(|&bin| !soft.state.bins[bin].pods.is_empty()).collect();
        gaining.iter().for_each(|&bin| soft.scatter(bin, &open));
        for &bin in gaining.iter().cycle().take(2 * gaining.len()) {
            for class in soft.state.bins[bin].pods.clone() {
                if soft.state.work < end {
                    soft.find_better_place(bin, class, &open);
                }
            }
        }
        gaining.into_iter().for_each(|bin| self.shrink(bin));
        if self.is_valid() { self.commit() } else { self.undo_to(0) }
    }
}

impl SoftState<'_, '_> {
    /// Takes one pod of each gathered workload anywhere else.
    fn scatter(&mut self, bin: usize, open: &[usize]) {
        let problem = self.state.problem;
        for class in self.state.bins[bin].pods.clone() {
            let Some(workload) = problem.classes[class].workload else { continue };
            if self.state.gathering.cost_of(workload) == Money::ZERO || !self.state.bins[bin].pods.contains(&class) {
                continue;
            }
            self.count_pod(bin, class, -1);
            let profile = problem.classes[class].profile;
            let home = open.iter().copied().find(|&other| {
                other != bin
                    && problem.reaches(profile, self.state.bins[other].host)
                    && self.relocate(class, bin, other, i64::MAX)
            });
            self.count_pod(home.unwrap_or(bin), class, 1);
        }
    }

    fn find_better_place(&mut self, bin: usize, class: ClassId, open: &[usize]) {
        let problem = self.state.problem;
        let (profile, preferences) = (problem.classes[class].profile, &problem.classes[class].pod.shape.preferences);
        self.count_pod(bin, class, -1);
        let (here, mut home) = (self.penalty(bin, class), bin);
        let attempts =
            if here > 0 || !preferences.nodes.is_empty() || !preferences.affinity.is_empty() { ATTEMPTS } else { 0 };
        let start = self.state.random.random_range(0..open.len());
        for &other in open.iter().cycle().skip(start).take(attempts.min(open.len())) {
            self.state.work += 10;
            let gain = here - self.penalty(other, class);
            if other != bin
                && gain > 0
                && problem.reaches(profile, self.state.bins[other].host)
                && self.relocate(class, bin, other, gain)
            {
                home = other;
                break;
            }
        }
        self.count_pod(home, class, 1);
    }

    /// Moves a pod, if need be in exchange for one that loses less than `gain` by it.
    fn relocate(&mut self, class: ClassId, from: usize, to: usize, gain: i64) -> bool {
        let problem = self.state.problem;
        let request = problem.request_of(class);
        if !self.state.takes_pods(to) {
            return false;
        }
        if fits(request, &self.state.free[to]) && self.exchange(from, to, class, None) {
            return true;
        }
        let state = &*self.state;
        let can_swap = |&partner: &ClassId| {
            let other = problem.request_of(partner);
            let room = state.free[from].iter().zip(&state.free[to]);
            partner != class
                && request.iter().zip(other).zip(room).all(|((a, b), (from, to))| b - a <= *from && a - b <= *to)
                && problem.reaches(problem.classes[partner].profile, state.bins[from].host)
        };
        let partners: Vec<ClassId> = state.bins[to].pods.iter().copied().filter(can_swap).take(4).collect();
        self.state.work += 2 * self.state.bins[to].pods.len() as u64;
        partners.into_iter().any(|partner| {
            self.count_pod(to, partner, -1);
            let loss = self.penalty(from, partner) - self.penalty(to, partner);
            let swapped = loss < gain && self.exchange(from, to, class, Some(partner));
            self.count_pod(if swapped { from } else { to }, partner, 1);
            swapped
        })
    }

    fn exchange(&mut self, from: usize, to: usize, class: ClassId, partner: Option<ClassId>) -> bool {
        let state = &mut *self.state;
        let cost = state.score.cost;
        state.lift(from, class);
        partner.iter().for_each(|&partner| state.lift(to, partner));
        let mut arrivals = [(to, class)].into_iter().chain(partner.map(|partner| (from, partner)));
        let placed = arrivals.all(|(bin, class)| state.admits(bin, class).then(|| state.place(bin, class)).is_some());
        let is_valid = placed && state.score.cost <= cost && state.broken_groups().is_empty();
        if is_valid {
            state.commit()
        } else {
            state.undo_to(0)
        }
        is_valid
    }

    /// What a pod that is not counted anywhere would dislike about the bin.
    fn penalty(&self, bin: usize, class: ClassId) -> i64 {
        let (problem, location) = (self.state.problem, self.state.location(bin));
        let (host, shape) = (&problem.hosts[location.host], &problem.classes[class].pod.shape);
        let unasked = AVOIDED_TAINT * i64::from(host.avoided_taints(shape))
            + PER_REPLICA_ON_NODE * self.replicas.get(&(class, bin)).copied().unwrap_or(0);
        if problem.request.scheduling.ignores_preferences {
            return unasked;
        }
        let per_link = problem.soft.links[class].iter().filter(|link| link.owns).map(|link| {
            let count =
                self.tally.domain(link.group, location).map_or(0, |domain| self.tally.at(link.group, domain).matches);
            match problem.soft.groups[link.group].rule {
                Rule::Spread { .. } | Rule::Even { .. } => PER_SPREAD_SIBLING * i64::from(count),
                Rule::Apart { weight } => PER_PREFERENCE_WEIGHT * i64::from(weight) * i64::from(count),
                Rule::Together { weight } => -PER_PREFERENCE_WEIGHT * i64::from(weight) * i64::from(count > 0),
            }
        });
        unasked + per_link.sum::<i64>() - PER_PREFERENCE_WEIGHT * host.preference(shape)
    }

    fn count_bin(&mut self, bin: usize, sign: i32) {
        let residents = &self.state.problem.hosts[self.state.bins[bin].host].residents;
        let pods = self.state.bins[bin].pods.clone();
        residents.iter().chain(&pods).for_each(|&class| self.count_pod(bin, class, sign));
    }

    fn count_pod(&mut self, bin: usize, class: ClassId, sign: i32) {
        self.tally.count_resident(class, self.state.location(bin), sign);
        if !self.state.bins_of[class].is_empty() {
            *self.replicas.entry((class, bin)).or_default() += i64::from(sign);
        }
    }
}
