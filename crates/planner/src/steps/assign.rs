//! Gives each moving pod one of the slots that the solution has for its class.

use std::collections::BTreeMap;

use super::Order;
use crate::problem::{Mover, Problem};
use crate::search::{Solution, Status};
use crate::tally::{Spot, Tally};

/// A pod and the bin that it is to go to.
#[derive(Clone, Copy)]
pub struct Trip<'p> {
    pub mover: Mover<'p>,
    pub bin: usize,
    pub done: bool,
}

/// Homeless pods come first. A pod stays in its topology domains where it can, so that steps do not depend on each
/// other, and early drains get machines and early launches, so that later launches can wait.
pub fn assign<'p>(problem: &'p Problem<'p>, solution: &Solution, tally: &Tally, freedom: Order) -> Vec<Trip<'p>> {
    let mut order: Vec<usize> = (0..solution.bins.len()).collect();
    order.sort_by_key(|&bin| (solution.bins[bin].status == Status::Launched, solution.bins[bin].since));
    let mut slots = vec![Vec::new(); problem.classes.len()];
    let mut running = vec![Vec::new(); problem.classes.len()];
    for &bin in &order {
        solution.bins[bin].pods.iter().for_each(|&class| slots[class].push(bin));
        if solution.bins[bin].status == Status::Drained {
            problem.sites[bin].movers.iter().for_each(|mover| running[mover.class].push(*mover));
        }
    }
    let mut homeless = vec![Vec::new(); problem.classes.len()];
    problem.homeless.iter().for_each(|mover| homeless[mover.class].push(*mover));

    let mut trips = Vec::new();
    for (class, slots) in slots.into_iter().enumerate() {
        let placed_homeless = homeless[class].iter().take(slots.len().saturating_sub(running[class].len()));
        let movers: Vec<Mover> = placed_homeless.chain(&running[class]).copied().collect();
        let shared =
            problem.hard.links[class].iter().filter(|link| freedom == Order::Free && !tally.is_per_node(link.group));
        let keeps_zone = problem.is_spread_over_zones(class) && could_meet(problem, solution, &movers, &slots);
        let domains = |bin: usize| -> Vec<Option<usize>> {
            let spot = Spot { site: solution.bins[bin].site, bin };
            let zone = keeps_zone.then_some(Some(problem.zones[spot.site]));
            shared.clone().map(|link| tally.domain(link.group, spot)).chain(zone).collect()
        };
        let mut open: BTreeMap<Vec<Option<usize>>, Vec<usize>> = BTreeMap::new();
        slots.iter().rev().for_each(|&bin| open.entry(domains(bin)).or_default().push(bin));
        let is_bound = keeps_zone || shared.clone().next().is_some();
        let at_home = |mover: &Mover| {
            let home = mover.from.map(|(site, _)| domains(site)).or_else(|| (!is_bound).then(Vec::new))?;
            open.get_mut(&home)?.pop()
        };
        let stays: Vec<Option<usize>> = movers.iter().map(at_home).collect();
        // In turns, so that spread rarely has to refuse one.
        let mut rest: Vec<(usize, usize)> =
            open.into_values().flat_map(|bins| bins.into_iter().rev().enumerate()).collect();
        rest.sort_by_key(|(turn, _)| std::cmp::Reverse(*turn));
        for (mover, stays) in movers.into_iter().zip(stays) {
            trips.extend(stays.or_else(|| rest.pop().map(|(_, bin)| bin)).map(|bin| Trip { mover, bin, done: false }));
        }
    }
    trips
}

/// Whether some choice of slots and some order of steps would have all these pods in one zone on the way.
fn could_meet(problem: &Problem, solution: &Solution, movers: &[Mover], slots: &[usize]) -> bool {
    let sources = movers.iter().filter_map(|mover| mover.from).map(|(site, _)| site);
    let mut visits: BTreeMap<usize, usize> = BTreeMap::new();
    for site in sources.chain(slots.iter().map(|&bin| solution.bins[bin].site)) {
        *visits.entry(problem.zones[site]).or_default() += 1;
    }
    visits.values().any(|&pods| pods >= movers.len())
}
