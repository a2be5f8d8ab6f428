use crate::{assert_finds, object};

fn pdb(name: &str, rule: &str) -> String {
    object("policy/v1", "PodDisruptionBudget", name, &format!("selector: {{matchLabels: {{app: web}}}}, {rule}"))
}

fn deployment(replicas: u32, metadata: &str, spec: &str) -> String {
    let template = format!("{{metadata: {{labels: {{app: web}}, {metadata}}}, spec: {{containers: [{{}}], {spec}}}}}");
    object("apps/v1", "Deployment", "web", &format!("replicas: {replicas}, template: {template}"))
}

#[test]
fn a_pdb_that_can_never_allow_an_eviction_is_found() {
    let of_replicas = |rule, replicas| pdb("web", rule) + &deployment(replicas, "", "");
    for rule in ["maxUnavailable: 0", "maxUnavailable: 0%", "minAvailable: 100%"] {
        assert_finds(&pdb("web", rule), &[("pdb-blocks", "however many pods")]);
    }
    assert_finds(&of_replicas("minAvailable: 1", 1), &[("pdb-blocks", "the 1 pod that it selects (Deployment web)")]);
    assert_finds(&of_replicas("minAvailable: 80%", 4), &[("pdb-blocks", "the 4 pods")]);
    for (rule, replicas) in [("minAvailable: 80%", 5), ("maxUnavailable: 1%", 1), ("minAvailable: 1", 0)] {
        assert_finds(&of_replicas(rule, replicas), &[]);
    }
    assert_finds(
        &(of_replicas("minAvailable: 1", 2) + &pdb("more", "minAvailable: 1")),
        &[("pdb-blocks", "web selects")],
    );
}

#[test]
fn an_autoscaler_or_real_pods_beat_the_manifests_replicas() {
    let single = pdb("web", "minAvailable: 1") + &deployment(1, "", "");
    let scaler = |least| {
        let spec = format!("scaleTargetRef: {{kind: Deployment, name: web}}, minReplicas: {least}");
        object("autoscaling/v2", "HorizontalPodAutoscaler", "web", &spec)
    };
    assert_finds(&format!("{single}{}", scaler(2)), &[]);
    assert_finds(&format!("{single}{}", scaler(1)), &[("pdb-blocks", "at its minimum")]);
    let pod = |name| object("v1", "Pod", &format!("{name}, labels: {{app: web}}"), "containers: [{}]");
    assert_finds(&format!("{single}{}{}", pod("a"), pod("b")), &[]);
}

#[test]
fn keys_that_protect_nothing_are_found() {
    let annotated = |annotations| deployment(1, &format!("annotations: {{{annotations}}}"), "");
    assert_finds(&annotated("karpenter.sh/do-not-evict: 'true'"), &[("old-key", "use karpenter.sh/do-not-disrupt")]);
    assert_finds(&annotated("karpenter.sh/do-not-evict: 'true', karpenter.sh/do-not-disrupt: 'true'"), &[]);
    let selecting = deployment(1, "", "nodeSelector: {karpenter.sh/provisioner-name: a}");
    assert_finds(&selecting, &[("old-key", "use karpenter.sh/nodepool")]);
    let outside =
        deployment(1, "", "").replace("name: web", "name: web, annotations: {karpenter.sh/do-not-disrupt: 'true'}");
    assert_finds(&outside, &[("misplaced-annotation", "belongs in spec.template.metadata.annotations")]);
}

#[test]
fn a_workload_that_cannot_be_read_is_only_a_warning() {
    assert_finds(&deployment(1, "", "overhead: {cpu: lots}"), &[("ignored", "\"lots\" is not a quantity")]);
}
