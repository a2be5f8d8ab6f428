//! Fills one node with waiting pods.

use rand::RngExt;

use super::state::State;
use crate::problem::{ClassId, ProfileId};

/// One pick compares at most this many profiles; of more, a sample.
const MOST_CANDIDATES: usize = 64;
/// One pick compares this many admissible classes of the chosen profile.
const CLASSES_COMPARED: usize = 3;
/// A node with less than this share of its price in slack is full.
const FULL: f64 = 0.001;

/// How a fill chooses.
#[derive(Clone, Copy)]
pub struct Style {
    /// How much chance has a say.
    pub noise: f64,
    /// How much a profile gains for lagging behind the others in being placed.
    pub backlog: f64,
    /// How much a pod gains for taking much of what is left.
    pub bulk: f64,
    /// How often to take a few pods off again and look for a tighter fit.
    pub retries: usize,
    /// How many offers to try out for a launch.
    pub trials: usize,
    /// Whether launches go for value per dollar; if not, for value, as when limits are short.
    pub thrifty: bool,
    /// Profiles that a pool heavier than this would take stay out.
    pub heaviest: u32,
}

impl Style {
    pub const STEADY: Style =
        Style { noise: 0.02, backlog: 0.3, bulk: 0.3, retries: 12, trials: 3, thrifty: true, heaviest: u32::MAX };
}

impl State<'_> {
    /// Places waiting pods on the bin until none fits, then tries to tighten the fit.
    pub fn fill(&mut self, bin: usize, style: Style) {
        let first = self.bins[bin].pods.len();
        self.top_up(bin, style);
        self.tighten(bin, first, style);
    }

    /// Exchanges a few of the bin's pods from position `first` on for others, whenever that carries more value.
    pub fn tighten(&mut self, bin: usize, first: usize, style: Style) {
        let shaken = Style { noise: style.noise.max(0.3), backlog: 0.0, ..style };
        for _ in 0..style.retries {
            if self.waiting.is_empty()
                || self.bins[bin].pods.len() <= first
                || self.slack(bin) <= FULL * self.cost_of(bin)
            {
                return;
            }
            let (mark, carried) = (self.mark(), self.carried[bin]);
            for _ in 0..self.random.random_range(1..=4) {
                let pods = &self.bins[bin].pods;
                if pods.len() > first {
                    // The last pods are the small ones that ended the fill, and most worth reconsidering.
                    let from = if self.random.random() { first } else { pods.len().saturating_sub(4).max(first) };
                    let class = pods[self.random.random_range(from..pods.len())];
                    if self.problem.hard.affinities(class).next().is_none() {
                        self.lift(bin, class);
                    }
                }
            }
            self.top_up(bin, shaken);
            if self.carried[bin] <= carried * (1.0 + 1e-9) {
                self.undo_to(mark);
            }
        }
    }

    /// Adds pods one by one, each time the one that carries most value for the share of the room that it uses up.
    pub fn top_up(&mut self, bin: usize, style: Style) {
        let mut refused = Vec::new();
        while self.takes_pods(bin) {
            let (mut candidates, is_sample) = self.candidates(bin, style, &refused);
            let (enough, mut has_new_company) = (if is_sample { candidates.len() / 2 } else { 0 }, false);
            while candidates.len() > enough {
                let Some(profile) = self.best_profile(bin, &mut candidates, style) else { break };
                match self.best_class(bin, profile).filter(|&class| self.place_with_company(bin, class)) {
                    Some(class) => has_new_company |= self.problem.hard.affinities(class).any(|link| link.matches),
                    None => {
                        candidates.retain(|candidate| candidate.profile != profile);
                        refused.push(profile);
                    }
                }
            }
            // A pod that was refused may have lacked only the company that it has now.
            if has_new_company && !refused.is_empty() {
                refused.clear();
            } else if !is_sample {
                return;
            }
        }
    }

    fn candidates(&mut self, bin: usize, style: Style, refused: &[ProfileId]) -> (Vec<Candidate>, bool) {
        let (problem, host, free) = (self.problem, self.bins[bin].host, &self.free[bin]);
        let is_welcome = |profile: ProfileId| {
            let weight = || self.task.offers[profile].first().map_or(0, |&offer| problem.weight_of(offer));
            crate::problem::fits(&problem.profiles[profile].request, free)
                && problem.reaches(profile, host)
                && (style.heaviest == u32::MAX || weight() <= style.heaviest)
                && !refused.contains(&profile)
        };
        self.work += self.waiting.profiles().len() as u64;
        let welcome = self.waiting.profiles().iter().copied().filter(|&profile| is_welcome(profile));
        let mut candidates: Vec<Candidate> =
            welcome.map(|profile| Candidate { profile, share: 0.0, density: 0.0 }).collect();
        let is_sample = candidates.len() > MOST_CANDIDATES;
        if is_sample {
            (0..MOST_CANDIDATES).for_each(|at| {
                let other = self.random.random_range(at..candidates.len());
                candidates.swap(at, other);
            });
            candidates.truncate(MOST_CANDIDATES);
        }
        (candidates, is_sample)
    }

    /// Also drops the candidates that no longer fit or wait.
    fn best_profile(&mut self, bin: usize, candidates: &mut Vec<Candidate>, style: Style) -> Option<ProfileId> {
        let (free, waiting) = (&self.free[bin], &self.waiting);
        // The half keeps an exact fit below 1, and an empty dimension finite.
        self.scratch.clear();
        self.scratch.extend(free.iter().map(|&free| 1.0 / (free as f64 + 0.5)));
        let (per_unit, sizes, values) = (&self.scratch, &self.task.sizes, &self.values.profiles);
        self.work += 4 + 2 * candidates.len() as u64;
        let mut densest = f64::MIN_POSITIVE;
        candidates.retain_mut(|candidate| {
            let size = &sizes[candidate.profile * free.len()..][..free.len()];
            let shares = size.iter().zip(per_unit).map(|(size, per_unit)| size * per_unit);
            candidate.share = shares.fold(1e-12, |most, share| if share > most { share } else { most });
            candidate.density = values[candidate.profile] / candidate.share;
            let stays = candidate.share < 1.0 && waiting.of_profile(candidate.profile) > 0;
            if stays && candidate.density > densest {
                densest = candidate.density;
            }
            stays
        });
        let (usual, per_density) = (waiting.value / self.total_value, 1.0 / densest);
        let mut best = (f64::MIN, None);
        for &Candidate { profile, share, density } in candidates.iter() {
            let left = f64::from(waiting.of_profile(profile));
            let lag = left / (left + usual * self.task.supply[profile]);
            let merit = density * per_density + style.bulk * share + style.backlog * lag * (1.0 - share);
            if merit + style.noise > best.0 {
                let merit = merit + style.noise * self.random.random::<f64>();
                if merit > best.0 || best.1.is_none() {
                    best = (merit, Some(profile));
                }
            }
        }
        best.1
    }

    /// Favours constrained classes and those with many pods to go, and keeps replicas apart.
    pub fn best_class(&mut self, bin: usize, profile: ProfileId) -> Option<ClassId> {
        let count = self.waiting.classes_of(profile).len();
        let start = if count > 1 { self.random.random_range(0..count) } else { 0 };
        let (mut best, mut compared) = ((0.0, None), 0);
        for at in (start..count).chain(0..start) {
            let class = self.waiting.classes_of(profile)[at];
            if !self.admits(bin, class) {
                continue;
            }
            let siblings = self.bins_of[class].iter().rev().take(8).take_while(|&&holder| holder == bin).count();
            let constraints = self.problem.hard.links[class].len();
            let merit = f64::from(self.waiting.of_class(class)).sqrt() * (1 + 4 * constraints) as f64
                / (1 + 8 * siblings) as f64
                * self.task.urgency[class] as f64;
            if merit > best.0 {
                best = (merit, Some(class));
            }
            compared += 1;
            if compared == CLASSES_COMPARED {
                break;
            }
        }
        best.1
    }
}

struct Candidate {
    profile: ProfileId,
    /// The largest share of any resource left that one pod takes.
    share: f64,
    /// The value that the room would carry, were it all used like that.
    density: f64,
}
