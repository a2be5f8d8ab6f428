//! Machines that must be replaced.

use std::collections::BTreeSet;

use tenon_model::{Catalog, DisruptionReason, RetirementCause, Timestamp};

use super::topology::GroupId;
use super::{ClassId, Host, HostId, Movable, Problem, fits};

impl Problem<'_> {
    /// Says how pressing each replacement is that nothing holds up.
    pub(super) fn rank_retirements(&mut self, catalog: &Catalog) {
        let is_due = |&host: &HostId| self.hosts[host].retirement.is_some();
        let due: Vec<HostId> = self.drainable().filter(is_due).collect();
        let expiries: BTreeSet<Timestamp> = due.iter().filter_map(|&host| self.hosts[host].expiry()).collect();
        let expiries = Vec::from_iter(expiries);
        for at in due {
            let host = &self.hosts[at];
            let later = host.expiry().map_or(0, |end| expiries.len() - expiries.partition_point(|other| *other < end));
            let freed_commitment = host.machine().and_then(|machine| self.draw(&catalog.commitment_freed_by(machine)?));
            (self.hosts[at].overdue, self.hosts[at].freed_commitment) = (1 + later as i64, freed_commitment);
        }
    }

    /// The machines that the plan must drain if it can.
    pub fn overdue(&self) -> impl Iterator<Item = HostId> {
        (0..self.machines).filter(|&host| self.hosts[host].overdue > 0)
    }

    /// Whether a machine that must be replaced has room for the pod.
    pub fn fits_retiring(&self, movable: &Movable) -> bool {
        self.hosts[..self.machines].iter().filter(|host| host.retirement.is_some()).any(|host| {
            fits(self.request_of(movable.class), &host.room)
                && movable.pod.shape.placement.admits(host.name(), host.labels(), host.taints())
                && !host.is_deleting()
        })
    }
}

impl Host<'_> {
    /// The reason under which draining a machine counts against budgets.
    pub fn reason(&self) -> DisruptionReason {
        match (&self.retirement, self.is_empty()) {
            (Some(retirement), _) => retirement.cause.reason(),
            (None, true) => DisruptionReason::Empty,
            (None, false) => DisruptionReason::Underutilized,
        }
    }

    fn expiry(&self) -> Option<Timestamp> {
        self.retirement.as_ref().filter(|retirement| retirement.cause == RetirementCause::Expiring)?;
        self.machine()?.claim?.expires_at()
    }
}

impl Problem<'_> {
    /// Whether all the pods that an affinity group counts are on this machine, and would move.
    pub fn holds_whole_group(&self, host: HostId, group: GroupId) -> bool {
        let matches = |class: ClassId| self.hard.link(class, group).is_some_and(|link| link.matches);
        let machines = self.hosts[..self.machines].iter();
        let all = machines.flat_map(|host| &host.residents).filter(|&&class| matches(class)).count();
        self.hosts[host].movables.iter().filter(|movable| matches(movable.class)).count() == all
    }
}
