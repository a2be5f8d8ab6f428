//! Turns a plan's launches into NodeClaims.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;
use tenon_model::{
    Catalog, Claim, Labels, Launch, LaunchOption, Name, NodePool, NodeTemplate, Object, Operator, PoolRequirement,
    Requirement, Resources, SPOT, keys,
};

use crate::slots::{Holder, Stage};
use crate::{Controller, Fact};

/// The letters of Kubernetes' generated names.
const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const SUFFIX_LENGTH: usize = 5;
/// Leaves room for the suffix in a label value.
const LONGEST_PREFIX: usize = 57;

impl Controller {
    /// A name that no machine has. Choosing it here makes creating the claim safe to repeat.
    pub(crate) fn name_claim(&mut self, pool: &str) -> Name {
        let prefix: String = pool.chars().take(LONGEST_PREFIX).collect();
        loop {
            self.machines.claims_named += 1;
            // Names of one run cannot collide before the counter has been through them all.
            let stride = 7_368_787;
            let start = FxBuildHasher.hash_one(self.config.seed) >> 8;
            let mut number = (start + self.machines.claims_named * stride) as usize;
            let mut name = format!("{}-", prefix.trim_end_matches('.'));
            for _ in 0..SUFFIX_LENGTH {
                name.push(ALPHABET[number % ALPHABET.len()].into());
                number /= ALPHABET.len();
            }
            if !self.cluster.claims().contains_key(&*name) && !self.cluster.nodes().contains_key(&*name) {
                return name.into();
            }
        }
    }

    /// Enters the claim for a launch. `reason` is Karpenter's label for its purpose.
    pub(crate) fn enter_claim(&mut self, launch: &Launch, reason: &'static str) {
        let Some(pool) = self.cluster.pools.get(&launch.pool) else { return };
        let mut claim = self.blank_claim(pool, launch.name.clone(), &launch.labels);
        (claim.requirements, claim.requests) = (requirements(pool, launch, &claim.labels), launch.requests.clone());
        claim.annotations.insert(keys::FIRST_CHOICE, launch.choice.instance_type.clone());
        for wanted in &mut claim.requirements {
            wanted.min_values = launch.relaxed_min_values.get(&wanted.requirement.key).copied().or(wanted.min_values);
            wanted.min_values = wanted.min_values.filter(|least| *least > 0);
        }
        claim.annotations.insert(keys::MIN_VALUES_RELAXED, (!launch.relaxed_min_values.is_empty()).to_string());
        let heavier = self.pool_out_of_stock(pool);
        heavier.into_iter().for_each(|heavier| claim.annotations.insert(keys::STAND_IN_FOR, heavier));
        self.enter(claim, reason);
    }

    /// A claim from the pool's template, with `chosen` as the values of its open labels and no requirements yet.
    pub(crate) fn blank_claim(&self, pool: &NodePool, name: Name, chosen: &Labels) -> Claim {
        let (mut labels, mut annotations) = (pool.labels.clone(), pool.annotations.clone());
        labels.merge(chosen);
        labels.insert(keys::NODE_POOL, pool.name.clone());
        labels.insert(pool.node_class.label_key(), pool.node_class.name.clone());
        annotations.merge(&pool.fresh_stamp().annotations());
        Claim {
            name,
            labels,
            annotations,
            finalizers: vec![keys::TERMINATION.into()],
            node_class: pool.node_class.clone(),
            taints: pool.taints.clone(),
            startup_taints: pool.startup_taints.clone(),
            expire_after: pool.lifetimes.expire_after,
            termination_grace_period: pool.lifetimes.termination_grace_period,
            created_at: Some(self.now),
            ..Claim::default()
        }
    }

    /// Has the claim created. Until the API server has it, its UID is empty.
    pub(crate) fn enter(&mut self, claim: Claim, reason: &'static str) {
        let pool = claim.labels.get(keys::NODE_POOL).cloned().unwrap_or_default();
        self.out.facts.push_back(Fact::ClaimCreated { pool, reason });
        self.observe(Object::Claim(Arc::new(claim)));
    }

    /// The node that a claim which has not launched yet is likely to get: its first type's cheapest offering.
    pub(crate) fn expected_node(&self, claim: &Claim) -> Option<NodeTemplate<'_>> {
        let cheapest = |nodes: Vec<_>| nodes.into_iter().min_by_key(|node: &NodeTemplate| node.offering.price.hourly);
        self.possible_nodes(&self.catalog, claim).find_map(cheapest)
    }

    /// The nodes that the provider could make of a claim, for each of its types in turn.
    pub(crate) fn possible_nodes<'a>(
        &'a self,
        catalog: &'a Catalog,
        claim: &Claim,
    ) -> impl Iterator<Item = Vec<NodeTemplate<'a>>> {
        let pool = self.pool_of(claim);
        let wanted = || claim.requirements.iter().map(|wanted| &wanted.requirement);
        let types = wanted().rfind(|wanted| &*wanted.key == keys::INSTANCE_TYPE && wanted.operator == Operator::In);
        types.into_iter().flat_map(|types| &types.values).filter_map(move |name| {
            let (pool, kind) = (pool?, catalog.types_for(pool?).get(name)?);
            let available = kind.offerings.iter().filter(|offering| offering.available);
            let templates = available.filter_map(|offering| NodeTemplate::new(pool, kind, offering, &claim.labels));
            Some(templates.filter(|template| wanted().all(|wanted| wanted.matches(&template.labels))).collect())
        })
    }

    /// Why the launch cannot be made now, after the `earlier` ones of its step.
    pub(crate) fn launch_obstacle(&self, launch: &Launch, earlier: &[Launch]) -> Option<String> {
        let template = |launch: &Launch| launch.template(&launch.choice, &self.cluster, &self.catalog);
        let Some(NodeTemplate { pool, .. }) = template(launch).filter(|template| self.can_launch(template.pool)) else {
            return Some(format!("NodePool {} no longer offers {}", launch.pool, launch.choice.instance_type));
        };
        if pool.limits.is_empty() {
            return None;
        }
        let (mut usage, replaced) = (Resources::default(), self.replaced_by(launch));
        for claim in self.claims_of(&pool.name) {
            let expected = || Some(self.expected_node(claim)?.instance_type.capacity.clone());
            let capacity = self.cluster.machine(&claim.name).map(|machine| machine.capacity).or_else(expected);
            if let Some(capacity) =
                capacity.filter(|_| !self.is_leaving(&claim.name) && !replaced.contains(&claim.name))
            {
                usage += &NodePool::usage_of(&capacity);
            }
        }
        for template in earlier.iter().chain([launch]).filter(|other| other.pool == pool.name).filter_map(template) {
            usage += &NodePool::usage_of(&template.instance_type.capacity);
        }
        pool.exceeded_limit(&usage).map(|limit| format!("NodePool {} would exceed its limit on {limit}", pool.name))
    }

    /// The machines that plans leave out of the limits: the sources of the running steps, and of the launch's own.
    fn replaced_by(&self, launch: &Launch) -> BTreeSet<&Name> {
        let booked = self.slots.inbound(&launch.name).filter(|(_, slot)| slot.stage == Stage::Booked);
        let holders: BTreeSet<Holder> = booked.map(|(_, slot)| slot.holder).collect();
        let queued = self.steps.queued().into_iter().filter_map(|id| Some((id, self.steps.get(id)?)));
        let own =
            queued.filter(|(id, step)| holders.contains(&Holder::Step(*id)) || step.reserves.contains(&launch.name));
        self.steps.running().chain(own.take(1)).map(|(_, step)| &step.source).collect()
    }

    pub(crate) fn can_launch(&self, pool: &NodePool) -> bool {
        self.serves(&pool.node_class)
            && pool.deleted_at.is_none()
            && pool.fault().is_none()
            && self.paces.get(&pool.name).is_none_or(|pace| pace.state.launch_back_off.pending(self.now).is_none())
            && self.cluster.node_classes.get(&pool.node_class.name).is_some_and(|class| class.ready)
    }
}

/// A claim allows every combination of its values, so only the instance type is left open, unless the pool's
/// `minValues` ask for more. A spot claim also gets the zones in which the launch accepts all of those types.
fn requirements(pool: &NodePool, launch: &Launch, labels: &Labels) -> Vec<PoolRequirement> {
    let is_wide = pool.requirements.iter().any(|wanted| wanted.min_values.is_some());
    let choice = &launch.choice;
    let is_beside_choice =
        |option: &LaunchOption| option.zone == choice.zone && option.capacity_type == choice.capacity_type;
    let is_twin = |option: &LaunchOption, beside: &LaunchOption| {
        let is_same = |other: &LaunchOption| other.instance_type == beside.instance_type && other.zone == option.zone;
        launch.options().any(|other| is_same(other) && other.capacity_type == choice.capacity_type)
    };
    let beside: Vec<&LaunchOption> = launch.options().filter(|option| is_beside_choice(option)).collect();
    let is_open = |option: &&LaunchOption| {
        let is_listed = || beside.iter().any(|known| known.instance_type == option.instance_type);
        let is_spot = *option.capacity_type == *SPOT && option.capacity_type == choice.capacity_type;
        is_wide
            || is_beside_choice(option)
            || (is_spot && is_listed() && beside.iter().all(|known| is_twin(option, known)))
    };
    let open: Vec<&LaunchOption> = launch.options().filter(is_open).collect();
    let listed = |key: &str, value: fn(&LaunchOption) -> &Name| {
        let mut seen = BTreeSet::new();
        Requirement::new(
            key,
            Operator::In,
            open.iter().copied().map(value).filter(|value| seen.insert(*value)).cloned(),
        )
    };
    let mut narrowed = vec![
        listed(keys::INSTANCE_TYPE, |option| &option.instance_type),
        listed(keys::ZONE, |option| &option.zone),
        listed(keys::CAPACITY_TYPE, |option| &option.capacity_type),
    ];
    let own: Vec<Name> = narrowed.iter().map(|requirement| requirement.key.clone()).collect();
    let fixed = labels.iter().filter(|(key, _)| !own.contains(key));
    narrowed.extend(fixed.map(|(key, value)| Requirement::equals(key.clone(), value.clone())));

    let min_values = |key: &Name| {
        pool.requirements.iter().filter(|wanted| wanted.requirement.key == *key).filter_map(|w| w.min_values).max()
    };
    let is_narrowed = |wanted: &&PoolRequirement| narrowed.iter().any(|known| known.key == wanted.requirement.key);
    let inherited: Vec<PoolRequirement> = pool.requirements.iter().filter(|w| !is_narrowed(w)).cloned().collect();
    let narrowed = narrowed
        .into_iter()
        .map(|requirement| PoolRequirement { min_values: min_values(&requirement.key), requirement });
    narrowed.chain(inherited).collect()
}
