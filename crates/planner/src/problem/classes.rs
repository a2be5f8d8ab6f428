//! Sorts pods into classes, and seats them on their hosts.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{Cluster, DaemonSet, Name, Phase, Pod, keys};

use super::classifier::{Classifier, PreferenceGoal, Role};
use super::concession::Concession;
use super::topology::TopologyBuilder;
use super::{Movable, Problem, Terms};

impl<'a> Problem<'a> {
    pub(super) fn add_pods(&mut self, sets: &[DaemonSet], daemons: &'a [Pod], terms: &Terms) {
        let (cluster, occupants) = (self.cluster, self.occupants(sets, daemons));
        self.measure_rooms(&occupants);
        let workloads = self.add_workloads();
        let keeps_preferences = !self.request.scheduling.ignores_preferences;
        let pods = cluster.pods().map(|pod| &**pod).filter(|pod| pod.phase != Phase::Finished);
        let builders = TopologyBuilder::of(cluster, pods.chain(daemons), self.reserved, keeps_preferences);
        let mut classifier =
            Classifier::new(cluster, self.reserved, &self.dimensions, &self.hosts, workloads, builders);
        let homeless_role =
            |pod: &Pod| match terms.only_seats_room || terms.last_resort.contains(&std::ptr::from_ref(pod)) {
                true => Role::LastResort,
                false => Role::Homeless,
            };
        let best_for = |pod: &Pod| match keeps_preferences && !terms.concedes_everything {
            true => PreferenceGoal::Best(terms.concessions.get(&std::ptr::from_ref(pod)).copied().unwrap_or_default()),
            false => PreferenceGoal::Best(Concession::EVERYTHING),
        };

        let (mut homeless, mut refused, mut claimed) = (Vec::new(), Vec::new(), self.claims_in_use());
        for pod in self.unbound_pods().filter(|pod| pod.is_pending()) {
            let nominated = self.nominated_host(pod).map(|host| self.hosts[host].name());
            match refusal(cluster, pod, nominated, &mut claimed) {
                Some(reason) => refused.push((pod, reason)),
                None => homeless.push(Movable {
                    pod,
                    class: classifier.class(pod, homeless_role(pod), best_for(pod)),
                    from: None,
                }),
            }
        }

        let mut seated = Vec::with_capacity(self.hosts.len());
        for (at, (host, pods)) in self.hosts.iter().zip(occupants).enumerate() {
            let (mut residents, mut movables) = (Vec::with_capacity(pods.len()), Vec::new());
            let (may_drain, is_deleting) = (host.hold.is_none() || host.is_pinned, host.is_deleting());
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
                let moving = role.map(|role| match keeps_preferences && !is_deleting && host.overdue == 0 {
                    true => classifier.class(pod, role, classifier.no_worse_than(host, pod)),
                    false => classifier.class(pod, role, best_for(pod)),
                });
                let terminating = pod.deleted_at.is_some();
                let fixed = || classifier.class(pod, Role::Fixed { terminating }, PreferenceGoal::NoWorse(None));
                let resident = moving.filter(|_| !terminating).unwrap_or_else(fixed);
                residents.push(resident);
                movables.extend(moving.map(|class| Movable { pod, class, from: Some((at, resident)) }));
            }
            if is_deleting {
                homeless.extend(&movables);
            }
            seated.push((residents, movables));
        }
        if terms.only_seats_room {
            homeless.retain(|movable| self.reserved.position_of(movable.pod).is_some());
        }

        let Classifier { hard, soft, classes, profiles, reaches, links, .. } = classifier;
        let (hard_links, soft_links) = links.into_iter().unzip();
        (self.profiles, self.reaches) = (profiles.into_iter().collect(), reaches.finish());
        (self.hard, self.soft) = (hard.finish(&self.hosts, hard_links), soft.finish(&self.hosts, soft_links));
        (self.classes, self.homeless, self.refused) = (classes, homeless, refused);
        for (host, seats) in self.hosts.iter_mut().zip(seated) {
            (host.residents, host.movables) = seats;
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
