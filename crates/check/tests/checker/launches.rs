use tenon_check::{Fault, LaunchFault, Refusal};
use tenon_fixtures::{Fixture, PoolBuilder, catalog, cluster, key, launch, launch_option, pod, pool};
use tenon_model::keys::{INSTANCE_TYPE, ZONE};
use tenon_model::{Cluster, Launch, Money, NodeClass, Object, Step};

use crate::{drain, fault, place, small};

/// A medium node in zone `a`, with alternatives given as type and zone.
fn medium_or(alternatives: &[(&str, &str)]) -> Launch {
    let alternatives = alternatives.iter().map(|(kind, zone)| launch_option(&catalog().types[*kind], zone)).collect();
    Launch { alternatives, price_ceiling: Money::from_dollars(1.0), ..launch("new", &catalog().types["medium"]) }
}

/// What is wrong with making this launch for `web-1`.
fn launch_fault(cluster: &Cluster, launch: Launch) -> Option<LaunchFault> {
    fault(cluster, &Step { launches: vec![launch], ..place(None, &[("web-1", "new")]) }).map(|fault| match fault {
        Fault::Launch { fault, .. } => fault,
        other => panic!("{other}"),
    })
}

fn under(pool: PoolBuilder) -> Cluster {
    cluster![pool, small("n1"), pod("web-1")]
}

#[test]
fn the_pool_must_be_able_to_launch() {
    let unusable = Some(LaunchFault::UnusablePool("default".into()));
    assert_eq!(launch_fault(&under(pool("other")), medium_or(&[])), unusable);
    assert_eq!(launch_fault(&under(pool("default").with(|pool| pool.replicas = Some(1))), medium_or(&[])), unusable);
    let mut cluster = under(pool("default"));
    assert_eq!(launch_fault(&cluster, medium_or(&[])), None);
    assert_eq!(launch_fault(&cluster, Launch { name: "n1".into(), ..medium_or(&[]) }), Some(LaunchFault::NameTaken));
    cluster.apply(Object::NodeClass(NodeClass { name: "default".into(), ready: false, ..NodeClass::default() }));
    assert_eq!(launch_fault(&cluster, medium_or(&[])), unusable);
}

#[test]
fn every_option_meets_the_requirements_and_the_ceiling() {
    let cluster = under(pool("default").require(ZONE, &["a"]));
    let elsewhere = LaunchFault::NotOffered("medium/b/on-demand".into());
    assert_eq!(launch_fault(&cluster, medium_or(&[("medium", "b")])), Some(elsewhere));
    let capped = Launch { price_ceiling: Money::from_dollars(0.2), ..medium_or(&[("large", "a")]) };
    assert_eq!(launch_fault(&cluster, capped), Some(LaunchFault::AboveCeiling("large/a/on-demand".into())));
}

#[test]
fn only_open_labels_may_be_chosen() {
    let labelled = || Launch { labels: [("team", "red")].into_iter().collect(), ..medium_or(&[]) };
    assert_eq!(launch_fault(&under(pool("default").require("team", &["red"])), labelled()), None);
    assert_eq!(launch_fault(&under(pool("default")), labelled()), Some(LaunchFault::ClosedLabel("team".into())));
}

#[test]
fn min_values_count_distinct_values() {
    let cluster = under(pool("default").min_values(INSTANCE_TYPE, 2));
    assert_eq!(launch_fault(&cluster, medium_or(&[("large", "a")])), None);
    assert_eq!(
        launch_fault(&cluster, medium_or(&[("medium", "b")])),
        Some(LaunchFault::MinValues(INSTANCE_TYPE.into()))
    );
}

#[test]
fn limits_leave_out_deleting_nodes_and_the_source() {
    let over = |option: &str| Some(LaunchFault::OverLimit { option: option.into(), resource: "cpu".into() });
    let mut cluster = under(pool("default").limit("cpu", 6000));
    assert_eq!(launch_fault(&cluster, medium_or(&[])), None);
    assert_eq!(launch_fault(&cluster, medium_or(&[("large", "a")])), over("large/a/on-demand"));
    small("n2").add_to(&mut cluster);
    assert_eq!(launch_fault(&cluster, medium_or(&[])), over("medium/a/on-demand"));
    assert_eq!(fault(&cluster, &Step { launches: vec![medium_or(&[])], ..drain("n2", &[]) }), None);
    small("n2").deleting().add_to(&mut cluster);
    assert_eq!(launch_fault(&cluster, medium_or(&[])), None);
}

#[test]
fn a_steps_launches_add_up_against_limits() {
    let launches = vec![medium_or(&[]), Launch { name: "newer".into(), ..medium_or(&[]) }];
    let fault = fault(&under(pool("default").limit("nodes", 2)), &Step { launches, ..Step::default() });
    assert!(
        matches!(fault, Some(Fault::Launch { launch, fault: LaunchFault::OverLimit { .. } }) if *launch == *"newer")
    );
}

#[test]
fn an_alternative_holds_the_pods_beside_its_own_daemons() {
    let cluster = cluster![pool("default"), pod("web-1").cpu(3950), pod("logs").select(ZONE, "b").daemon_set()];
    assert_eq!(launch_fault(&cluster, medium_or(&[("medium", "c"), ("large", "b")])), None);
    let (option, refusal) = ("medium/b/on-demand".into(), Refusal::Insufficient("cpu".into()));
    let unfit = LaunchFault::UnfitAlternative { option, pod: key("web-1"), refusal };
    assert_eq!(launch_fault(&cluster, medium_or(&[("medium", "b")])), Some(unfit));
}

#[test]
fn an_alternative_stays_in_the_domain_that_a_pod_counts_on() {
    let cluster = cluster![pool("default"), pod("web-1").spread(ZONE, 1)];
    assert_eq!(launch_fault(&cluster, medium_or(&[("large", "a")])), None);
    let strays = LaunchFault::OtherDomain { option: "medium/b/on-demand".into(), pod: key("web-1"), key: ZONE.into() };
    assert_eq!(launch_fault(&cluster, medium_or(&[("medium", "b")])), Some(strays));
}
