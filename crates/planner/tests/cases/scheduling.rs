//! Karpenter's scheduling settings, and what kube-scheduler does that a plan must live with.

use std::sync::Arc;

use tenon_fixtures::{CSI_DRIVER, attach_limit, carry_out, catalog, cluster, pod, pool, spread, volume};
use tenon_model::{DefaultSpread, KeptReason, NodeSelectorTerm, Requirement, Spread, Weighted, keys};

use super::{kept, launched, of_type, plan, plan_with, types};

#[test]
fn preferences_can_be_ignored() {
    let term = NodeSelectorTerm { labels: vec![Requirement::equals(keys::ZONE, "c")], names: Vec::new() };
    let web = pod("web-1").shape(|shape| shape.preferences.nodes.push(Weighted { weight: 50, term }));
    let cluster = cluster![pool("default"), web];
    for (ignores, zone) in [(false, "c"), (true, "a")] {
        let plan = plan_with(&cluster, &catalog(), |request| request.scheduling.ignores_preferences = ignores);
        assert_eq!(launched(&plan, |launch| &launch.choice.zone), [zone]);
    }
}

#[test]
fn min_values_are_relaxed_only_for_a_pod_that_needs_it() {
    let pool = pool("default").min_values(keys::INSTANCE_TYPE, 2);
    let cluster = cluster![pool, pod("web").cpu(2000).replicas(4), pod("huge-1").cpu(7000)];
    let plan = plan_with(&cluster, &catalog(), |request| request.scheduling.relaxes_min_values = true);
    assert_eq!(types(&plan), ["large", "medium", "medium"]);
    for launch in plan.launches() {
        let expected = (&*launch.choice.instance_type == "large").then_some(&1);
        assert_eq!(launch.relaxed_min_values.get(keys::INSTANCE_TYPE), expected);
    }
}

#[test]
fn default_spreads_bind_the_replicas_that_state_none() {
    let launches = |pods: tenon_fixtures::PodBuilder, is_hard| {
        let default = DefaultSpread { spread: Spread { selector: None, ..spread("", keys::ZONE, 1) }, is_hard };
        let cluster = cluster![pool("default"), pods.replicas(3)];
        plan_with(&cluster, &catalog(), |request| request.scheduling.default_spreads.push(default)).launches().count()
    };
    assert_eq!(launches(pod("web"), true), 3);
    assert_eq!(launches(pod("web"), false), 3);
    assert_eq!(launches(pod("web").owned_by("Job"), true), 1);
    assert_eq!(launches(pod("web").spread(keys::ZONE, 5), true), 1);
}

#[test]
fn a_pod_with_dra_claims_pins_its_node_and_says_so() {
    let device = |name| pod(name).shape(|shape| shape.unmodelled = Some("has DRA claims".into()));
    for node in [of_type("n1", "large"), of_type("n1", "large").drifted()] {
        let plan = plan(&cluster![pool("default"), node, device("train-1").on("n1"), device("train-2")]);
        let hold = &kept(&plan, "n1").hold;
        assert_eq!((hold.reason, plan.steps.len()), (KeptReason::UnmodelledPod, 0));
        assert!(hold.message.starts_with("apps/train-1 has DRA claims"), "{hold:?}");
        assert!(plan.unschedulable[0].message.contains("has DRA claims"));
    }
}

#[test]
fn what_is_launched_beside_a_lingering_empty_domain_stays() {
    for key in [keys::HOSTNAME, keys::ZONE] {
        let web = |name| pod(name).spread(key, 1);
        let nodes = vec![of_type("n1", "small"), of_type("gone", "small").zone("b").deleting()];
        let pool = pool("default").require(keys::ZONE, &["a", "b"]);
        let mut cluster = cluster![pool, nodes, web("web-1").on("n1"), web("web-2")];
        let first = plan(&cluster);
        assert_eq!(types(&first), ["small"]);
        carry_out(&first, &mut cluster, &mut catalog());
        assert_eq!(plan(&cluster).steps, [], "{key}");
    }
}

#[test]
fn a_pod_with_dra_claims_on_a_deleting_node_is_promised_no_other() {
    let device = pod("train-1").shape(|shape| shape.unmodelled = Some("has DRA claims".into()));
    let plan = plan(&cluster![pool("default"), of_type("n1", "large").deleting(), device.on("n1")]);
    assert!(plan.steps.is_empty() && plan.unschedulable[0].message.contains("has DRA claims"), "{plan:?}");
}

#[test]
fn a_deleting_node_is_no_domain_of_a_spread_that_honours_taints() {
    let rule = Spread { honors_taints: true, ..spread("web", keys::ZONE, 1) };
    let web = |name| pod(name).shape(|shape| shape.spreads.push(rule.clone()));
    let nodes = vec![of_type("n1", "small"), of_type("gone", "small").zone("b").deleting()];
    let plan = plan(&cluster![pool("default").require(keys::ZONE, &["a"]), nodes, web("web-1").on("n1"), web("web-2")]);
    assert_eq!(plan.moves().map(|planned| &*planned.to).collect::<Vec<_>>(), ["n1"]);
}

#[test]
fn a_node_that_min_values_keep_says_so() {
    let pool = pool("default").min_values(keys::INSTANCE_TYPE, 3);
    let plan = plan(&cluster![pool, of_type("n1", "medium"), pod("web-1").on("n1")]);
    assert_eq!(kept(&plan, "n1").hold.message, "minValues of NodePool default leaves no replacement that is cheaper");
}

#[test]
fn a_launch_attaches_what_the_catalog_says_unless_a_node_of_its_type_says_otherwise() {
    let mut catalog = catalog();
    catalog.types.values_mut().for_each(|kind| Arc::make_mut(kind).attach_limits = [(CSI_DRIVER.into(), 2)].into());
    let claims = ["a", "b", "c", "d", "e", "f"];
    let pods = claims.map(|claim| pod(&format!("db-{claim}")).claim(claim)).to_vec();
    let mut cluster = cluster![pool("default"), pods, claims.map(|claim| volume(claim, "a")).to_vec()];
    assert_eq!(types(&plan_with(&cluster, &catalog, |_| {})), ["small"; 3]);
    let (unlimited, request) = (plan(&cluster), tenon_model::Request::new(tenon_fixtures::NOW));
    assert!(tenon_check::check_plan(&cluster, &catalog, &request, &unlimited).is_err());
    tenon_fixtures::Fixture::add_to(of_type("n1", "small").zone("b"), &mut cluster);
    cluster.apply(attach_limit("n1", 3));
    assert_eq!(types(&plan_with(&cluster, &catalog, |_| {})), ["small"; 2]);
}
