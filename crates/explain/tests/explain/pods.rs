//! What becomes of a pod, and what the pools lack for one that waits.

use tenon_explain::{PodFate, Study};
use tenon_fixtures::{cluster, pdb, pod, pool};
use tenon_model::keys;

use crate::{case, dollars, large};

#[test]
fn each_pool_shows_its_nearest_offering_and_all_that_it_lacks() {
    let study = Study::new(case(cluster![
        pool("full").limit("cpu", 8000).require("team", &["blue", "red"]),
        large("n").pool("full").label("team", "red"),
        pod("old-0").cpu(8000).on("n"),
        pool("narrow").require(keys::INSTANCE_TYPE, &["small"]).require("team", &["red"]).taint("gpu"),
        pool("other").require("team", &["blue"]),
        pool("static").with(|pool| pool.replicas = Some(0)),
        pod("web-0").cpu(3000).select("team", "red"),
    ]));

    let about = study.pod("web-0").unwrap();

    let lacks = |at: usize| about.pools[at].nearest.as_ref().map(|miss| (&*miss.instance_type, miss.lacks.join("; ")));
    assert_eq!(lacks(0), Some(("medium", "the pool's limit on cpu is 8, and 8 is in use".to_owned())));
    let narrow = "the pool requires node.kubernetes.io/instance-type=small; \
        the pod does not tolerate the pool's taint gpu:NoSchedule";
    assert_eq!(lacks(1), Some(("medium", narrow.to_owned())));
    assert_eq!(lacks(2), Some(("medium", "the pod requires team=red".to_owned())));
    assert_eq!(about.pools[3].closed.as_deref(), Some("it has a fixed number of replicas"));
    assert_eq!((about.fate, &about.nearest_miss), (PodFate::Pending, &about.pools[0].nearest));
}

#[test]
fn a_pod_that_is_too_large_misses_the_largest_type_by_its_daemons() {
    let study = Study::new(case(cluster![pool("default"), pod("log").daemon_set(), pod("web-0").cpu(8000)]));
    let miss = study.pod("apps/web-0").unwrap().nearest_miss.unwrap();
    assert_eq!(
        (&*miss.instance_type, &*miss.lacks[0]),
        ("large", "the pod requests 8 cpu, and there is room for 7900m")
    );
}

#[test]
fn each_fate_is_told_and_a_pod_that_holds_its_node_shows_the_price() {
    let study = Study::new(case(cluster![
        pool("default").budget(tenon_model::BudgetSize::Nodes(5)),
        large("held").taint("own"),
        pod("db-0").on("held"),
        pdb("db", 0),
        large("n"),
        pod("web-0").on("n"),
        pod("log-0").owned_by("DaemonSet").on("n"),
        pod("new-0"),
        pod("shop/new-0"),
    ]));
    let fates = ["db-0", "web-0", "log-0", "shop/new-0"].map(|name| study.pod(name).unwrap().fate);
    assert_eq!(fates, [PodFate::Stays, PodFate::Moved, PodFate::Ends, PodFate::Placed]);
    let held = study.pod("db-0").unwrap();
    assert_eq!(held.disruption_budgets["apps/db"], 0);
    assert_eq!(held.rules[0].replan.as_ref().unwrap().effect.saving(), dollars(0.36));
    let ambiguous = study.pod("new-0").unwrap_err().to_string();
    assert_eq!(ambiguous, "pod new-0 could be any of apps/new-0 and shop/new-0: add its namespace");
}
