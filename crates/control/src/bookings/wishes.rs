//! Keeps steering from overriding what a pod prefers, and from gathering its workload in one place.
//!
//! A plan's destinations have been weighed against the whole workload. A machine that stands in for one is only
//! compared with it, which needs no search.

use std::cell::OnceCell;
use std::sync::Arc;

use tenon_model::{AffinityTerm, Liking, Name, Node, Pod, keys, replicas_per_host};

use super::{Bookings, Slot};
use crate::ids::MachineId;
use crate::view::View;

type Candidate<'a> = (MachineId, &'a Node);

/// One pod's preferences, in the cluster as it is and as its slots will make it.
pub(super) struct Wishes<'a> {
    view: &'a View,
    bookings: &'a Bookings,
    pod: &'a Pod,
    /// Most questions do without the siblings.
    siblings: OnceCell<Vec<Sibling>>,
}

/// Another replica, by its machine.
struct Sibling {
    /// While it is in the air, the one that it has left.
    now: MachineId,
    /// Once its slot is filled.
    later: MachineId,
}

/// All that a node's labels and taints mean to a pod's preferences.
#[derive(PartialEq)]
struct Standing<'a> {
    liking: Liking,
    /// The node's domain for each preference about other pods that is wider than a host.
    domains: Vec<Option<&'a Name>>,
}

impl Standing<'_> {
    fn matches_up_to(&self, other: &Self) -> bool {
        self.liking.matches_up_to(other.liking) && self.domains == other.domains
    }
}

impl<'a> Wishes<'a> {
    pub fn new(view: &'a View, bookings: &'a Bookings, pod: &'a Pod) -> Self {
        Self { view, bookings, pod, siblings: OnceCell::new() }
    }

    /// Whether the machine `id` can stand in for `planned`, or for the pod's own node if that has none yet.
    pub fn allows(&self, id: &MachineId, planned: &MachineId) -> bool {
        let Some(node) = self.view.node(id) else { return false };
        let Some(model) = self.view.node(planned).or(self.source()) else { return self.likes_company_on(id) };
        let is_in_new_zone = node.labels.get(keys::ZONE) != model.labels.get(keys::ZONE);
        self.standing(node).matches_up_to(&self.standing(model))
            && self.attraction(id) >= self.attraction(planned)
            && self.likes_company_on(id)
            && !(is_in_new_zone && self.gathers(id, |id| self.view.node(id)?.labels.get(keys::ZONE).cloned()))
    }

    /// Whether the pods on the machine, and those on their way there, leave it a fit place.
    pub fn likes_company_on(&self, id: &MachineId) -> bool {
        let has_sibling = self.company(id).any(|other| self.is_sibling(other));
        !(has_sibling && self.gathers(id, |id| Some(id.0.clone())))
            && (self.view.config().ignores_preferences || self.keeps_apart_on(id))
    }

    fn keeps_apart_on(&self, id: &MachineId) -> bool {
        let (pod, cluster) = (self.pod, self.view.cluster());
        let source = self.source().map(|node| self.view.id_of_node(node)).filter(|source| source != id);
        let is_kept = |max_skew: u32, is_counted: &dyn Fn(&Pod) -> bool| {
            let count = |id: &MachineId| self.company(id).filter(|other| is_counted(other)).count() as u32;
            let there = count(id);
            there <= source.as_ref().map_or(0, count)
                || (is_counted(pod) && there < replicas_per_host(max_skew, self.siblings().len() as u32 + 1))
        };
        let mut spreads = pod.shape.preferences.spreads.iter().filter(|spread| is_host(&spread.topology_key));
        let keeps_spreads = spreads.all(|spread| {
            let is_selected = |other: &Pod| spread.counted().is_some_and(|it| it.matches(&other.labels));
            is_kept(spread.max_skew, &|other| other.key.namespace == pod.key.namespace && is_selected(other))
        });
        let means = |term: &AffinityTerm, other: &Pod| {
            term.matches(&other.key, &other.labels, &cluster.namespace_labels(&other.key.namespace))
        };
        let is_unwelcome = |other: &Pod| !self.is_sibling(other) && avoided_on_host(other).any(|term| means(term, pod));
        keeps_spreads
            && avoided_on_host(pod).all(|term| is_kept(1, &|other| means(term, other)))
            && !self.company(id).any(is_unwelcome)
    }

    /// The weight of its preferred affinity by host that the machine meets.
    fn attraction(&self, id: &MachineId) -> i64 {
        let wishes = self.pod.shape.preferences.affinity.iter().filter(|_| !self.view.config().ignores_preferences);
        let is_met = |term: &AffinityTerm| {
            let labels = |other: &Pod| self.view.cluster().namespace_labels(&other.key.namespace);
            self.company(id).any(|other| term.matches(&other.key, &other.labels, &labels(other)))
        };
        wishes.filter(|it| is_host(&it.term.topology_key) && is_met(&it.term)).map(|it| i64::from(it.weight)).sum()
    }

    /// Whether the pod would leave a domain of its own for the one in which all its siblings are, now or in the end.
    fn gathers(&self, id: &MachineId, domain: impl Fn(&MachineId) -> Option<Name>) -> bool {
        let are_all_in = |wanted: &Option<Name>, place: fn(&Sibling) -> &MachineId| {
            self.siblings().iter().all(|it| domain(place(it)) == *wanted)
        };
        let (there, home) = (domain(id), self.source().map(|node| domain(&self.view.id_of_node(node))));
        home.is_none_or(|home| home != there && !are_all_in(&home, |it| &it.now))
            && !self.siblings().is_empty()
            && (are_all_in(&there, |it| &it.now) || are_all_in(&there, |it| &it.later))
    }

    fn standing<'n>(&self, node: &'n Node) -> Standing<'n> {
        if self.view.config().ignores_preferences {
            return Standing { liking: Liking::default(), domains: Vec::new() };
        }
        let soft = &self.pod.shape.preferences;
        let terms = soft.affinity.iter().chain(&soft.anti_affinity).map(|wish| &wish.term.topology_key);
        let wider = soft.spreads.iter().map(|spread| &spread.topology_key).chain(terms).filter(|key| !is_host(key));
        let liking = self.pod.shape.liking(&node.name, &node.labels, &node.taints);
        Standing { liking, domains: wider.map(|key| node.labels.get(key)).collect() }
    }

    fn source(&self) -> Option<&'a Arc<Node>> {
        self.view.cluster().nodes().get(self.pod.node.as_ref()?)
    }

    fn is_sibling(&self, other: &Pod) -> bool {
        other.key != self.pod.key && !other.is_node_bound() && other.workload() == self.pod.workload()
    }

    /// The other pods that are on the machine to stay, or have a slot there.
    fn company(&self, id: &MachineId) -> impl Iterator<Item = &'a Pod> + use<'a> {
        let (view, own) = (self.view, &self.pod.key);
        let bound = view.node(id).into_iter().flat_map(|node| view.cluster().pods_on(&node.name));
        let staying = bound.filter(|pod| pod.is_active() && pod.released_from().is_none());
        let due = self.bookings.inbound(id).map(|(_, slot)| &slot.pod);
        staying.chain(due).map(|pod| &**pod).filter(move |pod| pod.key != *own)
    }

    fn siblings(&self) -> &[Sibling] {
        self.siblings.get_or_init(|| {
            let (view, slots) = (self.view, self.bookings);
            let settled = view.replicas().siblings(self.pod).filter_map(|pod| {
                let now = view.host_of(pod)?;
                match slots.slot_for(&pod.key) {
                    Some(slot) if slot.is_airborne() => None,
                    Some(slot) if !slot.is_evicted() => Some(Sibling { now, later: slot.to.clone() }),
                    _ => Some(Sibling { later: now.clone(), now }),
                }
            });
            let airborne = slots.evicted().filter(|(_, slot)| slot.is_airborne() && self.is_sibling(&slot.pod));
            let origin = |slot: &Slot| view.host_of(&slot.pod).unwrap_or_else(|| slot.to.clone());
            settled.chain(airborne.map(|(_, slot)| Sibling { now: origin(slot), later: slot.to.clone() })).collect()
        })
    }

    /// Whether the pod likes one of `these` machines better than all of the `others`, among those that it `suits`.
    pub fn prefers(
        &self,
        these: &[Candidate<'a>],
        others: &[Candidate<'a>],
        suits: impl Fn(&MachineId) -> bool,
    ) -> bool {
        let standings = |machines: &[Candidate<'a>]| {
            let mut found = Vec::new();
            for (id, node) in machines {
                let standing = self.standing(node);
                if !found.contains(&standing) && suits(id) && self.likes_company_on(id) {
                    found.push(standing);
                }
            }
            found
        };
        let on_offer = standings(others);
        standings(these).iter().any(|standing| !on_offer.iter().any(|other| other.matches_up_to(standing)))
    }
}

fn avoided_on_host(pod: &Pod) -> impl Iterator<Item = &AffinityTerm> {
    pod.shape.preferences.anti_affinity.iter().map(|wish| &wish.term).filter(|term| is_host(&term.topology_key))
}

fn is_host(topology_key: &str) -> bool {
    topology_key == keys::HOSTNAME
}
