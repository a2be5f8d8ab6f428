//! Every node that a plan for a random cluster keeps has a true reason.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_explain::{Case, Outcome, Study};
use tenon_fixtures::{Size, carry_out, for_each_seed, random_scenario, random_scenario_with_duties};
use tenon_model::{
    ConsolidationPolicy, DisruptionRules, Kept, KeptReason, Money, NodePool, Object, Pod, Protection, SignedDuration,
};

use crate::case;

const SIZE: Size = Size { types: 4, zones: 2, pools: 2, nodes: 5, workloads: 3, replicas: 3 };

#[test]
fn lifting_a_reason_changes_the_plan_as_promised() {
    let mut reasons = BTreeSet::new();
    for_each_seed(200, |seed| {
        let scenario = [random_scenario, random_scenario_with_duties][seed as usize % 2](seed, SIZE);
        let study = Study::new(Case { catalog: scenario.catalog.into(), ..case(scenario.cluster) });
        for kept in &study.plan().kept {
            reasons.insert(kept.hold.reason);
            if kept.hold.reason.is_blocker() { check_blocker(&study, kept) } else { check_choice(&study, kept) }
        }
    });
    assert!(reasons.len() >= 10 || std::env::var_os("TENON_SEED").is_some(), "only {reasons:?} came up");
}

#[test]
fn a_node_is_as_full_in_its_explanation_as_in_the_plan() {
    for_each_seed(100, |seed| {
        let scenario = [random_scenario, random_scenario_with_duties][seed as usize % 2](seed, SIZE);
        let mut case = Case { catalog: scenario.catalog.into(), ..case(scenario.cluster) };
        case.request.crowding = true;
        let study = Study::new(case);
        let fleet = study.fleet();
        for load in &study.plan().crowding.as_ref().unwrap().fullest {
            let fill = fleet.iter().find(|node| node.name == load.node).unwrap().after.unwrap();
            assert_eq!((fill.cpu, fill.memory), (load.cpu.requests, load.memory.requests), "{}", load.node);
        }
    });
}

fn check_blocker(study: &Study, kept: &Kept) {
    let rule = study.node(&kept.node).unwrap().rules.remove(0);
    assert!(rule.messages[0] == kept.hold.message && rule.lift.is_some(), "{rule:#?}");
    let Some(plan) = lifted_by_hand(study.case(), kept).as_ref().map(Case::plan) else { return };
    let still_kept = plan.kept.iter().find(|it| it.node == kept.node).map(|it| &it.hold);
    assert!(still_kept.is_none_or(|hold| hold.reason != kept.hold.reason), "{kept:?} is still {still_kept:?}");
    match rule.replan {
        Some(replan) => {
            assert_eq!(replan.effect, Outcome::of(&plan).since(Outcome::of(study.plan())), "{kept:?}");
            assert_eq!(replan.still_kept.as_ref(), still_kept.map(|hold| &hold.message));
        }
        None => assert!(still_kept.is_some_and(|hold| hold.reason.is_blocker()), "{kept:?}"),
    }
}

/// A node that is kept by choice takes pods, or goes once restarts are free, or has no cheaper place even then.
fn check_choice(study: &Study, kept: &Kept) {
    if kept.hold.reason == KeptReason::Destination {
        let reserves = study.plan().steps.iter().any(|step| step.reserves.contains(&kept.node));
        return assert!(reserves || study.plan().moves().any(|moved| moved.to == kept.node), "{kept:?}");
    }
    let mut free = study.case().clone();
    let overrides = &mut free.request.overrides;
    (overrides.eviction_cost, overrides.min_saving) = (Some(Money::ZERO), Some(0.0));
    overrides.payback = Some(SignedDuration::from_hours(1 << 30));
    let pools = free.cluster.pools.values_mut().filter(|pool| pool.consolidation == ConsolidationPolicy::Balanced);
    pools.for_each(|pool| Arc::make_mut(pool).consolidation = ConsolidationPolicy::default());
    free.cluster
        .pools
        .values_mut()
        .flat_map(|pool| &mut Arc::make_mut(pool).requirements)
        .for_each(|it| it.min_values = None);
    if kept.hold.reason == KeptReason::NotWorthIt {
        let still_kept = free.plan().kept.into_iter().find(|it| it.node == kept.node);
        return assert!(still_kept.as_ref().is_none_or(|it| it.hold.reason != kept.hold.reason), "{still_kept:?}");
    }
    carry_out(study.plan(), &mut free.cluster, Arc::make_mut(&mut free.catalog));
    let others = free.cluster.machines().into_iter().map(|machine| machine.name.clone());
    free.request.busy = others.filter(|name| *name != kept.node).collect();
    let plan = free.plan();
    // The reason rests on one trial drain, which may miss a saving too small for any plan to make.
    let negligible = kept.price.hourly.times(tenon_model::Settings::default().min_saving);
    assert!(
        plan.kept.iter().any(|it| it.node == kept.node) || plan.cost.after + negligible > plan.cost.before,
        "{kept:?}: {plan:?}"
    );
}

/// The edit that an operator would make, for the reasons that have a plain one.
fn lifted_by_hand(held: &Case, kept: &Kept) -> Option<Case> {
    let (mut case, machine) = (held.clone(), held.cluster.machine(&kept.node)?);
    let rules = DisruptionRules::new(&held.cluster, held.request.now);
    let culprits =
        machine.pods.iter().filter(|pod| rules.pod_hold(pod).is_some_and(|it| it.reason == kept.hold.reason));
    let annotated =
        |protection| culprits.clone().map(move |pod| Object::Pod(Pod { protection, ..(*pod).clone() }.into()));
    let pool = NodePool::clone(machine.pool?);
    let pool = match kept.hold.reason {
        KeptReason::DoNotDisrupt => {
            annotated(Protection::None).for_each(|pod| case.cluster.apply(pod));
            case.cluster
                .apply(Object::Node(tenon_model::Node { do_not_disrupt: false, ..machine.node?.clone() }.into()));
            pool
        }
        KeptReason::UnownedPod | KeptReason::RunsToCompletion => {
            let is_meant = |pod: &&&Pod| match kept.hold.reason {
                KeptReason::UnownedPod => pod.owner.is_none() && pod.needs_home(),
                _ => held.cluster.runs_to_completion(pod),
            };
            let safe = |pod: &&Pod| Pod { protection: Protection::SafeToEvict, ..(*pod).clone() };
            machine.pods.iter().filter(is_meant).for_each(|pod| case.cluster.apply(Object::Pod(safe(pod).into())));
            pool
        }
        KeptReason::PodDisruptionBudget => {
            culprits.flat_map(|pod| rules.pdbs_of(pod)).for_each(|pdb| drop(case.cluster.pdbs.remove(&pdb.key)));
            pool
        }
        KeptReason::MinNodeLifetime => {
            case.request.overrides.min_node_lifetime = Some(SignedDuration::ZERO);
            pool
        }
        KeptReason::Preference => {
            case.request.scheduling.ignores_preferences = true;
            pool
        }
        KeptReason::Spread => {
            case.request.overrides.spread_cost = Some(Money::ZERO);
            pool
        }
        KeptReason::StaticPool => NodePool { replicas: None, ..pool },
        KeptReason::Budget => NodePool { budgets: Vec::new(), ..pool },
        KeptReason::ConsolidateAfter => NodePool { consolidate_after: Some(SignedDuration::ZERO), ..pool },
        KeptReason::ConsolidationPolicy => NodePool { consolidation: ConsolidationPolicy::default(), ..pool },
        _ => return None,
    };
    case.cluster.apply(Object::Pool(pool.into()));
    Some(case)
}
