//! Replaces machines a few at a time, for a pool that has no room under its limits for more.

use tenon_model::Money;

use super::Status;
use super::fill::Style;
use super::state::State;
use super::verdicts::Verdict;
use crate::problem::HostId;

/// More machines at once give their launches hardly more pods to choose from.
const LARGEST_TURN: usize = 16;

impl State<'_> {
    /// Drains the machines in this order, more at once as room under the limits grows, and says why any stay.
    pub fn drain_in_turns(&mut self, mut hosts: &[HostId]) -> Vec<(HostId, Verdict)> {
        let (mut verdicts, mut size) = (Vec::new(), 1);
        while !hosts.is_empty() {
            let (turn, rest) = hosts.split_at(size.min(hosts.len()));
            if size == 1 {
                verdicts.extend(self.judge(turn));
            } else if !self.drain_together(turn) {
                size /= 2;
                continue;
            }
            (hosts, size) = (rest, LARGEST_TURN.min(2 * size));
        }
        verdicts
    }

    /// Drains all, if that is a gain, or none. Their launches must fit the limits while all of them still run.
    fn drain_together(&mut self, hosts: &[HostId]) -> bool {
        let problem = self.problem;
        if !hosts.iter().all(|&host| self.bins[host].pods.is_empty() && self.task.could_empty(host)) {
            return false;
        }
        let before = self.score;
        let (mut usage, mut open) = (self.usage.clone(), self.by_slack());
        let was_open: Vec<bool> = (0..self.bins.len()).map(|bin| self.is_open(bin)).collect();
        open.retain(|&bin| problem.hosts[self.bins[bin].host].retirement.is_none());
        hosts.iter().for_each(|&host| self.drain(host));
        self.recreate(&open, Style::STEADY, Money(i64::MAX));
        let is_new = |&bin: &usize| self.bins[bin].status == Status::Launched && was_open.get(bin) != Some(&true);
        let fits = (0..self.bins.len()).filter(is_new).map(|bin| self.bins[bin].host).all(|offer| {
            problem.charge(&mut usage, offer, 1);
            problem.is_within_limits(&usage, offer, Some(offer))
        });
        let is_done = fits && self.score < before && self.is_valid();
        if is_done {
            self.commit()
        } else {
            self.undo_to(0)
        }
        is_done
    }
}
