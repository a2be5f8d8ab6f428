//! What holds for the plan of any cluster, tried on seeded random ones.
//!
//! `TENON_CASES=5000` tries more seeds. `TENON_SEED=17` tries that one alone, and prints its cluster and plan.

mod duties;
mod exhaustive;
mod optimum;
mod orders;
mod preferences;
mod soundness;

use std::panic::{AssertUnwindSafe, catch_unwind};

use tenon_fixtures::{NOW, Scenario, Size, random_scenario, random_scenario_with_duties};
use tenon_model::{Catalog, Cluster, Money, Plan, Request};

const FAILURES_SHOWN: usize = 8;

type Outcome = Result<(), Box<dyn std::error::Error>>;

#[derive(Clone)]
struct Case {
    seed: u64,
    cluster: Cluster,
    catalog: Catalog,
    request: Request,
}

impl Case {
    fn plan(&self) -> Plan {
        let plan = tenon_planner::plan(&self.cluster, &self.catalog, &self.request);
        if setting("TENON_SEED").is_some() {
            self.print(&plan);
        }
        plan
    }

    fn checked_plan(&self) -> Result<Plan, tenon_check::Fault> {
        let plan = self.plan();
        tenon_check::check_plan(&self.cluster, &self.catalog, &self.request, &plan).map(|()| plan)
    }

    /// One object a line, for grep.
    fn print(&self, plan: &Plan) {
        let cluster = &self.cluster;
        self.catalog.types.values().for_each(|kind| println!("{kind:?}"));
        cluster.pools.values().for_each(|pool| println!("{pool:?}"));
        cluster.nodes().values().for_each(|node| println!("{node:?}"));
        cluster.claims().values().for_each(|claim| println!("{claim:?}"));
        cluster.buffers.values().for_each(|buffer| println!("{buffer:?}"));
        cluster.daemon_sets.values().for_each(|set| println!("{set:?}"));
        cluster.pods().for_each(|pod| println!("{pod:?}"));
        plan.steps.iter().enumerate().for_each(|(at, step)| println!("{at}: {step:?}"));
        plan.kept.iter().for_each(|kept| println!("{kept:?}"));
        plan.unschedulable.iter().for_each(|entry| println!("{entry:?}"));
        println!("{:?} {:?} {:?} {:?}", plan.cost, plan.buffers, self.catalog.quotas, self.catalog.paid_for);
    }

    /// Makes any saving worth its restarts.
    fn make_moves_free(&mut self) {
        let overrides = &mut self.request.overrides;
        [overrides.eviction_cost, overrides.launch_cost, overrides.node_cost] = [Some(Money::ZERO); 3];
        (overrides.min_saving, overrides.spread_cost) = (Some(0.0), Some(Money::ZERO));
    }
}

/// Tries a property on so many seeds, and fails with those that break it.
fn for_each_case(size: Size, cases: u64, mut property: impl FnMut(Case) -> Outcome) {
    let seeds = setting("TENON_SEED").map_or(0..setting("TENON_CASES").unwrap_or(cases), |seed| seed..seed + 1);
    let mut failures = Vec::new();
    for seed in seeds.clone() {
        let generate = if seed % 4 < 2 { random_scenario } else { random_scenario_with_duties };
        let Scenario { cluster, catalog } = generate(seed, size);
        let mut case = Case { seed, cluster, catalog, request: Request::new(NOW) };
        case.request.threads = 1;
        case.request.scheduling.relaxes_min_values = seed % 5 == 4;
        if seed % 2 == 1 {
            case.make_moves_free();
        }
        let outcome = catch_unwind(AssertUnwindSafe(|| property(case))).unwrap_or_else(|_| Err("panicked".into()));
        failures.extend(outcome.err().map(|error| format!("TENON_SEED={seed}: {error}")));
    }
    let shown = failures[..failures.len().min(FAILURES_SHOWN)].join("\n");
    assert!(failures.is_empty(), "{} of {} cases fail:\n{shown}", failures.len(), seeds.count());
}

fn ensure(holds: bool, complaint: impl FnOnce() -> String) -> Outcome {
    if holds { Ok(()) } else { Err(complaint().into()) }
}

/// How often something was so, over all cases.
#[derive(Default)]
struct Rate {
    hits: usize,
    tries: usize,
}

impl Rate {
    fn count(&mut self, is_hit: bool) {
        self.hits += usize::from(is_hit);
        self.tries += 1;
    }

    #[track_caller]
    fn assert_at_least(&self, percent: usize, what: &str) {
        let report = format!("{what}: {} of {}", self.hits, self.tries);
        println!("{report}");
        let is_enough = self.tries > 0 && self.hits * 100 >= self.tries * percent;
        assert!(is_enough || setting("TENON_SEED").is_some(), "{report}, below {percent}%");
    }
}

fn setting(variable: &str) -> Option<u64> {
    Some(std::env::var(variable).ok()?.parse().unwrap_or_else(|error| panic!("{variable}: {error}")))
}
