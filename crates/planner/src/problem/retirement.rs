//! Machines that must be replaced.

use std::collections::BTreeSet;

use tenon_model::{Catalog, DisruptionReason, Machine, RetirementCause, Timestamp};

use super::topology::GroupId;
use super::{ClassId, Mover, Problem, Site, SiteId, fits};

impl Problem<'_> {
    /// Says how pressing each replacement is that nothing holds up.
    pub(super) fn rank_retirements(&mut self, catalog: &Catalog) {
        let is_due = |&site: &SiteId| self.sites[site].retirement.is_some();
        let due: Vec<SiteId> = self.drainable().filter(is_due).collect();
        let expiries: BTreeSet<Timestamp> = due.iter().filter_map(|&site| self.sites[site].expiry()).collect();
        let expiries = Vec::from_iter(expiries);
        for at in due {
            let site = &self.sites[at];
            let later = site.expiry().map_or(0, |end| expiries.len() - expiries.partition_point(|other| *other < end));
            let bequest = site.machine().and_then(|machine| self.draw(&catalog.bequest_of(machine)?));
            (self.sites[at].overdue, self.sites[at].bequest) = (1 + later as i64, bequest);
        }
    }

    /// The machines that the plan must drain if it can.
    pub fn overdue(&self) -> impl Iterator<Item = SiteId> {
        (0..self.machines).filter(|&site| self.sites[site].overdue > 0)
    }

    /// Whether a machine that must be replaced has room for the pod.
    pub fn fits_retiring(&self, mover: &Mover) -> bool {
        self.sites[..self.machines].iter().filter(|site| site.retirement.is_some()).any(|site| {
            fits(self.request_of(mover.class), &site.room)
                && mover.pod.shape.placement.admits(site.name(), site.labels(), site.taints())
                && !site.is_deleting()
        })
    }
}

impl Site<'_> {
    /// The reason under which draining a machine counts against budgets.
    pub fn reason(&self) -> DisruptionReason {
        let consolidated = self.machine().filter(|_| self.retirement.is_none());
        consolidated.map_or(DisruptionReason::Drifted, Machine::consolidation_reason)
    }

    fn expiry(&self) -> Option<Timestamp> {
        self.retirement.as_ref().filter(|retirement| retirement.cause == RetirementCause::Expiring)?;
        self.machine()?.claim?.expires_at()
    }
}

impl Problem<'_> {
    /// Whether all the pods that an affinity group counts are on this machine, and would move.
    pub fn holds_whole_group(&self, site: SiteId, group: GroupId) -> bool {
        let matches = |class: ClassId| self.hard.link(class, group).is_some_and(|link| link.matches);
        let machines = self.sites[..self.machines].iter();
        let all = machines.flat_map(|site| &site.residents).filter(|&&class| matches(class)).count();
        self.sites[site].movers.iter().filter(|mover| matches(mover.class)).count() == all
    }
}
