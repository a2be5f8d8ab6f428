//! Prices of resources, were pods a fluid.

use std::collections::BTreeMap;

use super::simplex::Simplex;
use super::{Demand, Values};
use crate::problem::{Host, HostId, Problem};

/// The cheapest mix of hosts that holds a total demand.
struct Mix {
    cost: f64,
    /// Dollars per hour and unit of each resource.
    prices: Vec<f64>,
    /// The share of each resource that the demand uses.
    usage: Vec<f64>,
}

/// Values by resource prices alone, and the same raised for profiles that can only use dearer offers. `evenness` is the
/// share of the prices that is spread over every resource that is nearly used up, rather than the binding ones.
pub fn values(problem: &Problem, demand: &Demand, evenness: f64) -> [Values; 2] {
    let resources = problem.dimensions.resources.len();
    let mut by_reach: BTreeMap<usize, Vec<f64>> = BTreeMap::new();
    let mut total = vec![0.0; resources];
    for (profile, &count) in problem.profiles.iter().zip(&demand.counts).filter(|(_, count)| **count > 0) {
        let own = by_reach.entry(profile.reach).or_insert_with(|| vec![0.0; resources]);
        for at in 0..resources {
            own[at] += profile.request[at] as f64 * count as f64;
            total[at] += profile.request[at] as f64 * count as f64;
        }
    }
    let machines: Vec<HostId> = (0..problem.machines).collect();
    let supply = [&demand.priced, &problem.useful_offers].into_iter().find(|it| !it.is_empty()).unwrap_or(&machines);
    let mix = cheapest_mix(problem, supply, &total);

    let pressure: Vec<f64> = mix.usage.iter().map(|usage| (0..6).map(|_| usage).product()).collect();
    let per_pressure = mix.cost.max(1e-6) / pressure.iter().sum::<f64>().max(1e-12);
    let even = |at: usize| if total[at] > 0.0 { per_pressure * pressure[at] / total[at] } else { 0.0 };
    let prices: Vec<f64> = (0..resources).map(|at| (1.0 - evenness) * mix.prices[at] + evenness * even(at)).collect();
    let worth = |request: &[i64]| request.iter().zip(&prices).map(|(&size, price)| size as f64 * price).sum::<f64>();
    let plain: Vec<f64> = problem.profiles.iter().map(|profile| worth(&profile.request)).collect();

    let mut premiums = vec![1.0; problem.reaches.len()];
    for (reach, own) in by_reach {
        let offers = demand.priced.iter().copied();
        let within: Vec<HostId> = offers.filter(|&host| problem.reaches[reach].contains(host)).collect();
        if !within.is_empty() && within.len() < supply.len() {
            let premium = cheapest_mix(problem, &within, &own).cost / cheapest_mix(problem, supply, &own).cost;
            premiums[reach] = if premium.is_finite() { premium.max(1.0) } else { 1.0 };
        }
    }
    let raised = problem.profiles.iter().zip(&plain).map(|(profile, value)| value * premiums[profile.reach]).collect();
    [Values { prices: prices.clone(), profiles: plain }, Values { prices, profiles: raised }]
}

fn cheapest_mix(problem: &Problem, supply: &[HostId], total: &[f64]) -> Mix {
    let hosts = || supply.iter().map(|&host| &problem.hosts[host]);
    let largest = |at: usize| hosts().map(|host| host.room[at]).max().unwrap_or(0) as f64;
    // A row counts in units of the largest host. What no host has stays out.
    let rows: Vec<(usize, f64)> =
        (0..total.len()).map(|at| (at, largest(at))).filter(|&(at, unit)| total[at] > 0.0 && unit > 0.0).collect();
    let dearest = hosts().map(|host| host.price.hourly.dollars()).fold(1.0, f64::max);
    let demand: Vec<f64> = rows.iter().map(|&(at, unit)| total[at] / unit).collect();
    let mut simplex = Simplex::covering(demand.clone(), vec![2.0 * dearest; rows.len()]);
    let first = 2 * rows.len();
    // A burstable host can run at its baseline or flat out, or, as a fluid, anywhere between.
    let full = hosts().map(|host| (host, host.room[0]));
    let at_baseline = hosts().filter(|host| host.burst.is_some()).map(|host| (host, host.millicores_included()));
    let columns: Vec<(&Host, i64)> = full.chain(at_baseline).collect();
    let room = |(host, millicores): (&Host, i64), at: usize| (if at == 0 { millicores } else { host.room[at] }) as f64;
    for column @ (host, millicores) in columns.iter().copied() {
        let entries = rows.iter().enumerate().map(|(row, &(at, unit))| (row, room(column, at) / unit));
        simplex.add((host.billed() + host.paid + host.surcharge(millicores)).dollars(), entries.collect());
    }
    simplex.solve(50 * rows.len());

    let mut mix = Mix { cost: simplex.cost(), prices: vec![0.0; total.len()], usage: vec![0.0; total.len()] };
    for (row, &(at, unit)) in rows.iter().enumerate() {
        let used = simplex.solution().filter(|(column, _)| *column >= first);
        let held: f64 = used.map(|(column, nodes)| nodes * room(columns[column - first], at)).sum();
        mix.prices[at] = simplex.duals()[row].max(0.0) / unit;
        mix.usage[at] = (total[at] / held).min(1.0);
    }
    mix
}
