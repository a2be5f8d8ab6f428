//! The room that a plan leaves free on each node, and the pods that are too large to leave it.

use tenon_model::Resources;

use super::{Host, HostId, Problem, fits};

impl Problem<'_> {
    /// The headroom that the host's placeholder does not hold yet.
    pub(super) fn missing_headroom(&self, host: &Host) -> Resources {
        let Some(pool) = host.pool else { return Resources::default() };
        let wanted = self.pools[pool].settings.headroom.on(host.allocatable());
        let pods = host.machine().filter(|_| !wanted.is_empty()).into_iter().flat_map(|machine| &machine.pods);
        wanted.beyond(&pods.filter(|pod| pod.is_placeholder()).map(|pod| &pod.shape.requests).sum())
    }

    /// Headroom strands no pod. One that fits no offer beside the headroom gets a node where it eats into it.
    pub(super) fn waive_headroom(&mut self) {
        if self.pools.iter().all(|pool| pool.settings.headroom.0.is_empty()) {
            return;
        }
        let mut profiles: Vec<_> = self.homeless.iter().map(|movable| self.classes[movable.class].profile).collect();
        profiles.sort_unstable();
        profiles.dedup();
        for profile in profiles {
            let offers = || (self.machines..self.hosts.len()).filter(|&offer| self.reaches(profile, offer));
            if offers().any(|offer| self.suits(profile, offer)) {
                continue;
            }
            let margin = |offer: HostId| self.dimensions.vector(&self.missing_headroom(&self.hosts[offer]), |_| 0);
            let request = &self.profiles[profile].request;
            let excess = |offer: HostId| -> Vec<i64> {
                request.iter().zip(&self.hosts[offer].room).map(|(request, room)| (request - room).max(0)).collect()
            };
            let Some(waived) = offers().find(|&offer| fits(&excess(offer), &margin(offer))).map(excess) else {
                continue;
            };
            let reach = offers().filter(|&offer| fits(&waived, &margin(offer))).collect();
            let profile = &mut self.profiles[profile];
            profile.request.iter_mut().zip(waived).for_each(|(request, waived)| *request -= waived);
            (profile.reach, profile.allowed) = (self.reaches.len(), self.reaches.len());
            self.reaches.push(reach);
        }
    }
}
