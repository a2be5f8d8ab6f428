use tenon_check::{Fault, check_plan};
use tenon_fixtures::{Fixture, NOW, catalog, cluster, key, launch, pod, pool};
use tenon_model::{
    Budget, BudgetSize, Change, Cluster, Cost, DisruptionReason, Hold, Kept, KeptReason, Leaving, Money, Plan, Request,
    Resources, Step, Unschedulable,
};

use crate::{drain, place, small, small_price};

fn smalls(count: i64) -> Money {
    Money(small_price().hourly.0 * count)
}

/// A sound plan that places a pending pod, drains `n1` and the empty `n2` in one wave, and keeps `n3`.
fn sound() -> (Cluster, Plan) {
    let cluster = cluster![
        pool("default").budget(BudgetSize::Nodes(2)),
        ["n1", "n2", "n3"].map(small).to_vec(),
        vec![pod("web-1").on("n1"), pod("new-1"), pod("huge-1").cpu(99_000)],
    ];
    let launches = vec![launch("fresh", &catalog().types["small"])];
    let plan = Plan {
        steps: vec![
            Step { launches, ..place(None, &[("new-1", "fresh")]) },
            Step { change: 1, after: vec![0], ..drain("n1", &[("web-1", "fresh")]) },
            Step { change: 1, ..drain("n2", &[]) },
        ],
        changes: vec![
            Change { launched: smalls(1), ..Change::default() },
            Change { removed: smalls(2), evictions: 1, ..Change::default() },
        ],
        kept: vec![Kept {
            node: "n3".into(),
            price: small_price(),
            hold: Hold::new(KeptReason::Cheapest, ""),
            worth_removing: false,
            blocked_saving: Money::ZERO,
            retirement: None,
        }],
        unschedulable: vec![Unschedulable { pod: key("huge-1"), message: String::new() }],
        cost: Cost { before: smalls(3), after: smalls(2), lower_bound: smalls(2), estimated: false },
        ..Plan::default()
    };
    (cluster, plan)
}

fn fault_after(edit: impl FnOnce(&mut Cluster, &mut Plan)) -> Option<Fault> {
    let (mut cluster, mut plan) = sound();
    edit(&mut cluster, &mut plan);
    check_plan(&cluster, &catalog(), &Request::new(NOW), &plan).err()
}

#[test]
fn a_sound_plan_passes() {
    assert_eq!(fault_after(|_, _| ()), None);
}

#[test]
fn steps_see_what_earlier_ones_did() {
    let onto_removed = |_: &mut Cluster, plan: &mut Plan| {
        plan.steps[1..].clone_from_slice(&[drain("n2", &[]), drain("n1", &[("web-1", "n2")])])
    };
    assert!(matches!(fault_after(onto_removed), Some(Fault::Refused { .. })));
    assert!(matches!(fault_after(|_, plan| plan.steps[1].moves[0].to = "n2".into()), Some(Fault::LeftBehind { .. })));
    assert_eq!(fault_after(|_, plan| plan.steps.push(drain("n2", &[]))), Some(Fault::UnknownNode("n2".into())));
    let protected_newcomer = |cluster: &mut Cluster, plan: &mut Plan| {
        pod("new-1").do_not_disrupt().add_to(cluster);
        plan.steps[0].moves[0].to = "n1".into();
    };
    assert!(matches!(fault_after(protected_newcomer), Some(Fault::Held { .. })));
}

#[test]
fn a_wave_fits_the_budget_of_the_pool_as_it_is_by_then() {
    let over = |wave, allowed| Some(Fault::OverBudget { pool: "default".into(), wave, allowed });
    let share = |percent| pool("default").budget(BudgetSize::Percent(percent));
    assert_eq!(fault_after(|cluster, _| share(26).add_to(cluster)), None);
    assert_eq!(fault_after(|cluster, _| share(25).add_to(cluster)), over(1, 1));
    let in_two_waves = |cluster: &mut Cluster, plan: &mut Plan| {
        share(26).add_to(cluster);
        plan.steps[2].wave = 2;
    };
    assert_eq!(fault_after(in_two_waves), None);
    let three_nodes_left = |cluster: &mut Cluster, plan: &mut Plan| {
        in_two_waves(cluster, plan);
        plan.steps.push(Step { wave: 2, ..drain("n3", &[]) });
    };
    assert_eq!(fault_after(three_nodes_left), over(2, 1));
}

#[test]
fn a_budget_binds_only_its_reasons() {
    let for_empty = |nodes| {
        let budget =
            Budget { nodes: BudgetSize::Nodes(nodes), schedule: None, reasons: Some(vec![DisruptionReason::Empty]) };
        fault_after(|cluster, _| pool("default").with(|pool| pool.budgets = vec![budget]).add_to(cluster))
    };
    assert_eq!(for_empty(1), None);
    assert!(matches!(for_empty(0), Some(Fault::OverBudget { allowed: 0, .. })));
}

#[test]
fn a_step_waits_only_for_what_comes_before_it() {
    let edits: [fn(&mut Plan); 4] = [
        |plan| plan.steps[2].after = vec![2],
        |plan| plan.steps[2].after = vec![99],
        |plan| plan.steps[2].wave = 0,
        |plan| (plan.steps[1].wave, plan.steps[2].after) = (2, vec![1]),
    ];
    for edit in edits {
        assert!(matches!(fault_after(|_, plan| edit(plan)), Some(Fault::Misordered { step: 2, .. })));
    }
}

#[test]
fn every_waiting_pod_is_placed_or_listed() {
    assert_eq!(fault_after(|_, plan| plan.unschedulable.clear()), Some(Fault::PodUnaccounted(key("huge-1"))));
    for name in ["new-1", "web-1", "huge-1"] {
        let entry = Unschedulable { pod: key(name), message: String::new() };
        assert_eq!(fault_after(|_, plan| plan.unschedulable.push(entry)), Some(Fault::WronglyListed(key(name))));
    }
    let gated = pod("gated-1").with(|pod| pod.gates.push("quota".into()));
    let nominated = pod("aimed-1").with(|pod| pod.nominated_node = Some("n3".into()));
    assert_eq!(fault_after(|cluster, _| vec![gated, nominated].add_to(cluster)), None);
}

#[test]
fn so_is_every_pod_of_a_deleting_node() {
    let leaving = |cluster: &mut Cluster, plan: &mut Plan| {
        small("n4").unmanaged().deleting().add_to(cluster);
        pod("old-1").on("n4").add_to(cluster);
        plan.leaving.push(Leaving { node: "n4".into(), price: small_price() });
        plan.cost.before += smalls(1);
    };
    assert_eq!(fault_after(leaving), Some(Fault::PodUnaccounted(key("old-1"))));
    let rehomed = |cluster: &mut Cluster, plan: &mut Plan| {
        leaving(cluster, plan);
        plan.steps.push(place(Some("n4"), &[("old-1", "n3")]));
    };
    assert_eq!(fault_after(rehomed), None);
}

#[test]
fn every_node_is_mentioned_once() {
    let unaccounted = |node: &str, times| Some(Fault::NodeUnaccounted { node: node.into(), times });
    let also_keep =
        |node: &str| fault_after(|_, plan| plan.kept.push(Kept { node: node.into(), ..plan.kept[0].clone() }));
    assert_eq!(fault_after(|_, plan| plan.kept.clear()), unaccounted("n3", 0));
    assert_eq!(also_keep("n1"), unaccounted("n1", 2));
    assert_eq!(also_keep("n9"), Some(Fault::UnknownNode("n9".into())));
}

#[test]
fn every_figure_is_checked() {
    let misstated = |edit: fn(&mut Plan)| match fault_after(|_, plan| edit(plan)) {
        Some(Fault::Misstated { subject, field }) => format!("{subject}: {field}"),
        other => panic!("{other:?}"),
    };
    assert_eq!(misstated(|plan| plan.cost.before += Money(1)), "the plan: cost before");
    assert_eq!(misstated(|plan| plan.cost.after += Money(1)), "the plan: cost after");
    assert_eq!(misstated(|plan| plan.cost.estimated = true), "the plan: use of estimates");
    assert_eq!(misstated(|plan| plan.kept[0].price.hourly = Money::ZERO), "n3: price");
    assert_eq!(misstated(|plan| plan.steps[0].launches[0].choice.price.hourly = Money::ZERO), "fresh: price");
    assert_eq!(misstated(|plan| plan.steps[0].launches[0].requests = Resources::default()), "fresh: sum of requests");
    assert_eq!(misstated(|plan| plan.steps[2].drain.as_mut().unwrap().pool = "other".into()), "n2: pool");
    assert_eq!(
        misstated(|plan| plan.steps[2].drain.as_mut().unwrap().reason = DisruptionReason::Underutilized),
        "n2: reason"
    );
    assert_eq!(misstated(|plan| plan.changes[1].evictions = 0), "change 1: sum of its steps");
    assert_eq!(misstated(|plan| plan.steps[2].change = 2), "step 2: change");
    let leaves = |plan: &mut Plan| plan.leaving.push(Leaving { node: plan.kept.remove(0).node, price: small_price() });
    assert_eq!(misstated(leaves), "n3: deletion");
    assert!(matches!(fault_after(|_, plan| plan.cost.lower_bound += Money(1)), Some(Fault::BoundAboveCost { .. })));
}
