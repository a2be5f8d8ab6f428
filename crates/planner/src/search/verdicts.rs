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
    /// The verdict on each drainable or pinned machine that stays and takes no pod. One that may be drained, and turns
    /// out worth it, is.
    pub fn judge_machines(&mut self) -> Vec<(SiteId, Verdict)> {
        let is_tried = |&site: &SiteId| self.task.may_drain[site] || self.problem.sites[site].is_pinned;
        self.judge(&Vec::from_iter((0..self.problem.machines).filter(is_tried)))
    }

    /// The same for these machines, in this order.
    pub fn judge(&mut self, sites: &[SiteId]) -> Vec<(SiteId, Verdict)> {
        let style = Style { retries: 0, trials: 2, backlog: 0.0, ..Style::STEADY };
        let open = self.by_slack();
        let mut verdicts = Vec::new();
        for &site in sites {
            if self.bins[site].status != Status::Kept || !self.bins[site].pods.is_empty() {
                continue;
            }
            let before = self.score;
            self.drain(site);
            self.recreate(&open[..open.len().min(ROOMIEST)], style, Money(i64::MAX));
            if !self.waiting.is_empty() {
                self.recreate(&open, style, Money(i64::MAX));
            }
            // Limits may leave room for one launch only, which must then suit the pod that was left over.
            let left_over = self.waiting.classes().next();
            if let Some(class) = left_over.filter(|_| self.problem.sites[site].overdue > 0) {
                self.undo_to(0);
                self.drain(site);
                self.launch_for(class, Style { thrifty: false, ..style });
                self.recreate(&open, style, Money(i64::MAX));
            }
            let stranded = self.waiting.classes().next();
            let verdict = match stranded {
                Some(class) => Verdict::Stranded(class),
                None if !self.is_valid() => Verdict::Entangled,
                None if self.score < before && self.task.may_drain[site] => {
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

    /// The open bins, the roomiest first.
    pub fn by_slack(&self) -> Vec<usize> {
        let open = (0..self.bins.len()).filter(|&bin| self.is_open(bin));
        let mut open: Vec<(f64, usize)> = open.map(|bin| (self.slack(bin), bin)).collect();
        open.sort_by(|a, b| b.0.total_cmp(&a.0));
        open.into_iter().map(|(_, bin)| bin).collect()
    }
}
