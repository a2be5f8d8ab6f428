//! Blockers and pool restrictions, by what each costs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{panic, thread};

use serde::Serialize;
use tenon_model::{Kept, KeptReason, Kind, Money, Name, Plan};

use crate::lift::{is_circumstance, lifts};
use crate::restrictions::Restriction;
use crate::{Effect, Outcome, Study};

const MOST_REPLANS: usize = 12;
/// By default the replans together cover about this many pods, which takes a few seconds.
const PODS_REPLANNED: usize = 80_000;
/// Two searches of a large cluster differ by up to this share of its cost, so a smaller saving may be luck.
const SEARCH_NOISE: f64 = 0.005;

/// What stands in the way of a cheaper plan.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Ranking {
    /// Those that were lifted and replanned, one at a time, the dearest first.
    pub obstacles: Vec<Obstacle>,
    /// The names of those for which no replan was left.
    pub untried: Vec<String>,
}

/// A blocker or restriction, and what it costs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Obstacle {
    /// Which of the two it is.
    pub kind: ObstacleKind,
    /// A blocker's reason; or `spot`, `arm64`, `limits`, `weight`, `preferences` or a requirement's key.
    pub name: String,
    /// What was changed to lift it.
    pub lift: String,
    /// What lifting it saves, or nothing if the replan is not clearly cheaper.
    #[serde(serialize_with = "crate::dollars")]
    pub hourly_saving: Money,
    /// How the replan differs.
    pub effect: Effect,
}

/// The kinds of [`Obstacle`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum ObstacleKind {
    /// A rule that holds nodes.
    Blocker,
    /// A limit on what pools launch.
    Restriction,
}

enum Candidate {
    Blocker(KeptReason, Vec<Name>),
    Restriction(Restriction),
}

/// How many replans a cluster of so many pods can have without a long wait.
pub fn default_replans(pods: usize) -> usize {
    (PODS_REPLANNED / pods.max(1)).min(MOST_REPLANS)
}

impl Study {
    /// Lifts up to `replans` obstacles, each alone. `progress` hears how many are done, and of how many.
    pub fn rank(&self, replans: usize, progress: &(dyn Fn(usize, usize) + Sync)) -> Ranking {
        let mut candidates = self.candidates();
        let untried = candidates.split_off(replans.min(candidates.len())).iter().map(Candidate::name).collect();
        let (next, done) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let work = || {
            let turns = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let weighed = turns.map_while(|turn| {
                let obstacle = self.weigh(candidates.get(turn)?);
                progress(done.fetch_add(1, Ordering::Relaxed) + 1, candidates.len());
                Some((turn, obstacle))
            });
            weighed.filter_map(|(turn, obstacle)| Some((turn, obstacle?))).collect::<Vec<_>>()
        };
        let mut obstacles: Vec<_> = thread::scope(|scope| {
            let workers: Vec<_> =
                (0..self.case.request.threads.clamp(1, MOST_REPLANS)).map(|_| scope.spawn(work)).collect();
            workers.into_iter().flat_map(|it| it.join().unwrap_or_else(|cause| panic::resume_unwind(cause))).collect()
        });
        obstacles.sort_by_key(|(turn, obstacle)| (Reverse(obstacle.hourly_saving), *turn));
        Ranking { obstacles: obstacles.into_iter().map(|(_, obstacle)| obstacle).collect(), untried }
    }

    /// Blockers and restrictions by turns, each kind with its most promising first.
    fn candidates(&self) -> Vec<Candidate> {
        let mut held: BTreeMap<KeptReason, Vec<&Kept>> = BTreeMap::new();
        self.plan.kept.iter().for_each(|kept| held.entry(kept.hold.reason).or_default().push(kept));
        let mut held = Vec::from_iter(held);
        held.retain(|(reason, _)| !lifts(*reason).is_empty() && !is_circumstance(*reason));
        held.sort_by_key(|(_, nodes)| Reverse(nodes.iter().map(|kept| kept.blocked_saving).sum::<Money>()));
        let names = |nodes: Vec<&Kept>| nodes.iter().map(|kept| kept.node.clone()).collect();
        let blockers = held.into_iter().map(|(reason, nodes)| Candidate::Blocker(reason, names(nodes))).enumerate();
        let restrictions = self.restrictions().into_iter().map(Candidate::Restriction).enumerate();
        let mut candidates: Vec<(usize, Candidate)> = blockers.chain(restrictions).collect();
        candidates.sort_by_key(|(place, _)| *place);
        candidates.into_iter().map(|(_, candidate)| candidate).collect()
    }

    fn weigh(&self, candidate: &Candidate) -> Option<Obstacle> {
        let (kind, lift, effect, is_earned) = match candidate {
            Candidate::Blocker(reason, nodes) => {
                let mut case = self.variant(&nodes.iter().cloned().collect());
                let lift = lifts(*reason).iter().find_map(|lift| lift(&mut case, nodes))?;
                case.request.threads = 1;
                let replan = case.plan();
                let kept: BTreeSet<&Name> = replan.kept.iter().map(|kept| &kept.node).collect();
                (ObstacleKind::Blocker, lift, self.effect_of(&replan), nodes.iter().any(|node| !kept.contains(node)))
            }
            Candidate::Restriction(restriction) => {
                let mut case = self.case.clone();
                let lift = restriction.lift(&mut case)?;
                // A node for a pod that has none today would hide the saving.
                let waiting = self.plan.unschedulable.iter();
                waiting.for_each(|waiting| case.cluster.remove(Kind::Pod, &waiting.pod));
                (case.request.threads, case.request.crowding) = (1, false);
                let replan = case.plan();
                let effect = Outcome::of(&replan).since(Outcome { pending: 0, ..Outcome::of(&self.plan) });
                let beats_noise =
                    || self.burden(&self.plan) - self.burden(&replan) > self.plan.cost.after.times(SEARCH_NOISE);
                let is_earned = restriction.is_broken_by(&replan, self) && (self.is_small() || beats_noise());
                (ObstacleKind::Restriction, lift, effect, is_earned)
            }
        };
        let is_clear = is_earned && effect.saving() > Money::ZERO && effect.pending <= 0;
        let hourly_saving = if is_clear { effect.saving() } else { Money::ZERO };
        Some(Obstacle { kind, name: candidate.name(), lift, hourly_saving, effect })
    }

    /// The plan's bill with its restarts spread over their payback. Two searches of one cluster agree on that far
    /// better than on the bill, since each may trade some of the one for the other.
    fn burden(&self, plan: &Plan) -> Money {
        let pools: BTreeMap<usize, &Name> =
            plan.steps.iter().filter_map(|step| Some((step.change, &step.drain.as_ref()?.pool))).collect();
        let settings = |pool: &Name| self.case.cluster.settings(pool, &self.case.request.overrides);
        plan.cost.after + pools.iter().map(|(at, pool)| settings(pool).hourly(plan.changes[*at].one_off)).sum()
    }
}

impl Candidate {
    fn name(&self) -> String {
        match self {
            Self::Blocker(reason, _) => reason.name(),
            Self::Restriction(restriction) => restriction.name(),
        }
    }
}
