//! Who starts first, and what an eviction costs.

use tenon_fixtures::{Fixture, NOW, PodBuilder, cluster, key, pod};
use tenon_model::{Cluster, DisruptionRules, Money, Object, Settings, WorkloadRule};

use crate::policy;

fn web(number: u32) -> PodBuilder {
    pod(&format!("web-{number}")).deployed().on("n")
}

/// Whether `web-0` starts first, and what its eviction costs in cents.
fn judge(pods: Vec<PodBuilder>, more: impl Fixture, start_before_stop: Option<bool>) -> (bool, i64) {
    let cluster = cluster![pods, more];
    let (rules, settings) =
        (DisruptionRules::new(&cluster, NOW), Settings { start_before_stop, ..Settings::default() });
    let pod = cluster.pod(&key("web-0")).unwrap();
    (rules.starts_first(pod, &settings), rules.eviction_cost(pod, &settings).0 / 10_000_000)
}

fn deployment() -> Object {
    pod("web").deployment(2)
}

#[test]
fn the_last_ready_pod_starts_first_unless_that_is_turned_off() {
    assert_eq!(judge(vec![web(0)], deployment(), None), (true, 5));
    assert_eq!(
        judge(vec![web(0), web(1).with(|pod| pod.ready = false), web(2).terminating()], deployment(), None),
        (true, 5)
    );
    assert_eq!(judge(vec![web(0), web(1)], deployment(), None), (false, 5));
    assert_eq!(judge(vec![web(0), web(1)], deployment(), Some(true)), (true, 5));
    assert_eq!(judge(vec![web(0)], deployment(), Some(false)), (false, 25));
}

#[test]
fn a_gap_and_a_volume_each_cost_more() {
    let stateful = |number| web(number).owned_by("StatefulSet");
    assert_eq!(judge(vec![web(0).claim("data"), web(1)], deployment(), None), (false, 10));
    assert_eq!(judge(vec![web(0).claim("data")], deployment(), None), (false, 50));
    assert_eq!(judge(vec![stateful(0)], deployment(), None), (false, 25));
    assert_eq!(judge(vec![stateful(0).with(|pod| pod.ready = false)], deployment(), None), (false, 5));
}

#[test]
fn a_stated_cost_is_taken_as_it_is_and_the_annotation_comes_first() {
    let rule = WorkloadRule { eviction_cost: Some(Money::from_dollars(2.0)), ..WorkloadRule::default() };
    let annotated = web(0).with(|pod| pod.eviction_cost = Some(Money::from_dollars(0.01)));
    let costs =
        [web(0).claim("data"), annotated].map(|pod| judge(vec![pod], policy("p", &[], vec![rule.clone()]), None).1);
    assert_eq!(costs, [200, 1]);
}

#[test]
fn siblings_are_found_whatever_their_names() {
    let named = |name: &str| web(0).with(|pod| pod.key.name = name.into());
    let cluster: Cluster = cluster![named("one"), named("two"), pod("api-0").on("n"), pod("api-gateway-0").on("n")];
    let rules = DisruptionRules::new(&cluster, NOW);
    assert_eq!(["one", "api-0"].map(|name| rules.ready_siblings(cluster.pod(&key(name)).unwrap())), [1, 0]);
}
