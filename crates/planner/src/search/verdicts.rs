//! Tries to drain each machine that stays, and so learns why it does.

use tenon_model::Money;

use super::Status;
use super::fill::Style;
use super::state::State;
use crate::problem::{ClassId, SiteId};

/// How many of the nodes with most slack a first try may use.
const ROOMIEST: usize = 12;

/// What came of trying to drain a machine.
#[derive(Clone, Copy, Debug)]
pub enum Verdict {
    /// A pod of this class found no place.
    Stranded(ClassId),
    /// Its pods found places only by breaking a rule between pods.
    Entangled,
    /// Its pods found places, which would save this much an hour, or cost if negative.
    Saves(Money),
}

impl State<'_> {
    /// The verdict on each drainable machine that stays and takes no pod. One that turns out worth draining is drained.
    pub fn judge_machines(&mut self) -> Vec<(SiteId, Verdict)> {
        let style = Style { retries: 0, trials: 2, backlog: 0.0, ..Style::STEADY };
        let mut open: Vec<usize> = (0..self.bins.len()).filter(|&bin| self.is_open(bin)).collect();
        open.sort_by(|&a, &b| self.slack(b).total_cmp(&self.slack(a)));
        let mut verdicts = Vec::new();
        for site in 0..self.problem.machines {
            if !self.task.may_drain[site] || self.bins[site].status != Status::Kept || !self.bins[site].pods.is_empty()
            {
                continue;
            }
            let before = self.score;
            self.drain(site);
            self.recreate(&open[..open.len().min(ROOMIEST)], style, Money(i64::MAX));
            if !self.waiting.is_empty() {
                self.recreate(&open, style, Money(i64::MAX));
            }
            let stranded = self.waiting.classes().next();
            let verdict = match stranded {
                Some(class) => Verdict::Stranded(class),
                None if !self.is_valid() => Verdict::Entangled,
                None if self.score < before => {
                    self.commit();
                    continue;
                }
                None => Verdict::Saves(before.cost - self.score.cost + self.problem.sites[site].hurdle),
            };
            verdicts.push((site, verdict));
            self.undo_to(0);
        }
        verdicts
    }
}
