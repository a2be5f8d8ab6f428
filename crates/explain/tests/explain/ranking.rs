//! The price of blockers and restrictions.

use tenon_explain::{Case, Study, default_replans};
use tenon_fixtures::{cluster, node, pdb, pod, pool};
use tenon_model::{BudgetSize, keys};

use crate::{case, dollars, enlarged, large, wide_catalog};

/// Two held nodes, one that could be spot or arm64, and a pod that only arm64 would place.
fn held_back(threads: usize) -> Case {
    let catalog = wide_catalog();
    let own = |name: &str, kind: &str| node(name, &catalog.types[kind]).taint("own");
    let pool = pool("default").require(keys::ARCH, &["amd64"]).require(keys::CAPACITY_TYPE, &["on-demand"]);
    let cluster = cluster![
        pool.budget(BudgetSize::Nodes(9)),
        vec![own("a", "large"), own("b", "medium"), own("c", "small")],
        vec![pod("job-0").do_not_disrupt().on("a"), pod("db-0").on("b"), pod("web-0").on("c")],
        pdb("db", 0),
        pod("picky-0").select(keys::ARCH, "arm64"),
    ];
    let mut case = Case { catalog: catalog.into(), ..case(cluster) };
    case.request.threads = threads;
    case
}

#[test]
fn obstacles_are_in_the_order_of_their_savings_on_any_number_of_threads() {
    let ranking = Study::new(held_back(1)).rank(9, &|_, _| ());
    let found: Vec<_> = ranking.obstacles.iter().map(|it| (&*it.name, it.hourly_saving)).collect();
    // The first two move in with the pod of `c`, on a new node.
    let expected = [("DoNotDisrupt", 0.36), ("PodDisruptionBudget", 0.19), ("spot", 0.05), ("arm64", 0.02)];
    assert_eq!(found, expected.map(|(name, saving)| (name, dollars(saving))));
    assert_eq!(Study::new(held_back(3)).rank(9, &|_, _| ()), ranking);
}

#[test]
fn a_limit_costs_something_only_if_it_is_in_the_way() {
    let saving = |millicores| {
        let picky = pod("web-0").cpu(500).select(keys::OS, "linux").on("n");
        let study = Study::new(case(cluster![pool("default").limit("cpu", millicores), large("n"), picky]));
        study.rank(9, &|_, _| ()).obstacles.iter().find(|it| it.name == "limits").unwrap().hourly_saving
    };
    assert_eq!([1000, 64_000].map(saving), [dollars(0.26), dollars(0.0)]);
}

#[test]
fn replans_are_bounded_and_the_rest_is_named() {
    let ranking = Study::new(held_back(1)).rank(2, &|done, all| assert!(done <= all && all == 2));
    assert_eq!((ranking.obstacles.len(), ranking.untried), (2, vec!["PodDisruptionBudget".into(), "arm64".into()]));
    assert_eq!([0, 13_000, 300_000].map(default_replans), [12, 6, 0]);
}

#[test]
fn in_a_large_fleet_a_blocker_keeps_its_saving_and_a_restriction_must_beat_luck() {
    let ranking = Study::new(enlarged(held_back(1))).rank(9, &|_, _| ());
    let saving = |name: &str| ranking.obstacles.iter().find(|it| it.name == name).unwrap().hourly_saving;
    assert_eq!(["DoNotDisrupt", "arm64"].map(saving), [dollars(0.26), dollars(0.0)]);
}
