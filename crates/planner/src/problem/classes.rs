//! Sorts pods into classes, and seats them on their sites.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{Cluster, DaemonSet, Name, Phase, Pod, keys};

use super::concession::Concession;
use super::sorter::{Ambition, Role, Sorter};
use super::topology::TopologyBuilder;
use super::{Errand, Mover, Problem};
use crate::buffers::is_virtual;

impl<'a> Problem<'a> {
    pub(super) fn add_pods(&mut self, sets: &[DaemonSet], daemons: &'a [Pod], errand: &Errand) {
        let (cluster, occupants) = (self.cluster, self.occupants(sets, daemons));
        self.measure_rooms(&occupants);
        let workloads = self.add_workloads();
        let keeps_preferences = !self.request.scheduling.ignores_preferences;
        let pods = cluster.pods().map(|pod| &**pod).filter(|pod| pod.phase != Phase::Finished);
        let builders = TopologyBuilder::of(cluster, pods.chain(daemons), keeps_preferences);
        let mut sorter = Sorter::new(cluster, &self.dimensions, &self.sites, workloads, builders);
        let homeless_role = |pod: &Pod| match errand.seats_buffers || errand.desperate.contains(&pod.key) {
            true => Role::Desperate,
            false => Role::Homeless,
        };
        let best_for = |pod: &Pod| match keeps_preferences && !errand.concedes_everything {
            true => Ambition::Best(errand.concessions.get(&pod.key).copied().unwrap_or_default()),
            false => Ambition::Best(Concession::EVERYTHING),
        };

        let (mut homeless, mut refused, mut claimed) = (Vec::new(), Vec::new(), self.claims_in_use());
        for pod in cluster.unbound_pods().filter(|pod| pod.is_pending()) {
            let nominated = self.nominated_site(pod).map(|site| self.sites[site].name());
            match refusal(cluster, pod, nominated, &mut claimed) {
                Some(reason) => refused.push((&**pod, reason)),
                None => homeless.push(Mover {
                    pod,
                    class: sorter.class(pod, homeless_role(pod), best_for(pod)),
                    from: None,
                }),
            }
        }

        let mut seated = Vec::with_capacity(self.sites.len());
        for (at, (site, pods)) in self.sites.iter().zip(occupants).enumerate() {
            let (mut residents, mut movers) = (Vec::with_capacity(pods.len()), Vec::new());
            let (may_drain, is_deleting) = (site.hold.is_none() || site.is_pinned, site.is_deleting());
            for pod in pods {
                let role = match (may_drain || is_deleting) && pod.node.is_some() && pod.needs_home() {
                    true if is_deleting && self.is_drained(pod) => {
                        let reason = unmodelled(pod);
                        let role = reason.is_none().then(|| homeless_role(pod));
                        refused.extend(reason.map(|reason| (pod, reason)));
                        role
                    }
                    true if may_drain => Some(Role::Running),
                    _ => None,
                };
                let moving = role.map(|role| match keeps_preferences && !is_deleting && site.overdue == 0 {
                    true => sorter.class(pod, role, sorter.no_worse_than(site, pod)),
                    false => sorter.class(pod, role, best_for(pod)),
                });
                let terminating = pod.deleted_at.is_some();
                let fixed = || sorter.class(pod, Role::Fixed { terminating }, Ambition::NoWorse(None));
                let resident = moving.filter(|_| !terminating).unwrap_or_else(fixed);
                residents.push(resident);
                movers.extend(moving.map(|class| Mover { pod, class, from: Some((at, resident)) }));
            }
            if is_deleting {
                homeless.extend(&movers);
            }
            seated.push((residents, movers));
        }
        if errand.seats_buffers {
            homeless.retain(|mover| is_virtual(mover.pod));
        }

        let Sorter { hard, soft, classes, goods, reaches, links, .. } = sorter;
        let (hard_links, soft_links) = links.into_iter().unzip();
        (self.goods, self.reaches) = (goods.into_iter().collect(), reaches.finish());
        (self.hard, self.soft) = (hard.finish(&self.sites, hard_links), soft.finish(&self.sites, soft_links));
        (self.classes, self.homeless, self.refused) = (classes, homeless, refused);
        for (site, seats) in self.sites.iter_mut().zip(seated) {
            (site.residents, site.movers) = seats;
        }
    }

    /// Whether a pod on a deleting node will leave it and be recreated.
    fn is_drained(&self, pod: &Pod) -> bool {
        pod.owner.is_some() && pod.defect.is_none() && !pod.delays_termination(self.request.now)
    }

    /// The volume claims that bound pods use, by namespace and name, if a pending pod could want one.
    fn claims_in_use(&self) -> FxHashMap<(&'a Name, Name), &'a Pod> {
        if self.cluster.unbound_pods().all(|pod| pod.volume_claims.is_empty()) {
            return FxHashMap::default();
        }
        let holders = self.cluster.pods().filter(|pod| pod.node.is_some() && pod.phase != Phase::Finished);
        let claims =
            |pod: &'a Arc<Pod>| pod.volume_claims.iter().map(move |c| ((&pod.key.namespace, c.clone()), &**pod));
        holders.flat_map(claims).collect()
    }
}

/// Why no launch could help a pending pod. If one could, the pod takes its exclusive claims.
fn refusal<'a>(
    cluster: &Cluster,
    pod: &'a Pod,
    nominated: Option<&str>,
    claimed: &mut FxHashMap<(&'a Name, Name), &'a Pod>,
) -> Option<String> {
    if let Some(defect) = &pod.defect {
        return Some(format!("the pod could not be read: {defect}"));
    }
    if let Some(node) = nominated {
        return Some(format!("the pod waits for {node}, where kube-scheduler holds room for it"));
    }
    if let Some(gate) = pod.gates.iter().find(|gate| ***gate != *keys::STEERING_GATE) {
        return Some(format!("the pod waits for its scheduling gate {gate}"));
    }
    if let Some(reason) = unmodelled(pod) {
        return Some(reason);
    }
    let exclusive = match cluster.volume_needs(pod) {
        Ok(needs) => needs.exclusive,
        Err(cause) => return Some(format!("the pod {cause}")),
    };
    for claim in &exclusive {
        if let Some(holder) = claimed.get(&(&pod.key.namespace, claim.clone())) {
            return Some(format!("{} uses the pod's ReadWriteOncePod claim {claim}", holder.key));
        }
    }
    claimed.extend(exclusive.into_iter().map(|claim| ((&pod.key.namespace, claim), pod)));
    None
}

fn unmodelled(pod: &Pod) -> Option<String> {
    pod.shape.unmodelled.as_ref().map(|constraint| format!("the pod {constraint}, which Tenon does not model"))
}
