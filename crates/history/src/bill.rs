//! What the past cost, by the table that prices its replay.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use tenon_model::{Catalog, Cluster, Kind, Money, Name, Node, Object, Price, keys};

use crate::Past;
use crate::coverage::end_after;
use crate::past::{BIRTHS, NodeLife, REPLICA_SETS};
use crate::prometheus::{STEP, Span};

/// The past in figures.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Bill {
    /// What its nodes cost.
    pub dollars: f64,
    /// The share of that which rests on an estimated price.
    pub estimated_share: f64,
    /// The pods that were made in place of others, if the series tell.
    pub restarts: Option<u64>,
    /// The nodes that joined.
    pub launches: usize,
    /// The mean hourly bill in each stretch that was asked for.
    pub series: Vec<f64>,
}

impl Past {
    /// Its bill under a provider's catalog and the cluster's terms. `ends` has the seconds at which its stretches end.
    pub fn bill(&self, cluster: &Cluster, catalog: &Catalog, ends: &[u64]) -> Bill {
        let terms = catalog.in_force(cluster);
        let price = |((name, created), life): (&(Name, i64), &NodeLife)| {
            let is_running = life.last_seen + 2 * STEP >= self.span.end;
            let end = if is_running { self.span.end } else { end_after(life.last_seen, &self.gaps) };
            let (node, is_guessed) = described(name, life, cluster);
            let price = terms.price_of(&node.labels, &node.capacity);
            (*created..end, Arc::new(node), Price { estimated: price.estimated || is_guessed, ..price })
        };
        let nodes: Vec<(Span, Arc<Node>, Price)> = self.nodes.iter().map(price).collect();
        let cost = |within: &Span, is_meant: fn(&Price) -> bool| -> f64 {
            let hours = |life: &Span| (life.end.min(within.end) - life.start.max(within.start)).max(0) as f64 / 3600.0;
            nodes.iter().filter(|it| is_meant(&it.2)).map(|(life, _, price)| hours(life) * price.hourly.dollars()).sum()
        };
        let (mut series, mut dollars, mut start) = (Vec::new(), 0.0, self.span.start);
        for end in ends.iter().map(|end| self.span.start + *end as i64) {
            let (hours, middle) = ((end - start) as f64 / 3600.0, start.midpoint(end));
            let running = nodes.iter().filter(|(life, ..)| life.contains(&middle)).map(|(_, node, _)| node.clone());
            let prepaid =
                if terms.committed > Money::ZERO { prepayment(running, cluster, catalog) } else { Money::ZERO };
            let own = cost(&(start..end), |_| true) + hours * prepaid.dollars();
            series.push(own / hours.max(f64::MIN_POSITIVE));
            (dollars, start) = (dollars + own, end);
        }
        Bill {
            dollars,
            estimated_share: cost(&self.span, |price| price.estimated)
                / cost(&self.span, |_| true).max(f64::MIN_POSITIVE),
            restarts: self.restarts(),
            launches: self.nodes.keys().filter(|(_, created)| *created > self.span.start).count(),
            series,
        }
    }

    /// The pods that each owner made beyond those that scaling called for.
    fn restarts(&self) -> Option<u64> {
        let replaced = self.births.iter().map(|((kind, key), births)| {
            let curves = if &**kind == "ReplicaSet" { &self.replica_sets } else { &self.stateful_sets };
            curves.0.get(key).map_or(0, |curve| (births - curve.growth(self.span.start)).max(0) as u64)
        });
        [BIRTHS, REPLICA_SETS, "kube_pod_info"].iter().all(|it| !self.missing.contains(it)).then(|| replaced.sum())
    }
}

/// The node as its series describe it, or else as one of today's with its name or size. Says whether that is a guess.
fn described(name: &Name, life: &NodeLife, cluster: &Cluster) -> (Node, bool) {
    let own =
        Node { name: name.clone(), labels: life.labels.clone(), capacity: life.capacity.clone(), ..Node::default() };
    if life.labels.get(keys::INSTANCE_TYPE).is_some() {
        return (own, false);
    }
    let is_alike =
        |node: &&Arc<Node>| (node.capacity.cpu, node.capacity.memory) == (own.capacity.cpu, own.capacity.memory);
    match (cluster.nodes().get(name), cluster.nodes().values().find(is_alike)) {
        (Some(same), _) => (Node::clone(same), false),
        (None, Some(alike)) => (Node { labels: alike.labels.clone(), ..own }, true),
        (None, None) => (own, true),
    }
}

/// What commitments cost an hour, less the prices that they cover of these nodes.
fn prepayment(nodes: impl Iterator<Item = Arc<Node>>, today: &Cluster, catalog: &Catalog) -> Money {
    let mut then = today.clone();
    for kind in [Kind::Node, Kind::Claim] {
        today.keys(kind).iter().for_each(|key| then.remove(kind, key));
    }
    nodes.for_each(|node| then.apply(Object::Node(node)));
    let Catalog { committed, paid_for, .. } = catalog.in_force(&then);
    committed - BTreeMap::into_values(paid_for).sum()
}
