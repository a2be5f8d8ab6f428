//! Each reason to keep a node, on a cluster that has only that one.

use std::sync::Arc;

use tenon_explain::{Case, Fate, Outcome, Study};
use tenon_fixtures::{
    NOW, PodBuilder, PoolBuilder, catalog, cluster, minutes_ago, node, pdb, pod, pool, spread, volume,
};
use tenon_model::{
    BudgetSize, ConsolidationPolicy, KeptReason, Money, Object, Policy, Protection, SPOT, SignedDuration, WorkloadRule,
    keys,
};

use crate::{case, dollars, enlarged, large, wide_catalog};

fn web() -> PodBuilder {
    pod("web-0").cpu(500).on("n")
}

fn free() -> Case {
    in_pool(pool("default"))
}

fn in_pool(pool: PoolBuilder) -> Case {
    case(cluster![pool, large("n"), web()])
}

fn with_pod(pod: PodBuilder) -> Case {
    case(cluster![pool("default"), large("n"), pod])
}

fn asked(mut case: Case, edit: impl FnOnce(&mut tenon_model::Request)) -> Case {
    edit(&mut case.request);
    case
}

/// The explanation names the reason and promises the very difference between the two plans, in a fleet of any size.
#[track_caller]
fn assert_lifts(reason: KeptReason, held: Case, freed: Case) {
    let freed = freed.plan();
    assert!(freed.kept.iter().all(|kept| &*kept.node != "n"), "{reason:?}: {:?}", freed.kept);
    let difference = Outcome::of(&freed).since(Outcome::of(&held.plan()));
    assert!(difference.saving() > Money::ZERO);
    for (held, is_small) in [(held.clone(), true), (enlarged(held), false)] {
        let study = Study::new(held);
        let about = study.node("n").unwrap();
        assert_eq!(
            (study.is_small(), about.rules.first().map(|it| it.reason.clone())),
            (is_small, Some(reason.name())),
            "{about:#?}"
        );
        assert!(about.rules.iter().all(|rule| rule.lift.is_some()), "{about:#?}");
        let replan = about.rules.last().unwrap().replan.as_ref().unwrap();
        assert_eq!((&replan.still_kept, replan.effect), (&None, difference), "{reason:?}, small: {is_small}");
    }
}

#[test]
fn the_state_of_a_node_is_lifted() {
    let with = |node| case(cluster![pool("default"), node, web()]);
    assert_lifts(KeptReason::Unmanaged, with(large("n").unmanaged()), free());
    assert_lifts(KeptReason::DoNotDisrupt, with(large("n").with(|node| node.do_not_disrupt = true)), free());
    assert_lifts(KeptReason::MinNodeLifetime, with(large("n").with(|it| it.created_at = Some(minutes_ago(1)))), free());
    let alone = |node| case(cluster![pool("default"), node]);
    assert_lifts(KeptReason::NotInitialized, alone(large("n").in_flight()), alone(large("n")));
    let deleting = |pod| case(cluster![pool("default"), large("n").deleting(), pod]);
    assert_lifts(KeptReason::Deleting, deleting(web().do_not_disrupt()), deleting(web()));
}

#[test]
fn what_a_pod_has_is_lifted() {
    assert_lifts(KeptReason::DoNotDisrupt, with_pod(web().do_not_disrupt()), free());
    assert_lifts(KeptReason::UnownedPod, with_pod(web().with(|pod| pod.owner = None)), free());
    assert_lifts(KeptReason::UnmodelledPod, with_pod(web().shape(|it| it.unmodelled = Some("has DRA".into()))), free());
    let beside = |other: PodBuilder| case(cluster![pool("default"), large("n"), web(), other.on("n")]);
    assert_lifts(KeptReason::MalformedPod, beside(pod("odd-0").with(|pod| pod.defect = Some("odd".into()))), free());
    let guarded = case(cluster![pool("default"), large("n"), web(), pdb("web", 0)]);
    assert_lifts(KeptReason::PodDisruptionBudget, guarded, free());
    let revisions = |age| {
        let new =
            pod("web-1").label("controller-revision-hash", "2").with(|pod| pod.created_at = Some(minutes_ago(age)));
        case(cluster![pool("default"), large("n"), web().label("controller-revision-hash", "1"), new.on("n")])
    };
    assert_lifts(KeptReason::Rollout, revisions(1), revisions(60));
}

#[test]
fn unfinished_work_is_lifted_and_a_drifted_node_says_how_long_it_waits() {
    assert_lifts(KeptReason::RunsToCompletion, with_pod(web().job()), with_pod(web().job().safe_to_evict(true)));
    let drifted = |pod: PodBuilder| {
        let waiting = case(cluster![pool("default"), large("n").drifted(), pod, self::pod("other-0").job().on("n")]);
        asked(waiting, |request| request.overrides.job_drift_timeout = Some(SignedDuration::from_hours(30)))
    };
    let rules = Study::new(drifted(web().job().safe_to_evict(false))).node("n").unwrap().rules;
    assert_eq!((rules.len(), rules[0].until), (1, Some(NOW + SignedDuration::from_hours(6))), "{rules:#?}");
    assert_eq!(rules[0].replan.as_ref().unwrap().effect.saving(), dollars(0.26));
}

#[test]
fn a_policys_protection_is_lifted_in_the_policy() {
    let rule = |protection| WorkloadRule { protection: Some(protection), ..WorkloadRule::default() };
    let workloads = vec![rule(Protection::NotSafeToEvict), rule(Protection::DoNotDisrupt)];
    let mut held = free();
    held.cluster.apply(Object::Policy(Box::new(Policy { name: "p".into(), workloads, ..Policy::default() })));
    assert_lifts(KeptReason::DoNotDisrupt, held.clone(), free());
    let study = Study::new(held);
    let lift = study.node("n").unwrap().rules.remove(0).lift.unwrap();
    assert_eq!(
        lift,
        "Remove the protection from workloads[0] of NodePoolPolicy p and workloads[1] of NodePoolPolicy p"
    );
    let listed = study.pool("default").unwrap().workload_rules.remove(0);
    assert_eq!((&*listed.sets, listed.pods), ("protection: DoNotConsolidate", 1));
}

#[test]
fn a_preference_and_the_price_of_spread_are_lifted() {
    let pair = |edit: fn(PodBuilder) -> PodBuilder| {
        let small = |name| node(name, &catalog().types["small"]);
        let anchor = pod("anchor-0").do_not_disrupt().on("m");
        case(cluster![pool("default"), small("n"), small("m"), edit(web()), edit(pod("web-1").on("m")), anchor])
    };
    let apart = pair(|pod| pod.shape(|shape| shape.preferences.spreads.push(spread("web", keys::HOSTNAME, 1))));
    let ignored = asked(apart.clone(), |request| request.scheduling.ignores_preferences = true);
    assert_lifts(KeptReason::Preference, apart, ignored);
    let priced = |cost| asked(pair(|pod| pod), |request| request.overrides.spread_cost = Some(dollars(cost)));
    assert_lifts(KeptReason::Spread, priced(1.0), priced(0.0));
}

#[test]
fn a_dearer_restart_says_why() {
    let about = |pod: PodBuilder| {
        let cluster = cluster![
            pool("default"),
            large("n"),
            pod.deployed(),
            self::pod("web").cpu(700).deployment(1),
            volume("data", "a")
        ];
        Study::new(case(cluster)).pod("web-0").unwrap()
    };
    let (plain, stateful) = (about(web()), about(web().claim("data")));
    assert_eq!(
        (plain.starts_first, plain.eviction_dollars, plain.eviction_cost_reasons.len()),
        (true, dollars(0.05), 0)
    );
    assert_eq!(plain.replacement_requests.unwrap()["cpu"], "700m");
    let reasons =
        ["raised, since no other pod is ready and its volume cannot be shared", "raised, since it has a volume"];
    assert_eq!((stateful.starts_first, stateful.eviction_dollars), (false, dollars(0.5)));
    assert_eq!(stateful.eviction_cost_reasons, reasons);
}

#[test]
fn the_rules_of_a_pool_are_lifted() {
    let edited = |edit: fn(&mut tenon_model::NodePool)| in_pool(pool("default").with(edit));
    assert_lifts(KeptReason::StaticPool, edited(|pool| pool.replicas = Some(1)), free());
    assert_lifts(
        KeptReason::ConsolidationPolicy,
        edited(|it| it.consolidation = ConsolidationPolicy::WhenEmpty),
        free(),
    );
    assert_lifts(KeptReason::ConsolidateAfter, edited(|pool| pool.consolidate_after = None), free());
    assert_lifts(KeptReason::Budget, in_pool(pool("default").budget(BudgetSize::Nodes(0))), free());
    let no_moves = asked(free(), |request| request.overrides.max_moves_per_replica_per_day = Some(0));
    assert_lifts(KeptReason::MoveLimit, no_moves, free());
    assert_lifts(KeptReason::Busy, asked(free(), |request| request.busy.extend(["n".into()])), free());
}

#[test]
fn a_lack_of_room_is_lifted_by_what_causes_it() {
    let picky = case(cluster![
        pool("default").limit("cpu", 64_000),
        large("n").label("disk", "ssd"),
        web().select("disk", "ssd")
    ]);
    let limited = case(cluster![pool("default").limit("cpu", 1000), large("n"), web().select(keys::OS, "linux")]);
    for (held, lift) in [(picky, "Let the pods of n run anywhere"), (limited, "Remove the limits of NodePool default")]
    {
        assert_lifts(KeptReason::NoRoom, held.clone(), free());
        let rules = Study::new(held).node("n").unwrap().rules;
        assert!(rules.len() == 1 && rules[0].lift.as_ref().unwrap().starts_with(lift), "{rules:#?}");
    }
}

#[test]
fn the_rules_for_spot_are_lifted() {
    let on_spot = |kind: &str, types: &[&str]| {
        let node = node("n", &wide_catalog().types[kind]).label(keys::CAPACITY_TYPE, SPOT);
        let pool = pool("default")
            .require(keys::INSTANCE_TYPE, types)
            .require(keys::CAPACITY_TYPE, &[SPOT])
            .require(keys::ZONE, &["a"]);
        Case {
            catalog: Arc::new(wide_catalog()),
            ..case(cluster![
                pool,
                node,
                web().deployed(),
                pod("web").deployment(1),
                pod("lost-0").select("team", "nobody")
            ])
        }
    };
    let shrinks = on_spot("large", &["small", "large"]);
    assert_lifts(KeptReason::SpotRules, asked(shrinks.clone(), |request| request.spot_to_spot = false), shrinks);
    let swaps = on_spot("small", &["small", "arm"]);
    assert_lifts(KeptReason::SpotRules, swaps.clone(), asked(swaps, |request| request.spot_rules = false));
}

#[test]
fn every_rule_that_holds_a_node_is_found_and_a_timed_one_ends_with_its_last_pod() {
    let timed = |name, hours| {
        pod(name).on("n").with(|pod| pod.protection = Protection::DoNotDisruptFor(SignedDuration::from_hours(hours)))
    };
    let closed = pool("default").budget(BudgetSize::Nodes(0));
    let study = Study::new(case(cluster![closed, large("n"), timed("a-0", 2), timed("b-0", 4), web(), pdb("web", 0)]));

    let rules = study.node("n-claim").unwrap().rules;

    let found: Vec<_> = rules.iter().map(|rule| (&*rule.reason, rule.messages.len())).collect();
    assert_eq!(found, [("DoNotDisrupt", 2), ("PodDisruptionBudget", 1), ("Budget", 1)]);
    assert_eq!(rules[0].until, Some(NOW + SignedDuration::from_hours(3)));
    let savings: Vec<_> = rules.iter().map(|rule| rule.replan.as_ref().map(|it| it.effect.saving())).collect();
    assert_eq!(savings, [None, Some(Money::ZERO), Some(dollars(0.26))]);
}

#[test]
fn a_node_that_no_rule_holds_shows_what_removing_it_would_do() {
    let dear = asked(free(), |request| request.overrides.eviction_cost = Some(dollars(1000.0)));
    let tight = case(cluster![pool("default"), node("n", &catalog().types["small"]), web()]);
    let taking = case(cluster![pool("default"), node("n", &catalog().types["small"]), web(), pod("new-0").cpu(100)]);
    for (case, reason, saving) in [(dear, "NotWorthIt", 0.26), (tight, "Cheapest", 0.0), (taking, "Destination", 0.0)] {
        for case in [case.clone(), enlarged(case)] {
            let about = Study::new(case).node("n").unwrap();
            let (node, removal) = (about.node.unwrap(), about.removal.unwrap());
            assert_eq!((node.fate, &*node.reason, about.rules.len()), (Fate::Kept, reason, 0));
            assert_eq!((removal.saving(), removal.evictions, removal.pending), (dollars(saving), 1, 0), "{reason}");
        }
    }
}

#[test]
fn a_node_that_goes_and_its_replacement_name_each_other() {
    let study = Study::new(free());
    let goes = study.node("n").unwrap();
    let comes = study.node(&goes.moves[0].to).unwrap();
    assert_eq!((&goes.change, &goes.moves), (&comes.change, &comes.moves));
    assert_eq!(goes.change.unwrap().hourly_cost_change, dollars(-0.26));
    let (old, new) = (goes.node.unwrap(), comes.node.unwrap());
    assert_eq!((old.fate, old.before.unwrap().cpu, old.after), (Fate::Removed, 0.0625, None));
    assert_eq!((new.fate, new.before, new.after.unwrap().cpu), (Fate::Launched, None, 0.25));
}
