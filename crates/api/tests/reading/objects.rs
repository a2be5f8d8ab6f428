use tenon_model::{
    Amount, BudgetSize, ConsolidationPolicy, DisruptionReason, Effect, Key, Mode, Money, NodePool, Resources,
    SettingsPatch, SignedDuration, Taint, keys,
};

use crate::{EVERYTHING, cluster, load};

fn pool(spec: &str) -> String {
    format!("apiVersion: karpenter.sh/v1\nkind: NodePool\nmetadata: {{name: p}}\nspec: {{template: {{}}, {spec}}}")
}

#[test]
fn a_pool_has_karpenters_defaults() {
    let read = |spec| NodePool::clone(&cluster(&pool(spec)).pools["p"]);
    let default = NodePool { name: "p".into(), ..NodePool::default() };
    assert_eq!(read(""), default);
    assert_eq!(read("disruption: {budgets: null}, limits: {cpu: null}"), default);
    assert_eq!(read("disruption: {budgets: [{reasons: []}]}"), default);
    assert_eq!(read("disruption: {budgets: []}").budgets, []);
    assert_eq!(read("disruption: {consolidateAfter: Never}").consolidate_after, None);
    assert!(read("replicas: 0").is_static());
}

#[test]
fn a_pool_is_read_whole() {
    let pool = &cluster(EVERYTHING).pools["general"];
    let limits: Vec<_> = pool.limits.iter().map(|(name, limit)| (&**name, *limit)).collect();
    assert_eq!(limits, [("cpu", 1_000_000), ("memory", 1 << 40), ("nodes", 50), ("nvidia.com/gpu", 0)]);
    assert_eq!((pool.weight, pool.consolidation), (10, ConsolidationPolicy::Balanced));
    assert_eq!(pool.consolidate_after, Some(SignedDuration::from_secs(90)));
    assert_eq!((pool.budgets[0].nodes, pool.budgets[1].nodes), (BudgetSize::Percent(20), BudgetSize::Nodes(0)));
    assert_eq!(pool.budgets[1].reasons, Some(vec![DisruptionReason::Underutilized]));
    assert_eq!(pool.budgets[1].schedule.as_ref().unwrap().duration, SignedDuration::from_hours(8));
    assert_eq!(pool.requirements[0].min_values, Some(2));
    assert_eq!(pool.requirements[1].requirement.to_string(), "karpenter.k8s.aws/instance-cpu>=4");
    assert_eq!(pool.startup_taints, [Taint::new("cni", Effect::NoExecute)]);
    assert_eq!(pool.expire_after.as_deref(), Some("720h"));
}

#[test]
fn a_misspelt_or_unknown_setting_is_pointed_out() {
    let warnings = load(&pool("disruption: {budget: []}")).warnings;
    assert_eq!(
        warnings,
        [
            "in: NodePool p: spec.disruption.budget: not a field of karpenter.sh/v1 that Tenon knows; pods get nodes without it, and no node goes as Empty or Underutilized or Drifted or Unhealthy"
        ]
    );
    let warnings = load(&pool("").replace("NodePool", "NodePools")).warnings;
    assert_eq!(warnings, ["NodePools objects are not read; Tenon knows no such kind"]);
}

#[test]
fn a_policy_is_read_whole() {
    let expected = SettingsPatch {
        job_drift_timeout: Some(SignedDuration::from_hours(6)),
        spread_cost: Some(Money::from_dollars(0.02)),
        mode: Some(Mode::Observe),
        eviction_cost: Some(Money(250_000_000)),
        launch_cost: Some(Money(1_000_000_000)),
        node_cost: Some(Money(10_000_000)),
        payback: Some(SignedDuration::from_hours(12)),
        min_saving: Some(0.075),
        min_node_lifetime: Some(SignedDuration::ZERO),
        max_evictions_per_minute: Some(Amount::Pods(30)),
        ..SettingsPatch::default()
    };
    assert_eq!(cluster(EVERYTHING).policies["careful"].settings, expected);
}

#[test]
fn a_node_joins_its_claim() {
    let cluster = cluster(EVERYTHING);
    let node = &cluster.nodes()["node-1"];
    assert!(node.ready && node.cordoned && node.do_not_disrupt && node.deleted_at.is_some());
    assert_eq!(node.allocatable, Resources::new(3900, 15 << 30, 58));
    let claim = cluster.claim_of(node).unwrap();
    assert_eq!(claim.since("Initialized"), "2026-01-05T00:01:00Z".parse().ok());
    assert_eq!(claim.requests, Resources::new(1500, 0, 3));
    assert_eq!(claim.requirements, cluster.pools["general"].requirements[..1]);
    assert!(!cluster.node_classes["default"].ready);
}

#[test]
fn a_pod_is_read_whole() {
    let cluster = cluster(EVERYTHING);
    let web = cluster.pod(&Key::new("shop", "web-1")).unwrap();
    let requests = [("cpu", 910), ("memory", 1 << 30), ("pods", 1), ("nvidia.com/gpu", 1)];
    assert_eq!(web.shape.requests, Resources::from_iter(requests));
    assert_eq!(web.volume_claims, ["data".into(), "web-1-scratch".into()]);
    assert_eq!((&*web.shape.inline_disks[0].id, web.shape.inline_disks[0].shareable), ("rbd:fast/disk", true));
    assert_eq!((web.deletion_cost, web.eviction_cost), (Some(-100), Some(Money::from_dollars(2.5))));
    assert_eq!(web.protected_until(), "2026-01-05T00:32:05Z".parse().ok());
    assert!(web.ready && web.is_owned_by("ReplicaSet"));
    let batch = cluster.pod(&Key::new("shop", "batch-1")).unwrap();
    assert!(batch.unschedulable && batch.gates.len() == 1 && batch.nominated_node.is_some());
    assert!(cluster.pod(&Key::new("kube-system", "static")).unwrap().is_owned_by("Node"));
}

#[test]
fn a_daemon_template_is_defaulted_like_its_pods() {
    let shape = &cluster(EVERYTHING).daemon_sets[&Key::new("kube-system", "agent")].shape;
    assert_eq!((shape.requests.cpu, shape.host_ports[0].port, shape.critical), (100, 9100, true));
    let tolerates = |key, effect| shape.placement.tolerates(&Taint::new(key, effect));
    assert!(tolerates(keys::UNSCHEDULABLE, Effect::NoSchedule));
    assert!(tolerates("node.kubernetes.io/network-unavailable", Effect::NoSchedule));
    assert!(tolerates("node.kubernetes.io/not-ready", Effect::NoExecute));
    assert!(!tolerates("node.kubernetes.io/not-ready", Effect::NoSchedule));
}

#[test]
fn in_tree_storage_is_named_by_its_csi_driver() {
    let cluster = cluster(EVERYTHING);
    let class = &cluster.storage_classes["gp3"];
    assert!(&*class.provisioner == "ebs.csi.aws.com" && class.waits_for_consumer && class.allowed_topologies.is_some());
    assert_eq!(cluster.volumes["pv-1"].attachment, Some(("ebs.csi.aws.com".into(), "vol-1".into())));
    assert_eq!(cluster.volumes["pv-2"].attachment, Some(("pd.csi.storage.gke.io".into(), "disk-2".into())));
    assert_eq!(cluster.csi_nodes["node-1"].limits, [("ebs.csi.aws.com".into(), 25)].into());
    assert_eq!(cluster.volume_attachments["csi-1"].volume.as_deref(), Some("pv-1"));
    let claim = &cluster.volume_claims[&Key::new("shop", "data")];
    assert!(claim.single_pod && claim.unusable && claim.selected_node.is_some());
}

#[test]
fn a_budgets_status_counts_only_if_a_controller_wrote_it_for_this_spec() {
    let allowed = |metadata: &str, status: &str| {
        let head = "apiVersion: policy/v1\nkind: PodDisruptionBudget\nspec: {maxUnavailable: 1}";
        let cluster = cluster(&format!("{head}\nmetadata: {{name: b, {metadata}}}\nstatus: {status}"));
        cluster.pdbs[&Key::new("default", "b")].disruptions_allowed
    };
    assert_eq!(allowed("", "null"), None);
    assert_eq!(allowed("", "{disruptionsAllowed: 0, expectedPods: 0}"), None);
    assert_eq!(allowed("uid: u", "{disruptionsAllowed: 0, expectedPods: 0}"), Some(0));
    assert_eq!(allowed("uid: u, generation: 2", "{disruptionsAllowed: 3, observedGeneration: 2}"), Some(3));
    assert_eq!(allowed("uid: u, generation: 3", "{disruptionsAllowed: 3, observedGeneration: 2}"), None);
    assert_eq!(allowed("uid: u, generation: 1", "{disruptionsAllowed: 0, expectedPods: 0}"), None);
}
