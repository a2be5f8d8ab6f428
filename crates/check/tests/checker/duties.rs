//! Nodes that must be replaced, quotas, relaxed `minValues` and buffers.

use std::sync::Arc;

use tenon_check::{Fault, LaunchFault, Refusal, check_plan, check_step};
use tenon_fixtures::{NOW, catalog, cluster, key, launch, pod, pool};
use tenon_model::{
    Budget, BudgetSize, BufferRoom, Change, ConsolidationPolicy, Cost, DisruptionReason, Plan, Prepaid, Request, Step,
    keys,
};

use crate::{drain, fault, small, small_price};

fn replacement() -> Step {
    let mut step = drain("n1", &[("web-1", "n2")]);
    step.drain.iter_mut().for_each(|drain| drain.reason = DisruptionReason::Drifted);
    step
}

fn launch_fault(verdict: Result<(), Fault>) -> Option<LaunchFault> {
    verdict.err().map(|fault| match fault {
        Fault::Launch { fault, .. } => fault,
        other => panic!("{other}"),
    })
}

#[test]
fn only_a_node_that_must_go_is_drained_as_drifted() {
    let with = |pool, source| cluster![pool, source, small("n2"), pod("web-1").on("n1")];
    let when_empty = pool("default").with(|pool| pool.consolidation = ConsolidationPolicy::WhenEmpty);
    assert_eq!(fault(&with(when_empty, small("n1").drifted()), &replacement()), None);
    assert_eq!(fault(&with(pool("default"), small("n1")), &replacement()), Some(Fault::NotRetiring("n1".into())));
    assert_eq!(fault(&with(pool("default"), small("n1").taint(keys::DISRUPTED)), &replacement()), None);
}

#[test]
fn a_replacement_counts_against_the_budget_for_drift() {
    let fault_if_closed = |reason| {
        let closed = Budget { nodes: BudgetSize::Nodes(0), schedule: None, reasons: Some(vec![reason]) };
        let pool = pool("default").with(|pool| pool.budgets = vec![closed]);
        fault(&cluster![pool, small("n1").drifted(), small("n2"), pod("web-1").on("n1")], &replacement())
    };
    assert_eq!(fault_if_closed(DisruptionReason::Underutilized), None);
    assert!(matches!(fault_if_closed(DisruptionReason::Drifted), Some(Fault::OverBudget { .. })));
}

#[test]
fn reserved_launches_stay_within_their_reservation() {
    let mut catalog = catalog();
    let offering = &mut Arc::make_mut(catalog.types.get_mut("small").unwrap()).offerings[0];
    (offering.capacity_type, offering.prepaid) = ("reserved".into(), Some(Prepaid { quota: "cr-1".into(), uses: 1 }));
    let launches = ["one", "two"].map(|name| launch(name, &catalog.types["small"])).into();
    let (cluster, step) = (cluster![pool("default")], Step { launches, ..Step::default() });
    let mut fault_with = |left| {
        catalog.quotas.insert("cr-1".into(), left);
        launch_fault(check_step(&cluster, &catalog, &Request::new(NOW), &step))
    };
    assert_eq!(fault_with(2), None);
    assert!(matches!(fault_with(1), Some(LaunchFault::QuotaSpent { .. })));
}

#[test]
fn min_values_are_relaxed_only_by_leave_and_openly() {
    let cluster = cluster![pool("default").min_values(keys::INSTANCE_TYPE, 2)];
    for (has_leave, is_stated) in [(true, true), (true, false), (false, true)] {
        let (mut request, mut launch) = (Request::new(NOW), launch("new", &catalog().types["small"]));
        request.scheduling.relaxes_min_values = has_leave;
        launch.relaxed_min_values.extend(is_stated.then(|| (keys::INSTANCE_TYPE.into(), 1)));
        let step = Step { launches: vec![launch], ..Step::default() };
        let expected = (!has_leave || !is_stated).then(|| LaunchFault::MinValues(keys::INSTANCE_TYPE.into()));
        assert_eq!(launch_fault(check_step(&cluster, &catalog(), &request, &step)), expected);
    }
}

#[test]
fn the_room_stated_for_a_buffer_must_be_there() {
    let verdict = |count: u32, stated: u32| {
        let (hosts, price) = ([("new".into(), stated)].into(), small_price().hourly);
        let plan = Plan {
            steps: vec![Step { launches: vec![launch("new", &catalog().types["small"])], ..Step::default() }],
            changes: vec![Change { launched: price, ..Change::default() }],
            buffers: vec![BufferRoom { buffer: key("spare"), missing: count, hosts, ..BufferRoom::default() }],
            cost: Cost { after: price, ..Cost::default() },
            ..Plan::default()
        };
        let cluster = cluster![pool("default"), pod("spare").cpu(1000).buffer(count)];
        check_plan(&cluster, &catalog(), &Request::new(NOW), &plan)
    };
    assert_eq!(verdict(2, 2), Ok(()));
    assert!(matches!(verdict(3, 2), Err(Fault::Misstated { .. })));
    assert!(matches!(verdict(3, 3), Err(Fault::NoBufferRoom { refusal: Refusal::Insufficient(_), .. })));
}
