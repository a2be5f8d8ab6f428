//! Column generation: values and node loads for pods that are large enough for their fit to matter.

use std::collections::BTreeMap;

use super::knapsack::how_many_fit;
use super::simplex::Simplex;
use super::{Demand, Values};
use crate::problem::{GoodId, Problem, SiteId};

/// Beyond this many goods, similar ones share a row of the master problem.
const MOST_ROWS: usize = 200;
const WORK: u64 = 30_000_000;
/// Branches that one offer's pricing may take.
const EFFORT: u64 = 3_000;
/// A load must be worth this much more than its node to enter.
const MARGIN: f64 = 1.001;

/// A load, and how many nodes of an offer carry it in the relaxed optimum.
pub struct Pattern {
    pub offer: SiteId,
    pub pods: Vec<(GoodId, i64)>,
    pub nodes: f64,
}

/// Improves on `start`, and returns the loads that go with the new values.
pub fn generate(problem: &Problem, demand: &Demand, start: &Values) -> (Values, Vec<Pattern>) {
    let alone = |good: GoodId| {
        let offers = problem.useful_offers.iter().filter(|&&offer| problem.suits(good, offer));
        let load = |&offer: &SiteId| {
            let count = how_many_fit(&problem.goods[good].request, &problem.sites[offer].room);
            (offer, count.min(demand.most_per_node[good]))
        };
        let each = |&(offer, count): &(SiteId, i64)| problem.sites[offer].price.hourly.dollars() / count as f64;
        let (offer, count) = offers.map(load).min_by(|a, b| each(a).total_cmp(&each(b)))?;
        Some(Pattern { offer, pods: vec![(good, count)], nodes: 0.0 })
    };
    let mut patterns: Vec<Pattern> = demand.goods().filter_map(alone).collect();
    let goods: Vec<GoodId> = patterns.iter().map(|pattern| pattern.pods[0].0).collect();
    let rows = rows(problem, &goods, start);
    let mut wanted = vec![0.0; rows.values().map(|(row, _)| row + 1).max().unwrap_or(0)];
    rows.iter().for_each(|(&good, &(row, weight))| wanted[row] += weight * demand.counts[good] as f64);

    let dearest = patterns.iter().map(|p| problem.sites[p.offer].price.hourly.dollars()).fold(1.0, f64::max);
    let (first, unit_costs) = (2 * wanted.len(), vec![2.0 * dearest; wanted.len()]);
    let mut simplex = Simplex::covering(wanted, unit_costs);
    let (mut values, mut entered, mut work) = (start.clone(), 0, 0);
    let mut best = (0.0, start.clone());
    while entered < patterns.len() && work < WORK {
        for pattern in &patterns[entered..] {
            let entries = pattern.pods.iter().map(|(good, count)| (rows[good].0, rows[good].1 * *count as f64));
            simplex.add(problem.sites[pattern.offer].price.hourly.dollars(), entries.collect());
        }
        entered = patterns.len();
        work += simplex.solve(4 * first);
        rows.iter().for_each(|(&good, &(row, weight))| values.goods[good] = simplex.duals()[row].max(0.0) * weight);
        let mut overvalued: f64 = 1.0;
        for &offer in &problem.useful_offers {
            let price = problem.sites[offer].price.hourly.dollars();
            let load = demand.best_load(problem, &values, offer, price * MARGIN, EFFORT);
            work += load.work;
            overvalued = overvalued.max(load.value / price);
            if load.value > price * MARGIN {
                patterns.push(Pattern { offer, pods: load.pods, nodes: 0.0 });
            }
        }
        if simplex.cost() / overvalued > best.0 {
            best = (simplex.cost() / overvalued, values.clone());
        }
    }
    for (column, nodes) in simplex.solution().filter(|(column, _)| *column >= first) {
        patterns[column - first].nodes = nodes;
    }
    patterns.retain(|pattern| pattern.nodes > 1e-6);
    (best.1, patterns)
}

/// Each good's row, and its weight there. Goods that share a row keep the ratio of their starting values.
fn rows(problem: &Problem, goods: &[GoodId], start: &Values) -> BTreeMap<GoodId, (usize, f64)> {
    let mut ordered = goods.to_vec();
    let reach = |good: GoodId| problem.goods[good].reach;
    ordered.sort_by(|&a, &b| reach(a).cmp(&reach(b)).then(start.goods[b].total_cmp(&start.goods[a])));
    let mut rows = BTreeMap::new();
    for (row, shared) in ordered.chunks(goods.len().div_ceil(MOST_ROWS).max(1)).enumerate() {
        let largest = shared.iter().map(|&good| start.goods[good]).fold(0.0, f64::max);
        let weight = |good: GoodId| if largest > 0.0 { start.goods[good] / largest } else { 1.0 };
        rows.extend(shared.iter().map(|&good| (good, (row, weight(good)))));
    }
    rows
}
