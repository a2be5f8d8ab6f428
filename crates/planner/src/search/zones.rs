//! Sends each launch to the zone in which its pool has the fewest nodes, where that costs next to nothing.

use rustc_hash::FxHashMap;
use tenon_model::Money;

use super::Status;
use super::state::State;
use crate::problem::HostId;

/// Evens out the zones of each pool, counting the nodes that it keeps.
pub fn even_out(state: &mut State) {
    let problem = state.problem;
    let key = |host: HostId| (problem.hosts[host].pool, problem.zones[host]);
    let mut nodes: FxHashMap<_, i32> = FxHashMap::default();
    for bin in (0..state.bins.len()).filter(|&bin| state.is_open(bin)) {
        *nodes.entry(key(state.bins[bin].host)).or_default() += 1;
    }
    // A drain that only saves money must go on paying, so its pods' launches take no dearer zone.
    let mut is_voluntary = vec![false; problem.classes.len()];
    let drained = (0..problem.machines).filter(|&host| state.bins[host].status == Status::Drained);
    let voluntary = drained.map(|host| &problem.hosts[host]).filter(|host| host.overdue == 0);
    voluntary.flat_map(|host| &host.movables).for_each(|movable| is_voluntary[movable.class] = true);
    for bin in problem.machines..state.bins.len() {
        let (current, pods) = (state.bins[bin].host, state.bins[bin].pods.clone());
        let Some(pool) = problem.hosts[current].pool.filter(|_| state.bins[bin].status == Status::Launched) else {
            continue;
        };
        // Within `minSaving`, no later plan takes the difference back.
        let settings = &problem.pools[pool].settings;
        let worth = settings.spread_cost.min(problem.hosts[current].billed().times(settings.min_saving));
        let allowance = if pods.iter().any(|&class| is_voluntary[class]) { Money::ZERO } else { worth };
        let cost = problem.cost_with(current, &pods);
        let (crowd, holds) =
            (|offer: HostId| nodes.get(&key(offer)).copied().unwrap_or(0), problem.holding_test(&pods));
        let offers = problem.pools[pool].offers.iter().copied();
        let affordable = offers.take_while(|&offer| problem.hosts[offer].cost <= cost + allowance);
        let mut options: Vec<HostId> = affordable
            .filter(|&offer| {
                crowd(offer) + 1 < crowd(current)
                    && holds(offer)
                    && problem.hosts[offer].is_spot() == problem.hosts[current].is_spot()
                    && problem.has_same_labels(offer, current)
                    && !problem.differ_by_a_guess(offer, current)
                    && problem.is_within_limits(&state.usage, offer, Some(current))
            })
            .collect();
        options.sort_by_key(|&offer| (crowd(offer), problem.zones[offer]));
        options.dedup_by_key(|offer| problem.zones[*offer]);
        if let Some(offer) = options.into_iter().find(|&offer| relaunch(state, bin, offer, allowance)) {
            *nodes.entry(key(current)).or_default() -= 1;
            *nodes.entry(key(offer)).or_default() += 1;
        }
    }
}

/// Gives a launch another offer, if every rule lets its pods come along.
fn relaunch(state: &mut State, bin: usize, offer: HostId, allowance: Money) -> bool {
    let (cost, since, mut pods) = (state.score.cost, state.bins[bin].since, state.bins[bin].pods.clone());
    state.dissolve(bin);
    let bin = state.launch(offer);
    // A pod may need another to be there first.
    loop {
        let before = pods.len();
        pods.retain(|&class| !state.admits(bin, class) || (state.place(bin, class), false).1);
        if pods.len() == before {
            break;
        }
    }
    let is_done = pods.is_empty() && state.score.cost <= cost + allowance && state.is_valid();
    if is_done {
        state.commit();
        state.bins[bin].since = since;
    } else {
        state.undo_to(0);
    }
    is_done
}
