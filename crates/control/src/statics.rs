//! Holds static pools at their `replicas`, and replaces their nodes one for one.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_model::{
    Claim, DisruptionReason, DisruptionRules, Kind, Labels, Name, NodePool, NodeTemplate, Operator, Pod, Requirement,
    Resources, SignedDuration, keys,
};

use crate::Controller;
use crate::outbox::about;
use crate::steps::Step;

/// How often a pool that is not as it should be is looked at, since pods and schedules change unannounced.
const RETRY: SignedDuration = SignedDuration::from_secs(15);
/// The most instance types that a claim lists.
const MOST_TYPES: usize = 600;
/// The most claims that one look at a pool creates.
const MOST_LAUNCHES: usize = 100;

impl Controller {
    pub(crate) fn tend_static_pool(&mut self, pool: &NodePool) {
        let is_tended = self.config.gates.static_capacity && !self.is_blind && pool.deleted_at.is_none();
        let Some(replicas) = pool.replicas.filter(|_| is_tended).map(|count| count as usize) else { return };
        let alive: Vec<Arc<Claim>> =
            self.claims_of(&pool.name).filter(|c| !self.is_leaving(&c.name)).cloned().collect();
        let (retiring, free) = self.retiring_among(&alive, pool);
        // A replacement is no replica until the claim that it replaces goes.
        let (replacements, counted): (Vec<_>, Vec<_>) = alive
            .iter()
            .partition(|claim| claim.annotations.get(keys::REPLACES).is_some_and(|old| retiring.contains(old)));
        if !retiring.is_empty() || counted.len() != replicas {
            self.pools.revisit(self.now + RETRY);
        }
        if counted.len() > replicas {
            return self.shrink(counted, replicas);
        }
        let limit = pool.limits.get("nodes").map_or(usize::MAX, |limit| *limit as usize);
        // A claim that is leaving still has its instance.
        let room = limit.saturating_sub(self.claims_of(&pool.name).count()).min(MOST_LAUNCHES);
        let mut launches: Vec<Option<&Name>> = vec![None; (replicas - counted.len()).min(room)];
        if !self.is_paused && !self.is_observed(&pool.name) {
            let replaced = |claim: &'_ Arc<Claim>| claim.annotations.get(keys::REPLACES).cloned();
            let allowed = self.budget(&pool.name, DisruptionReason::Drifted).1 as usize;
            let ready = replacements.iter().filter(|claim| claim.is("Initialized")).filter_map(|it| replaced(it));
            for old in ready.filter(|old| free.contains(old)).take(allowed) {
                self.retire_replica(pool, &old);
            }
            let served: BTreeSet<Name> = replacements.iter().filter_map(|claim| replaced(claim)).collect();
            let due = free.iter().filter(|old| !served.contains(*old));
            launches.extend(due.take(allowed.saturating_sub(served.intersection(&free).count())).map(Some));
        }
        if limit <= replicas {
            launches.iter().flatten().for_each(|old| self.report_no_room(old));
        }
        launches.truncate(room);
        self.launch_replicas(pool, &launches);
    }

    /// Only a step can start a pod before it stops. If that step was undone, deletion drains the node as it can.
    fn retire_replica(&mut self, pool: &NodePool, old: &Name) {
        if self.steps.has_source(old) {
            return;
        }
        let (settings, why) = (self.settings(&pool.name), "its replacement is ready".to_owned());
        let starts_first = |pod: &Arc<Pod>| self.starts_first(pod, &settings, DisruptionReason::Drifted) == Ok(true);
        let needs_step = self.cluster.pods_on(&self.name_of(old)).any(starts_first);
        if needs_step && !self.pace(&pool.name).state.avoided.contains_key(old) {
            let step = Step::new(old.clone(), pool.name.clone(), DisruptionReason::Drifted, self.now);
            self.steps.add(Step { price: self.price_of(old).unwrap_or_default(), why, ..step });
            return self.machines.touch(old);
        }
        self.out.info("DisruptionTerminating", about(Kind::Claim, old), why);
        self.condemn(old, "drifted");
    }

    /// A pool whose replicas fill its limit could replace a node only by running short of one.
    fn report_no_room(&mut self, claim: &Name) {
        if !std::mem::replace(&mut self.machines.memo(claim).lacks_room_to_replace, true) {
            let message = "its replacement must start first, which needs limits.nodes above replicas";
            self.out.info("DisruptionBlocked", about(Kind::Claim, claim), message.to_owned());
        }
    }

    /// The claims that must be replaced, and those of them that nothing holds.
    fn retiring_among(&self, claims: &[Arc<Claim>], pool: &NodePool) -> (BTreeSet<Name>, BTreeSet<Name>) {
        let (rules, settings) = (DisruptionRules::new(&self.cluster, self.now), self.settings(&pool.name));
        let (mut retiring, mut free) = (BTreeSet::new(), BTreeSet::new());
        for claim in claims {
            let Some(machine) = self.cluster.machine(&claim.name).filter(|it| it.is_initialized()) else { continue };
            let Some(retirement) = rules.retirement(&machine) else { continue };
            retiring.insert(claim.name.clone());
            let is_held = machine.node.is_some_and(|node| node.do_not_disrupt)
                || rules.replacement_hold(&machine, retirement.cause, &settings).is_some();
            free.extend((!is_held).then(|| claim.name.clone()));
        }
        (retiring, free)
    }

    fn shrink(&mut self, claims: Vec<&Arc<Claim>>, replicas: usize) {
        for claim in self.cluster.surplus_among(claims, replicas, self.now) {
            let message = format!("its pool has more nodes than its {replicas} replicas");
            self.out.info("ScaledDown", about(Kind::Claim, &claim.name), message);
            self.condemn(&claim.name, "deprovisioned");
        }
    }

    /// Enters a claim for each, which is the one that it replaces, if any. The provider picks the type.
    fn launch_replicas(&mut self, pool: &NodePool, launches: &[Option<&Name>]) {
        if launches.is_empty() || !self.can_launch(pool) {
            return;
        }
        let chosen = first_values(pool, &pool.open_labels(&self.catalog));
        let types = self.types_allowed_by(pool, &chosen);
        if types.is_empty() {
            let message = "no instance type that is on offer meets its requirements and holds its daemons";
            return self.out.warn("NoCompatibleInstanceTypes", about(Kind::Pool, &pool.name), message.to_owned());
        }
        for replaced in launches {
            let name = self.name_claim(&pool.name);
            let mut claim = self.blank_claim(pool, name, &chosen);
            claim.requirements.clone_from(&pool.requirements);
            claim.requirements.push(Requirement::new(keys::INSTANCE_TYPE, Operator::In, types.iter().cloned()).into());
            replaced.iter().for_each(|old| claim.annotations.insert(keys::REPLACES, (*old).clone()));
            self.enter(claim, if replaced.is_some() { "drifted" } else { "provisioned" });
        }
    }

    /// Cheapest first.
    fn types_allowed_by(&self, pool: &NodePool, chosen: &Labels) -> Vec<Name> {
        let (dynamic, daemons) = (NodePool { replicas: None, ..pool.clone() }, self.cluster.daemons());
        let holds_daemons = |node: &NodeTemplate| {
            let running = daemons.iter().filter(|set| set.runs_on(node.name(), &node.labels, &pool.taints));
            running.map(|set| &set.shape.requests).sum::<Resources>().fits(&node.instance_type.allocatable)
        };
        let mut templates = dynamic.templates(&self.catalog, chosen);
        templates.retain(holds_daemons);
        templates.sort_by_key(|node| node.offering.price.hourly);
        let mut seen = BTreeSet::new();
        let names = templates.iter().map(|node| &node.instance_type.name).filter(|name| seen.insert(*name));
        names.take(MOST_TYPES).cloned().collect()
    }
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
