//! For a pod that gets no node, the offering of each pool that comes nearest to holding it.

use serde::Serialize;
use tenon_model::{DaemonSet, Labels, Money, Name, NodePool, NodeSelector, NodeTemplate, Pod, Requirement, Resources};

use crate::Study;
use crate::pod::quantity;
use crate::restrictions::{every_template, unrestricted};

/// How near a pool comes to holding a pod.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolFit {
    /// The pool.
    pub node_pool: Name,
    /// Why it launches nothing for any pod, if that is so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closed: Option<String>,
    /// Its nearest offering otherwise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nearest: Option<NearMiss>,
}

/// An offering in a pool, and all that keeps the pod off it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NearMiss {
    /// The pool.
    pub node_pool: Name,
    /// The instance type.
    pub instance_type: Name,
    /// The zone.
    pub zone: Name,
    /// The capacity type.
    pub capacity_type: Name,
    /// The price.
    #[serde(serialize_with = "crate::dollars")]
    pub hourly_cost: Money,
    /// Whether that is an estimate.
    pub estimated: bool,
    /// What stands in the way. If nothing does, the pod's rules about other pods or the pool's `minValues` do.
    pub lacks: Vec<String>,
    /// How many of those no edit of the pool would mend.
    #[serde(skip)]
    inherent: usize,
    /// The largest part of a request that has no room, in millionths.
    #[serde(skip)]
    shortfall: i64,
}

impl NearMiss {
    pub(crate) fn distance(&self) -> (usize, usize, i64, Money) {
        (self.inherent, self.lacks.len(), self.shortfall, self.hourly_cost)
    }
}

/// A pod held against the offerings of one pool.
struct Fitting<'a> {
    pod: &'a Pod,
    pool: &'a NodePool,
    daemons: &'a [DaemonSet],
    volumes: &'a [NodeSelector],
    /// What the pool's nodes count against its limits after the plan.
    usage: Resources,
}

impl Study {
    pub(crate) fn pool_fits(&self, pod: &Pod) -> Vec<PoolFit> {
        let (cluster, catalog) = (&self.case.cluster, &*self.case.catalog);
        let (daemons, volumes) = (cluster.daemons(), cluster.volume_needs(pod).unwrap_or_default().reach);
        let fit = |pool: &NodePool| {
            let closed = self.why_closed(pool);
            let usage = self.settled().usage(&pool.name);
            let (fitting, open) =
                (Fitting { pod, pool, daemons: &daemons, volumes: &volumes, usage }, unrestricted(pool));
            let chosen = fitting.choose(&pool.open_labels(catalog));
            let misses = every_template(&open, catalog, &chosen).map(|template| fitting.miss(&template));
            let nearest = if closed.is_none() { misses.min_by_key(NearMiss::distance) } else { None };
            let closed = closed.or_else(|| nearest.is_none().then(|| "no instance type has its labels".to_owned()));
            PoolFit { node_pool: pool.name.clone(), closed, nearest }
        };
        cluster.pools.values().map(|pool| fit(pool)).collect()
    }

    fn why_closed(&self, pool: &NodePool) -> Option<String> {
        let class = self.case.cluster.node_classes.get(&pool.node_class.name);
        let causes = [
            (pool.deleted_at.is_some(), "it is being deleted"),
            (pool.is_static(), "it has a fixed number of replicas"),
            (class.is_some_and(|class| !class.ready), "its node class is not ready"),
        ];
        causes.into_iter().find_map(|(applies, cause)| applies.then(|| cause.to_owned()))
    }
}

impl Fitting<'_> {
    /// Values for the pool's open labels that it allows and, where possible, the pod wants.
    fn choose(&self, open: &[Name]) -> Labels {
        let placement = &self.pod.shape.placement;
        let terms = placement.node_affinity.iter().flat_map(|affinity| &affinity.0).flat_map(|term| &term.labels);
        let wanted = placement.node_selector.0.iter().chain(terms);
        let own = self.pool.requirements.iter().map(|wanted| &wanted.requirement);
        let value = |key: &Name| {
            let accepts = |rule: &Requirement, value: &Name| rule.key != *key || rule.accepts(Some(value));
            let named = wanted.clone().chain(own.clone()).filter(|rule| rule.key == *key).flat_map(|rule| &rule.values);
            let allowed = named.filter(|value| own.clone().all(|rule| accepts(rule, value)));
            let best = allowed.min_by_key(|value| wanted.clone().filter(|rule| !accepts(rule, value)).count());
            (key.clone(), best.cloned().unwrap_or_else(|| "any".into()))
        };
        open.iter().map(value).collect()
    }

    fn miss(&self, node: &NodeTemplate) -> NearMiss {
        let (mut lacks, shortfall) = self.too_small(node);
        lacks.extend(self.unselected(node));
        let inherent = lacks.len();
        lacks.extend(self.forbidden(node));
        NearMiss {
            node_pool: self.pool.name.clone(),
            instance_type: node.instance_type.name.clone(),
            zone: node.offering.zone.clone(),
            capacity_type: node.offering.capacity_type.clone(),
            hourly_cost: node.offering.price.hourly,
            estimated: node.offering.price.estimated,
            lacks,
            inherent,
            shortfall,
        }
    }

    fn too_small(&self, node: &NodeTemplate) -> (Vec<String>, i64) {
        let daemons = self.daemons.iter().filter(|set| set.runs_on(node.name(), &node.labels, &self.pool.taints));
        let room = node.instance_type.allocatable.beyond(&daemons.clone().map(|set| &set.shape.requests).sum());
        let short = self.pod.shape.requests.iter().filter(|(resource, wanted)| *wanted > room.get(resource));
        let (mut lacks, mut shortfall) = (Vec::new(), 0);
        for (resource, wanted) in short {
            let (has, needs) = (quantity(resource, room.get(resource)), quantity(resource, wanted));
            lacks.push(format!("the pod requests {needs} {resource}, and there is room for {has}"));
            shortfall = shortfall.max((1e6 * (1.0 - room.get(resource) as f64 / wanted as f64)) as i64);
        }
        let clashing = daemons.filter(|set| set.shape.clashes_with(&self.pod.shape));
        lacks.extend(clashing.map(|set| format!("DaemonSet {} holds the pod's host port", set.key)));
        (lacks, shortfall)
    }

    fn unselected(&self, node: &NodeTemplate) -> Vec<String> {
        let (placement, labels) = (&self.pod.shape.placement, &node.labels);
        let unmet = |rules: &[Requirement]| -> Vec<String> {
            rules.iter().filter(|rule| !rule.matches(labels)).map(|rule| format!("the pod requires {rule}")).collect()
        };
        let mut lacks = unmet(&placement.node_selector.0);
        if let Some(affinity) = placement.node_affinity.as_ref().filter(|it| !it.matches(node.name(), labels)) {
            let terms = affinity.0.iter().map(|term| unmet(&term.labels)).filter(|lacks| !lacks.is_empty());
            let by_name = || vec!["the pod's node affinity accepts no new node".to_owned()];
            lacks.extend(terms.min_by_key(Vec::len).unwrap_or_else(by_name));
        }
        let is_out_of_reach = self.volumes.iter().any(|reach| !reach.matches(node.name(), labels));
        lacks.extend(is_out_of_reach.then(|| "the pod's volumes are out of its reach".to_owned()));
        lacks
    }

    fn forbidden(&self, node: &NodeTemplate) -> Vec<String> {
        let unmet = self.pool.requirements.iter().filter(|wanted| !wanted.requirement.matches(&node.labels));
        let mut lacks: Vec<String> = unmet.map(|wanted| format!("the pool requires {}", wanted.requirement)).collect();
        let repelling = self.pool.taints.iter().filter(|it| it.is_hard() && !self.pod.shape.placement.tolerates(it));
        lacks.extend(repelling.map(|taint| format!("the pod does not tolerate the pool's taint {taint}")));
        let mut usage = NodePool::usage_of(&node.instance_type.capacity);
        usage += &self.usage;
        lacks.extend(self.pool.exceeded_limit(&usage).map(|resource| {
            let [limit, used] = [self.pool.limits[resource], self.usage.get(resource)].map(|n| quantity(resource, n));
            format!("the pool's limit on {resource} is {limit}, and {used} is in use")
        }));
        lacks.extend((!node.offering.available).then(|| "the offering is not available".to_owned()));
        lacks
    }
}
