//! Holds static pools at their `replicas`, and launches a replacement for each node that must go. Plans then drain it.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_model::{Claim, KeptReason, Labels, Name, NodePool, NodeTemplate, Operator, Requirement, Resources, keys};

use super::Peers;
use crate::fleet::claims;
use crate::ids::{MachineId, PoolName};
use crate::view::View;

/// The most instance types that a claim lists.
const MOST_TYPES: usize = 600;
/// The most claims that one look at a pool creates.
const MOST_LAUNCHES: usize = 100;

#[derive(Debug, Default)]
pub(super) struct Statics {
    /// The machines of which it has been said that their pool's limit keeps them from being replaced.
    reported: BTreeSet<MachineId>,
}

impl Statics {
    /// Returns whether the pool is as it should be.
    pub fn tend(&mut self, peers: &mut Peers, pool: &NodePool) -> bool {
        let (view, name) = (peers.view, PoolName::of(pool));
        let is_tended = view.config().gates.static_capacity && !view.is_stale() && pool.deleted_at.is_none();
        let Some(replicas) = pool.replicas.filter(|_| is_tended).map(|count| count as usize) else { return true };
        let all: Vec<Arc<Claim>> = peers.fleet.claims_of(view, &name).cloned().collect();
        let alive: Vec<_> = all.iter().filter(|claim| !peers.fleet.is_leaving(view, &MachineId::of(claim))).collect();
        let (retiring, free) = retiring_among(view, &alive, &name);
        // A replacement is no replica until the claim that it replaces goes.
        let replaced = |claim: &Claim| claim.annotations.get(keys::REPLACES).cloned().map(MachineId);
        let (replacements, counted): (Vec<_>, Vec<_>) =
            alive.into_iter().partition(|claim| replaced(claim).is_some_and(|old| retiring.contains(&old)));
        let is_settled = retiring.is_empty() && counted.len() == replicas;
        if counted.len() > replicas {
            for id in
                view.cluster().surplus_among(counted, replicas, view.now()).into_iter().map(|it| MachineId::of(it))
            {
                peers.out.info(
                    "ScaledDown",
                    id.subject(),
                    format!("its pool has more nodes than its {replicas} replicas"),
                );
                peers.fleet.delete(view, peers.out, &id, "deprovisioned");
            }
            return false;
        }
        let limit = pool.limits.get("nodes").map_or(usize::MAX, |limit| *limit as usize);
        // A claim that is leaving still has its instance.
        let room = limit.saturating_sub(all.len()).min(MOST_LAUNCHES);
        let mut launches: Vec<Option<&MachineId>> = vec![None; (replicas - counted.len()).min(room)];
        if !view.is_paused() && !view.is_observed(&name) {
            let left = |reason| peers.drains.pace().budget(view, peers.fleet, &name, reason).left as usize;
            let reason_of = |id: &MachineId| view.machine(id).map(|machine| view.rules().reason(&machine));
            let served: BTreeSet<MachineId> = replacements.iter().filter_map(|claim| replaced(claim)).collect();
            let mut begun = served.intersection(&free).count();
            for old in free.difference(&served).cloned().collect::<Vec<_>>() {
                if reason_of(&old).is_some_and(|reason| left(reason) > begun) {
                    launches.push(free.get(&old));
                    begun += 1;
                }
            }
        }
        // A pool whose replicas fill its limit could replace a node only by running short of one.
        self.reported.retain(|id| view.exists(id));
        for old in launches.iter().flatten().filter(|old| limit <= replicas && self.reported.insert((**old).clone())) {
            let message =
                "its replacement must start first, which needs limits.nodes above replicas, or a gate TerminateFirst";
            peers.out.info("DisruptionBlocked", old.subject(), message);
        }
        launches.truncate(room);
        order(peers, pool, &launches);
        is_settled
    }
}

/// The machines that must be replaced, and those of them that only the lack of a replacement holds.
fn retiring_among(view: &View, claims: &[&Arc<Claim>], pool: &PoolName) -> (BTreeSet<MachineId>, BTreeSet<MachineId>) {
    let (rules, settings) = (view.rules(), view.settings(pool));
    let (mut retiring, mut free) = (BTreeSet::new(), BTreeSet::new());
    for id in claims.iter().map(|claim| MachineId::of(claim)) {
        let Some(machine) = view.machine(&id).filter(|it| it.is_initialized()) else { continue };
        if rules.retirement(&machine).is_some() {
            free.extend(
                rules
                    .hold(&machine, &settings)
                    .is_none_or(|hold| hold.reason == KeptReason::StaticPool)
                    .then(|| id.clone()),
            );
            retiring.insert(id);
        }
    }
    (retiring, free)
}

/// Orders a claim for each launch, which is the machine that it replaces, if any. The provider picks the type.
fn order(Peers { view, market, out, fleet, .. }: &mut Peers, pool: &NodePool, launches: &[Option<&MachineId>]) {
    if launches.is_empty() || !market.launches().can_launch(view, pool) {
        return;
    }
    let chosen = first_values(pool, &pool.open_labels(market.catalog()));
    let templates = NodePool { replicas: None, ..pool.clone() };
    let types = cheapest_types(view, templates.templates(market.catalog(), &chosen));
    if types.is_empty() {
        let message = "no instance type that is on offer meets its requirements and holds its daemons";
        return out.warn("NoCompatibleInstanceTypes", PoolName::of(pool).subject(), message);
    }
    for replaced in launches {
        let mut claim = claims::from_template(pool, fleet.name_claim(view, &pool.name), &chosen, view.now());
        claim.requirements.clone_from(&pool.requirements);
        claim.requirements.push(Requirement::new(keys::INSTANCE_TYPE, Operator::In, types.iter().cloned()).into());
        replaced.iter().for_each(|old| claim.annotations.insert(keys::REPLACES, old.0.clone()));
        fleet.order(out, claim, if replaced.is_some() { "drifted" } else { "provisioned" });
    }
}

/// The types of the nodes that hold their daemons, cheapest first.
fn cheapest_types(view: &View, mut templates: Vec<NodeTemplate>) -> Vec<Name> {
    let daemons = view.cluster().daemons();
    templates.retain(|node| {
        let running = daemons.iter().filter(|set| set.runs_on(node.name(), &node.labels, &node.pool.taints));
        running.map(|set| &set.shape.requests).sum::<Resources>().fits(&node.instance_type.allocatable)
    });
    templates.sort_by_key(|node| node.offering.price.hourly);
    let mut seen = BTreeSet::new();
    let names = templates.iter().map(|node| &node.instance_type.name).filter(|name| seen.insert(*name));
    names.take(MOST_TYPES).cloned().collect()
}

/// For each of these labels, a value that the pool allows.
fn first_values(pool: &NodePool, keys: &[Name]) -> Labels {
    let value = |key: &Name| {
        let wanted = || pool.requirements.iter().map(|wanted| &wanted.requirement).filter(|it| it.key == *key);
        let listed = wanted().flat_map(|wanted| &wanted.values).map(Name::to_string);
        let bounds = listed.clone().filter_map(|value| value.parse::<i64>().ok());
        let near = bounds.flat_map(|bound| [bound.saturating_add(1), bound - 1]).map(|number| number.to_string());
        let mut candidates = listed.chain(near).chain(["true".to_owned()]);
        candidates.find(|value| wanted().all(|wanted| wanted.accepts(Some(value))))
    };
    keys.iter().filter_map(|key| Some((key.clone(), value(key)?))).collect()
}
