//! The room that a plan leaves free on each node, and the pods that are too large to leave it.

use tenon_model::Resources;

use super::{Problem, Site, SiteId, fits};

impl Problem<'_> {
    /// The headroom that the site's placeholder does not hold yet.
    pub(super) fn missing_headroom(&self, site: &Site) -> Resources {
        let Some(pool) = site.pool else { return Resources::default() };
        let wanted = self.pools[pool].settings.headroom.on(site.allocatable());
        let pods = site.machine().filter(|_| !wanted.is_empty()).into_iter().flat_map(|machine| &machine.pods);
        wanted.beyond(&pods.filter(|pod| pod.is_placeholder()).map(|pod| &pod.shape.requests).sum())
    }

    /// Headroom strands no pod. One that fits no offer beside the headroom gets a node where it eats into it.
    pub(super) fn waive_headroom(&mut self) {
        if self.pools.iter().all(|pool| pool.settings.headroom.0.is_empty()) {
            return;
        }
        let mut goods: Vec<_> = self.homeless.iter().map(|mover| self.classes[mover.class].good).collect();
        goods.sort_unstable();
        goods.dedup();
        for good in goods {
            let offers = || (self.machines..self.sites.len()).filter(|&offer| self.reaches(good, offer));
            if offers().any(|offer| self.suits(good, offer)) {
                continue;
            }
            let margin = |offer: SiteId| self.dimensions.vector(&self.missing_headroom(&self.sites[offer]), |_| 0);
            let request = &self.goods[good].request;
            let excess = |offer: SiteId| -> Vec<i64> {
                request.iter().zip(&self.sites[offer].room).map(|(request, room)| (request - room).max(0)).collect()
            };
            let Some(waived) = offers().find(|&offer| fits(&excess(offer), &margin(offer))).map(excess) else {
                continue;
            };
            let reach = offers().filter(|&offer| fits(&waived, &margin(offer))).collect();
            let good = &mut self.goods[good];
            good.request.iter_mut().zip(waived).for_each(|(request, waived)| *request -= waived);
            (good.reach, good.allowed) = (self.reaches.len(), self.reaches.len());
            self.reaches.push(reach);
        }
    }
}
