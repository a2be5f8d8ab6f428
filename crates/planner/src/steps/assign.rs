//! Gives each moving pod one of the slots that the solution has for its class.

use std::collections::BTreeMap;

use super::Order;
use crate::problem::{Movable, Problem};
use crate::search::{Solution, Status};
use crate::tally::{Location, Tally};

/// A pod and the bin that it is to go to.
#[derive(Clone, Copy)]
pub struct Assignment<'p> {
    pub movable: Movable<'p>,
    pub bin: usize,
    pub done: bool,
}

/// Homeless pods come first. A pod stays in its topology domains where it can, so that steps do not depend on each
/// other, and early drains get machines and early launches, so that later launches can wait.
pub fn assign<'p>(problem: &'p Problem<'p>, solution: &Solution, tally: &Tally, freedom: Order) -> Vec<Assignment<'p>> {
    let mut order: Vec<usize> = (0..solution.bins.len()).collect();
    order.sort_by_key(|&bin| (solution.bins[bin].status == Status::Launched, solution.bins[bin].since));
    let mut slots = vec![Vec::new(); problem.classes.len()];
    let mut running = vec![Vec::new(); problem.classes.len()];
    for &bin in &order {
        solution.bins[bin].pods.iter().for_each(|&class| slots[class].push(bin));
        if solution.bins[bin].status == Status::Drained {
            problem.hosts[bin].movables.iter().for_each(|movable| running[movable.class].push(*movable));
        }
    }
    let mut homeless = vec![Vec::new(); problem.classes.len()];
    problem.homeless.iter().for_each(|movable| homeless[movable.class].push(*movable));

    let mut assignments = Vec::new();
    for (class, slots) in slots.into_iter().enumerate() {
        let placed_homeless = homeless[class].iter().take(slots.len().saturating_sub(running[class].len()));
        let movables: Vec<Movable> = placed_homeless.chain(&running[class]).copied().collect();
        let shared =
            problem.hard.links[class].iter().filter(|link| freedom == Order::Free && !tally.is_per_node(link.group));
        let keeps_zone = problem.is_spread_over_zones(class) && could_meet(problem, solution, &movables, &slots);
        let domains = |bin: usize| -> Vec<Option<usize>> {
            let location = Location { host: solution.bins[bin].host, bin };
            let zone = keeps_zone.then_some(Some(problem.zones[location.host]));
            shared.clone().map(|link| tally.domain(link.group, location)).chain(zone).collect()
        };
        let mut open: BTreeMap<Vec<Option<usize>>, Vec<usize>> = BTreeMap::new();
        slots.iter().rev().for_each(|&bin| open.entry(domains(bin)).or_default().push(bin));
        let is_bound = keeps_zone || shared.clone().next().is_some();
        let at_home = |movable: &Movable| {
            let home = movable.from.map(|(host, _)| domains(host)).or_else(|| (!is_bound).then(Vec::new))?;
            open.get_mut(&home)?.pop()
        };
        let stays: Vec<Option<usize>> = movables.iter().map(at_home).collect();
        // In turns, so that spread rarely has to refuse one.
        let mut rest: Vec<(usize, usize)> =
            open.into_values().flat_map(|bins| bins.into_iter().rev().enumerate()).collect();
        rest.sort_by_key(|(turn, _)| std::cmp::Reverse(*turn));
        for (movable, stays) in movables.into_iter().zip(stays) {
            assignments.extend(stays.or_else(|| rest.pop().map(|(_, bin)| bin)).map(|bin| Assignment {
                movable,
                bin,
                done: false,
            }));
        }
    }
    assignments
}

/// Whether some choice of slots and some order of steps would have all these pods in one zone on the way.
fn could_meet(problem: &Problem, solution: &Solution, movables: &[Movable], slots: &[usize]) -> bool {
    let sources = movables.iter().filter_map(|movable| movable.from).map(|(host, _)| host);
    let mut visits: BTreeMap<usize, usize> = BTreeMap::new();
    for host in sources.chain(slots.iter().map(|&bin| solution.bins[bin].host)) {
        *visits.entry(problem.zones[host]).or_default() += 1;
    }
    visits.values().any(|&pods| pods >= movables.len())
}
