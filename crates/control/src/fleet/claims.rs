//! Turns a plan's launches into NodeClaims.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use tenon_model::{
    Claim, Labels, Launch, LaunchOption, Name, NodePool, Operator, PoolRequirement, Requirement, SPOT, SignedDuration,
    Timestamp, keys,
};

use crate::ids::MachineId;
use crate::market::Market;
use crate::view::View;

/// A claim that has no instance after this long is given up.
pub(crate) const LAUNCH_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);
/// The letters of Kubernetes' generated names.
const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const SUFFIX_LENGTH: usize = 5;
/// Leaves room for the suffix in a label value.
const LONGEST_PREFIX: usize = 57;
/// A prime, so that the names of one run cannot collide before the counter has been through them all.
const STRIDE: u64 = 7_368_787;

/// The name of a run's claim of this number.
pub(super) fn name(pool: &str, seed: u64, number: u64) -> Name {
    let prefix: String = pool.chars().take(LONGEST_PREFIX).collect();
    let mut number = ((FxBuildHasher.hash_one(seed) >> 8) + number * STRIDE) as usize;
    let mut name = format!("{}-", prefix.trim_end_matches('.'));
    for _ in 0..SUFFIX_LENGTH {
        name.push(ALPHABET[number % ALPHABET.len()].into());
        number /= ALPHABET.len();
    }
    name.into()
}

/// The claim for a launch, unless its pool is gone.
pub(crate) fn for_launch(view: &View, market: &Market, id: MachineId, launch: &Launch) -> Option<Claim> {
    let pool = view.cluster().pools.get(&launch.pool)?;
    let mut claim = from_template(pool, id, &launch.labels, view.now());
    claim.requirements = requirements(pool, launch, &claim.labels);
    market.devices().request(launch, &mut claim);
    claim.annotations.insert(keys::FIRST_CHOICE, launch.choice.instance_type.clone());
    for wanted in &mut claim.requirements {
        wanted.min_values = launch.relaxed_min_values.get(&wanted.requirement.key).copied().or(wanted.min_values);
        wanted.min_values = wanted.min_values.filter(|least| *least > 0);
    }
    claim.annotations.insert(keys::MIN_VALUES_RELAXED, (!launch.relaxed_min_values.is_empty()).to_string());
    if view.config().beside_karpenter {
        return Some(for_karpenter(pool, claim));
    }
    if let Some(heavier) = market.pool_out_of_stock(view, pool) {
        claim.annotations.insert(keys::STAND_IN_FOR, heavier.0);
    }
    Some(claim)
}

/// The claim as Karpenter would make it: with its hash of the pool, and without the finalizer, which is its to add.
pub(crate) fn for_karpenter(pool: &NodePool, mut claim: Claim) -> Claim {
    claim.finalizers.clear();
    pool.stamp.iter().for_each(|stamp| claim.annotations.merge(&stamp.annotations()));
    claim.annotations.insert(keys::BESIDE_KARPENTER, "true");
    claim
}

/// A claim from the pool's template, with `chosen` as the values of its open labels and no requirements yet.
pub(crate) fn from_template(pool: &NodePool, MachineId(name): MachineId, chosen: &Labels, now: Timestamp) -> Claim {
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
        created_at: Some(now),
        ..Claim::default()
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
