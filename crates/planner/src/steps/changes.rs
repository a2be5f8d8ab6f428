//! Groups steps into changes, judges what each is worth, and writes them out.

use std::collections::BTreeMap;

use tenon_model::{Change, Drain, Money, Move, Name, Step, keys};

use super::Stage;
use super::replay::Obstacle;
use crate::problem::{Problem, SiteId};
use crate::search::Bin;

/// How much dearer than planned a launch may turn out: when pods are waiting for it, and when it only saves money.
const PROVISIONING_LEEWAY: f64 = 1.0;
const CONSOLIDATION_LEEWAY: f64 = 0.25;

/// Steps that have been replayed.
pub struct Outline<'p> {
    pub problem: &'p Problem<'p>,
    /// With the pods that the stages really bring them.
    pub bins: Vec<Bin>,
    pub stages: Vec<Stage<'p>>,
    /// The drains that could not be made.
    pub obstacles: BTreeMap<SiteId, Obstacle>,
}

/// The sums of one change.
#[derive(Clone, Default)]
struct Account {
    change: Change,
    /// What it takes off the objective.
    gain: Money,
    provisions: bool,
}

impl<'p> Outline<'p> {
    pub(super) fn new(
        problem: &'p Problem<'p>,
        bins: Vec<Bin>,
        stages: Vec<Stage<'p>>,
        obstacles: BTreeMap<SiteId, Obstacle>,
    ) -> Self {
        let mut outline = Self { problem, bins, stages, obstacles };
        if !problem.request.steering {
            outline.stop_at_best();
        }
        outline.bins.iter_mut().for_each(|bin| bin.pods.clear());
        for &(mover, bin) in outline.stages.iter().flat_map(|stage| &stage.moves) {
            outline.bins[bin].pods.push(mover.class);
        }
        outline
    }

    /// What all steps take off the objective.
    pub fn gain(&self) -> Money {
        self.stages.iter().map(|stage| self.gain_of(stage)).sum()
    }

    /// How many homeless pods get a place.
    pub fn housed(&self) -> usize {
        self.stages.iter().filter(|stage| stage.source.is_none()).map(|stage| stage.moves.len()).sum()
    }

    /// The drains of the changes that do not pay. The one that also provisions is for the caller to judge.
    pub fn unprofitable(&self) -> Vec<SiteId> {
        let (changes, accounts) = self.accounts();
        let mut pays: Vec<bool> =
            accounts.iter().map(|account| account.provisions || account.gain > Money::ZERO).collect();
        for (stage, &change) in self.stages.iter().zip(&changes).filter(|(_, change)| !accounts[**change].provisions) {
            // The choice that `minValues` asks for must lie among offerings that cost less than what is replaced.
            let options = stage.launches.iter().flat_map(|&bin| self.options(bin, stage, Money::ZERO));
            pays[change] &=
                options.skip(1).all(|offer| self.problem.sites[offer].price.hourly < accounts[change].change.removed);
        }
        self.stages
            .iter()
            .zip(changes)
            .filter(|(_, change)| !pays[*change])
            .filter_map(|(stage, _)| stage.source)
            .collect()
    }

    /// The steps and changes of the plan.
    pub fn write(&self) -> (Vec<Step>, Vec<Change>) {
        let (problem, (changes, accounts)) = (self.problem, self.accounts());
        let names = self.names();
        let step = |((stage, after), &change): ((&Stage, Vec<usize>), &usize)| {
            let account = &accounts[change];
            let spare = account.gain.dollars() / account.change.launched.dollars().max(1e-9);
            let leeway =
                if stage.source.is_none() { PROVISIONING_LEEWAY } else { spare.clamp(0.0, CONSOLIDATION_LEEWAY) };
            let launch = |&bin: &usize| {
                let ceiling = problem.sites[self.bins[bin].site].price.hourly.times(1.0 + leeway);
                self.launch(bin, names[bin].clone(), &self.options(bin, stage, ceiling))
            };
            let moves = stage.moves.iter().map(|&(mover, bin)| Move {
                pod: mover.pod.key.clone(),
                from: mover.pod.node.clone(),
                to: names[bin].clone(),
            });
            Step {
                change,
                wave: stage.wave,
                after,
                launches: stage.launches.iter().filter_map(launch).collect(),
                drain: stage.source.and_then(|site| self.drain(site)),
                moves: moves.collect(),
            }
        };
        let steps = self.stages.iter().zip(self.dependencies()).zip(&changes).map(step).collect();
        (steps, accounts.into_iter().map(|account| account.change).collect())
    }

    /// Unsteered steps use whatever room there is, so the last ones may not repay the launch that they needed.
    fn stop_at_best(&mut self) {
        let (mut gain, mut best) = (Money::ZERO, (Money::ZERO, self.stages.partition_point(|s| s.source.is_none())));
        for (at, stage) in self.stages.iter().enumerate().skip(best.1) {
            gain += self.gain_of(stage);
            if gain > best.0 {
                best = (gain, at + 1);
            }
        }
        let dropped = self.stages.drain(best.1..).filter_map(|stage| stage.source);
        self.obstacles.extend(dropped.map(|site| (site, Obstacle::NotWorthIt)));
    }

    fn gain_of(&self, stage: &Stage) -> Money {
        let sites = &self.problem.sites;
        let saved = stage.source.map_or(Money::ZERO, |site| sites[site].cost - sites[site].hurdle);
        saved - stage.launches.iter().map(|&bin| sites[self.bins[bin].site].cost).sum()
    }

    /// The change of each stage, and each change's sums. Stages that use the same launch belong together.
    fn accounts(&self) -> (Vec<usize>, Vec<Account>) {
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
            for site in stage.launches.iter().map(|&bin| &self.problem.sites[self.bins[bin].site]) {
                account.change.launched += site.price.hourly;
                account.change.one_off += site.one_off;
            }
            if let Some(site) = stage.source.map(|site| &self.problem.sites[site]) {
                account.change.removed += site.price.hourly;
                account.change.one_off += site.one_off;
                account.change.evictions += stage.moves.len();
            }
        }
        (changes, accounts)
    }

    /// By bin. Launches are numbered in step order.
    fn names(&self) -> Vec<Name> {
        let (problem, cluster) = (self.problem, self.problem.cluster);
        let own = |bin: &Bin| problem.sites[bin.site].machine().map(|machine| machine.name.clone()).unwrap_or_default();
        let mut names: Vec<Name> = self.bins.iter().map(own).collect();
        let fresh = (1..).map(|number| Name::from(format!("new-{number}")));
        let fresh = fresh.filter(|name| !cluster.nodes().contains_key(name) && !cluster.claims().contains_key(name));
        self.stages.iter().flat_map(|stage| &stage.launches).zip(fresh).for_each(|(&bin, name)| names[bin] = name);
        names
    }

    fn drain(&self, site: SiteId) -> Option<Drain> {
        let (site, machine) = (&self.problem.sites[site], self.problem.sites[site].machine()?);
        Some(Drain {
            node: machine.name.clone(),
            pool: machine.pool?.name.clone(),
            instance_type: site.labels().well_known(keys::INSTANCE_TYPE).cloned(),
            reason: machine.consolidation_reason(),
            price: site.price,
        })
    }
}
