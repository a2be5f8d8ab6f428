//! What keeps pools from cheaper machines.

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{
    Catalog, KeptReason, Labels, Launch, Money, Name, NodePool, NodeTemplate, Operator, Plan, PodShape, Preferences,
    SPOT, keys, standard_key,
};

use crate::lift::ignore_preferences;
use crate::names::about;
use crate::{Case, Study};

/// For a rough price per size, this many bytes of memory count as much as a millicore.
pub(crate) const BYTES_PER_MILLICORE: f64 = 8.0 * 1024.0 * 1024.0;
/// Spot is tried in so many pools, each alone.
const MOST_SPOT_POOLS: usize = 3;

/// A kind of machine that pools often leave out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Allowance {
    /// Spot capacity.
    Spot,
    /// The architecture arm64.
    Arm64,
}

/// Something that pools could do without.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Restriction {
    /// In one pool, or in all.
    Without(Allowance, Option<Name>),
    /// The requirements on this label.
    Requirement(Name),
    Limits,
    Weights,
    /// The soft constraints of the pods for which nodes are launched.
    Preferences,
}

impl Allowance {
    fn label(self) -> (&'static str, &'static str) {
        match self {
            Self::Spot => (keys::CAPACITY_TYPE, SPOT),
            Self::Arm64 => (keys::ARCH, "arm64"),
        }
    }

    /// As a label spells it.
    pub fn as_str(self) -> &'static str {
        self.label().1
    }

    /// Widens the pool, or every pool, that leaves it out, and says which, unless none does.
    pub(crate) fn grant(self, case: &mut Case, only: Option<&Name>) -> Option<String> {
        let (key, value) = self.label();
        let pools = only.map_or_else(|| case.pool_names(), |pool| vec![pool.clone()]);
        let pools = case.edit_pools(&pools, |pool| {
            if pool.labels.get(key).is_some_and(|own| **own != *value) {
                pool.labels.remove(key);
                // Its nodes have not drifted for that.
                pool.stamp = None;
            }
            let rules = pool.requirements.iter_mut().map(|wanted| &mut wanted.requirement);
            for rule in rules.filter(|rule| standard_key(&rule.key) == key && !rule.accepts(Some(value))) {
                match rule.operator {
                    Operator::In => rule.values.push(value.into()),
                    _ => rule.values.retain(|other| **other != *value),
                }
            }
        });
        about(&pools, |pools| format!("Allow {value} in NodePool {pools}"))
    }
}

impl Restriction {
    pub(crate) fn name(&self) -> String {
        match self {
            Self::Without(allowance, _) => allowance.as_str().to_owned(),
            Self::Requirement(key) => key.to_string(),
            Self::Limits => "limits".to_owned(),
            Self::Weights => "weight".to_owned(),
            Self::Preferences => "preferences".to_owned(),
        }
    }

    /// Takes it out of every pool, and says so, unless none has it.
    pub(crate) fn lift(&self, case: &mut Case) -> Option<String> {
        let mut edit = |what: &str, edit: &dyn Fn(&mut NodePool)| {
            let pools = case.edit_pools(&case.pool_names(), edit);
            about(&pools, |pools| format!("Remove {what} from NodePool {pools}"))
        };
        match self {
            Self::Requirement(key) => edit(&format!("the requirement on {key}"), &|pool| {
                pool.requirements.retain(|wanted| standard_key(&wanted.requirement.key) != &**key);
            }),
            Self::Limits => edit("the limits", &|pool| pool.limits.clear()),
            Self::Weights => edit("the weight", &|pool| pool.weight = 0),
            Self::Without(allowance, pool) => allowance.grant(case, pool.as_ref()),
            Self::Preferences => ignore_preferences(case, &[]),
        }
    }

    /// Whether a plan that was made without it does anything that it forbids. If not, the study's own search could have
    /// found that plan, and what it saves is luck.
    pub(crate) fn is_broken_by(&self, replan: &Plan, study: &Study) -> bool {
        let Case { cluster, catalog, .. } = &study.case;
        let forced = |plan: &Plan| plan.steps.iter().filter(|step| step.retirement.is_some()).count();
        let is_excluded = |launch: &Launch| {
            let mut wanted = cluster.pools.get(&launch.pool).into_iter().flat_map(|pool| &pool.requirements);
            // A swap of spot nodes needs its alternatives, and `minValues` may be what the lift took away.
            let mut options = launch.options().take(if &*launch.choice.capacity_type == SPOT { usize::MAX } else { 1 });
            options.any(|option| launch.template(option, cluster, catalog).is_none())
                || wanted.any(|wanted| wanted.min_values.is_some())
        };
        match self {
            // A node that no longer counts as drifted saves its replacement.
            Self::Without(..) | Self::Requirement(_) => {
                replan.launches().any(is_excluded) || forced(replan) < forced(&study.plan)
            }
            Self::Limits => cluster.pools.values().any(|pool| exceeds_limits(pool, replan, &study.case)),
            Self::Weights => {
                let heaviest = cluster.pools.values().map(|pool| pool.weight).max();
                replan.launches().any(|launch| cluster.pools.get(&launch.pool).map(|pool| pool.weight) < heaviest)
            }
            Self::Preferences => true,
        }
    }

    /// The one that alone keeps an offering with these labels out of the pool.
    fn excluding(pool: &NodePool, open: &[Name], labels: &Labels) -> Option<Self> {
        let rules = pool.requirements.iter().map(|wanted| &wanted.requirement).filter(|it| !open.contains(&it.key));
        let mut unmet = rules.filter(|rule| !rule.matches(labels)).map(|rule| standard_key(&rule.key));
        let key = unmet.next()?;
        let allowance = [Allowance::Spot, Allowance::Arm64].into_iter().find(|it| it.label().0 == key);
        match allowance {
            _ if key == keys::OS || unmet.any(|other| other != key) => None,
            // Whether pods can bear interruptions differs from pool to pool.
            Some(allowance) => labels
                .has(key, allowance.as_str())
                .then(|| Self::Without(allowance, (allowance == Allowance::Spot).then(|| pool.name.clone()))),
            None => Some(Self::Requirement(key.into())),
        }
    }
}

impl Study {
    /// The restrictions that keep something out, the most promising first by the cheapest machine that each excludes.
    pub(crate) fn restrictions(&self) -> Vec<Restriction> {
        let (cluster, catalog) = (&self.case.cluster, &*self.case.catalog);
        let mut spent: BTreeMap<Name, Money> = BTreeMap::new();
        for node in self.fleet().into_iter().filter(|node| node.after.is_some()) {
            *spent.entry(node.node_pool.unwrap_or_default()).or_default() += node.hourly_cost;
        }
        let mut promise: BTreeMap<Restriction, f64> = BTreeMap::new();
        for (pool, spent) in spent.iter().filter_map(|(name, spent)| Some((cluster.pools.get(name)?, spent))) {
            let (unrestricted, open, none) = (unrestricted(pool), pool.open_labels(catalog), Labels::default());
            let mut best: BTreeMap<Restriction, f64> = BTreeMap::new();
            for node in every_template(&unrestricted, catalog, &none).filter(|node| node.offering.available) {
                if let Some(restriction) = Restriction::excluding(pool, &open, &node.labels) {
                    let best = best.entry(restriction).or_default();
                    *best = best.max(size_per_dollar(&node));
                }
            }
            best.into_iter().for_each(|(it, size)| *promise.entry(it).or_default() += size * spent.dollars());
        }
        let mut ranked = Vec::from_iter(promise);
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        let (stateful, mut spot_pools) = (self.stateful_pools(), 0..MOST_SPOT_POOLS);
        ranked.retain(|(restriction, _)| match restriction {
            Restriction::Without(_, Some(pool)) => !stateful.contains(pool) && spot_pools.next().is_some(),
            _ => true,
        });
        // Spot and arm64 are what operators ask about, so a short list must have them.
        let is_other = |restriction: &Restriction| !matches!(restriction, Restriction::Without(..));
        ranked.sort_by_key(|(restriction, _)| is_other(restriction));
        let pools = || cluster.pools.values();
        let has_weights = pools().zip(pools().skip(1)).any(|(a, b)| a.weight != b.weight);
        let limits = pools().any(|pool| !pool.limits.is_empty()).then_some(Restriction::Limits);
        let others = [has_weights.then_some(Restriction::Weights), self.preferences(), limits];
        ranked.into_iter().map(|(it, _)| it).chain(others.into_iter().flatten()).collect()
    }

    /// The pools in which the plan leaves a StatefulSet's pod, or one with a volume.
    fn stateful_pools(&self) -> BTreeSet<&Name> {
        let cluster = &self.settled().cluster;
        let pods =
            cluster.pods().filter(|pod| pod.needs_home() && (pod.is_owned_by("StatefulSet") || pod.has_volume()));
        pods.filter_map(|pod| cluster.nodes().get(pod.node.as_ref()?)?.labels.get(keys::NODE_POOL)).collect()
    }

    /// Preferences that hold a node are ranked as a blocker. Those that only shape launches would go unseen.
    fn preferences(&self) -> Option<Restriction> {
        let launches: BTreeSet<&Name> = self.plan.launches().map(|launch| &launch.name).collect();
        let arriving = self.plan.moves().filter(|moved| launches.contains(&moved.to));
        let mut shapes = arriving.filter_map(|moved| Some(&self.case.cluster.pod(&moved.pod)?.shape));
        let has_terms =
            |shape: &PodShape| shape.placement.node_affinity.as_ref().is_some_and(|terms| terms.0.len() > 1);
        let is_blocker = self.plan.kept.iter().any(|kept| kept.hold.reason == KeptReason::Preference);
        let is_stated = shapes.any(|shape| shape.preferences != Preferences::default() || has_terms(shape));
        (is_stated && !is_blocker).then_some(Restriction::Preferences)
    }
}

/// Whether the pool is over a limit after some launch of the plan, with its steps run one by one.
fn exceeds_limits(pool: &NodePool, plan: &Plan, case: &Case) -> bool {
    let mut usage = case.usage(&pool.name);
    plan.steps.iter().any(|step| {
        let own = step.launches.iter().filter(|launch| launch.pool == pool.name);
        let kinds = own.filter_map(|launch| case.catalog.types_for(pool).get(&launch.choice.instance_type));
        let mut is_over = false;
        for kind in kinds {
            usage += &NodePool::usage_of(&kind.capacity);
            is_over |= pool.exceeded_limit(&usage).is_some();
        }
        let drain = step.drain.as_ref().filter(|drain| drain.pool == pool.name);
        if let Some(machine) = drain.and_then(|drain| case.cluster.machine(&drain.node)) {
            usage -= &NodePool::usage_of(&machine.capacity);
        }
        is_over
    })
}

/// The pool without its requirements.
pub(crate) fn unrestricted(pool: &NodePool) -> NodePool {
    NodePool { requirements: Vec::new(), ..pool.clone() }
}

/// Unlike [`NodePool::templates`], also the offerings that are not available, and those of a static pool.
pub(crate) fn every_template<'a>(
    pool: &'a NodePool,
    catalog: &'a Catalog,
    chosen: &'a Labels,
) -> impl Iterator<Item = NodeTemplate<'a>> {
    catalog.types_for(pool).values().flat_map(move |kind| {
        kind.offerings.iter().filter_map(move |offering| NodeTemplate::new(pool, kind, offering, chosen))
    })
}

fn size_per_dollar(node: &NodeTemplate) -> f64 {
    let room = &node.instance_type.allocatable;
    (room.cpu as f64 + room.memory as f64 / BYTES_PER_MILLICORE) / node.offering.price.hourly.dollars().max(1e-6)
}

#[cfg(test)]
mod tests {
    use tenon_fixtures::{NOW, PoolBuilder, catalog, cluster, launch, node, pool};
    use tenon_model::{DisruptionReason, Drain, Price, Request, Step};

    use super::*;

    /// Whether the restriction forbids replacing two large nodes in turn, each with one of this type.
    fn forbids(restriction: Restriction, pool: PoolBuilder, kind: &str) -> bool {
        let (catalog, names) = (catalog(), ["a", "b"]);
        let step = |name: &str| {
            let (pool, reason, price) = ("default".into(), DisruptionReason::Underutilized, Price::default());
            let drain = Drain { node: name.into(), pool, instance_type: None, reason, price };
            Step { launches: vec![launch("new", &catalog.types[kind])], drain: Some(drain), ..Step::default() }
        };
        let replan = Plan { steps: names.map(step).into(), ..Plan::default() };
        let cluster = cluster![pool, names.map(|name| node(name, &catalog.types["large"])).to_vec()];
        let case = Case { cluster, catalog: catalog.into(), request: Request::new(NOW) };
        restriction.is_broken_by(&replan, &Study::of(case, Plan::default()))
    }

    #[test]
    fn a_restriction_gets_no_credit_for_a_plan_that_keeps_to_it() {
        let limited = |nodes| forbids(Restriction::Limits, pool("default").limit("nodes", nodes), "small");
        assert_eq!([2, 3].map(limited), [true, false]);
        let narrow = pool("default").require(keys::INSTANCE_TYPE, &["medium", "large"]);
        let launching = |kind| forbids(Restriction::Requirement(keys::INSTANCE_TYPE.into()), narrow.clone(), kind);
        assert_eq!(["small", "medium"].map(launching), [true, false]);
    }
}
