use serde_json::{Value, json};
use tenon_api::convert::{Conversion, Identity, Original, convert};
use tenon_api::{File, Typing};
use tenon_model::{ConsolidationPolicy, SignedDuration, keys};

use crate::{load, refusal};

const NETWORK: &str = "subnetSelector: {tier: private}, securityGroupSelector: {tier: nodes}";

fn object(version: &str, kind: &str, name: &str, spec: &str) -> String {
    format!("---\napiVersion: {version}\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {{{spec}}}\n")
}

fn provisioner(name: &str, spec: &str) -> String {
    object("karpenter.sh/v1alpha5", "Provisioner", name, &format!("providerRef: {{name: shared}}, {spec}"))
}

fn template(spec: &str) -> String {
    object("karpenter.k8s.aws/v1alpha1", "AWSNodeTemplate", "shared", spec)
}

fn beta_pool(node: &str, disruption: &str) -> String {
    let spec = format!("template: {{spec: {{nodeClassRef: {{name: shared}}, {node}}}}}, disruption: {{{disruption}}}");
    object("karpenter.sh/v1beta1", "NodePool", "beta", &spec)
}

fn beta_class(spec: &str) -> String {
    object("karpenter.k8s.aws/v1beta1", "EC2NodeClass", "shared", spec)
}

fn conversion(yaml: &str) -> Conversion {
    let file = File::new("in", yaml);
    let parsed = file.parse(Typing::AsSpelled).unwrap();
    let objects: Vec<Value> = parsed.documents().unwrap().iter().map(|document| document.value().unwrap()).collect();
    let originals: Vec<_> = objects.iter().map(|object| Original { file: "in", object }).collect();
    convert(&originals, &Identity::Role("nodes".into()))
}

#[track_caller]
fn specs(yaml: &str) -> Vec<Value> {
    let Conversion { objects, failures } = conversion(yaml);
    assert_eq!((failures, objects.iter().flat_map(|object| &object.gaps).next()), (Vec::new(), None));
    objects.into_iter().map(|converted| converted.object["spec"].clone()).collect()
}

/// The field of each failure and gap.
fn obstacles(yaml: &str) -> Vec<String> {
    let Conversion { objects, failures } = conversion(yaml);
    let gaps = objects.into_iter().flat_map(|object| object.gaps);
    failures.into_iter().map(|(_, fault)| fault).chain(gaps).map(|fault| fault.field().to_owned()).collect()
}

#[test]
fn a_provisioner_keeps_its_meaning() {
    let wanted =
        |key: &str, operator: &str, values: &[&str]| json!({"key": key, "operator": operator, "values": values});
    let spec = "labels: {tier: 1}, taints: [{key: a, effect: NoSchedule}], limits: {resources: {cpu: 100}}, weight: 5, \
                annotations: {karpenter.sh/do-not-consolidate: true}";
    let expected = json!({
        "template": {
            "metadata": {"labels": {"tier": "1"}, "annotations": {keys::DO_NOT_DISRUPT: "true"}},
            "spec": {
                "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "shared"},
                "requirements": [
                    wanted(keys::OS, "In", &["linux"]),
                    wanted(keys::ARCH, "In", &["amd64"]),
                    wanted(keys::CAPACITY_TYPE, "In", &["on-demand"]),
                    wanted("karpenter.k8s.aws/instance-category", "In", &["c", "m", "r"]),
                    wanted("karpenter.k8s.aws/instance-generation", "Gt", &["2"]),
                ],
                "taints": [{"key": "a", "effect": "NoSchedule"}],
                "expireAfter": "Never",
            },
        },
        "disruption": {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "Never", "budgets": [{"nodes": "10%"}]},
        "limits": {"cpu": "100"},
        "weight": 5,
    });
    assert_eq!(specs(&provisioner("a", spec)), [expected]);
}

#[test]
fn a_stated_requirement_stops_its_default() {
    let stated = "requirements: [{key: beta.kubernetes.io/arch, operator: Exists}, \
                  {key: karpenter.k8s.aws/instance-family, operator: In, values: [t3]}]";
    let pool = &specs(&provisioner("a", stated))[0];
    let keys_of = pool["template"]["spec"]["requirements"].as_array().unwrap().iter().map(|wanted| &wanted["key"]);
    assert_eq!(keys_of.skip(2).collect::<Vec<_>>(), [keys::OS, keys::CAPACITY_TYPE]);
}

#[test]
fn timers_and_policies_carry_over() {
    for (old, policy, after, expiry) in [
        (provisioner("a", "consolidation: {enabled: yes}"), "WhenEmptyOrUnderutilized", "0s", "Never"),
        (provisioner("a", "ttlSecondsAfterEmpty: 90, ttlSecondsUntilExpired: 604800"), "WhenEmpty", "1m30s", "168h"),
        (provisioner("a", "consolidation: {enabled: false}, ttlSecondsAfterEmpty: 0"), "WhenEmpty", "0s", "Never"),
        (beta_pool("", ""), "WhenEmptyOrUnderutilized", "0s", "720h"),
        (beta_pool("", "consolidateAfter: Never, expireAfter: Never"), "WhenEmptyOrUnderutilized", "Never", "Never"),
        (beta_pool("", "consolidationPolicy: WhenEmpty, consolidateAfter: 5m"), "WhenEmpty", "5m", "720h"),
    ] {
        let Conversion { objects, .. } = conversion(&old);
        let (spec, notes) = (&objects[0].object["spec"], &objects[0].notes);
        let disruption =
            json!({"consolidationPolicy": policy, "consolidateAfter": after, "budgets": [{"nodes": "10%"}]});
        assert_eq!((&spec["disruption"], &spec["template"]["spec"]["expireAfter"]), (&disruption, &json!(expiry)));
        assert_eq!(notes.iter().any(|note| note.cause().contains("forceful")), expiry != "Never", "{old}");
    }
}

#[test]
fn selectors_become_terms() {
    let old = "subnetSelector: {Name: 'a, b', tier: 1}, securityGroupSelector: {aws-ids: 'sg-1,sg-2'}, \
               amiSelector: {'aws::name': eks-*, 'aws::owners': 'self,012345678901'}, \
               blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 20481Mi, encrypted: yes}}], \
               tags: {kubernetes.io/cluster/prod: owned, team: shop}";
    let expected = json!({
        "subnetSelectorTerms": [{"tags": {"Name": "a", "tier": "1"}}, {"tags": {"Name": "b", "tier": "1"}}],
        "securityGroupSelectorTerms": [{"id": "sg-1"}, {"id": "sg-2"}],
        "amiSelectorTerms": [{"name": "eks-*", "owner": "self"}, {"name": "eks-*", "owner": "012345678901"}],
        "amiFamily": "AL2",
        "role": "nodes",
        "blockDeviceMappings": [{"deviceName": "/dev/xvda", "ebs": {"volumeSize": "21Gi", "encrypted": true}}],
        "tags": {"team": "shop"},
        "metadataOptions": {
            "httpEndpoint": "enabled", "httpProtocolIPv6": "disabled", "httpPutResponseHopLimit": 2, "httpTokens": "required",
        },
    });
    assert_eq!(specs(&template(old)), [expected]);
}

#[test]
fn a_family_alone_becomes_an_alias_and_ubuntu_becomes_al2() {
    assert_eq!(
        specs(&beta_class("amiFamily: Bottlerocket"))[0]["amiSelectorTerms"],
        json!([{"alias": "bottlerocket@latest"}])
    );
    let ubuntu = &specs(&beta_class("amiFamily: Ubuntu, amiSelectorTerms: [{id: ami-1}]"))[0];
    assert_eq!([&ubuntu["amiFamily"], &ubuntu["blockDeviceMappings"][0]["deviceName"]], ["AL2", "/dev/sda1"]);
}

#[test]
fn pools_whose_kubelets_differ_get_their_own_classes() {
    let outline = |yaml: String| -> Vec<String> {
        let line = |object: Value| {
            let (spec, name) = (&object["spec"], &object["metadata"]["name"]);
            let detail = spec.pointer("/template/spec/nodeClassRef/name").unwrap_or(&spec["kubelet"]["maxPods"]);
            assert!(spec["kubelet"]["maxPods"].as_str().is_none());
            format!("{name} {detail}").replace('"', "")
        };
        conversion(&yaml).objects.into_iter().map(|converted| line(converted.object)).collect()
    };
    let with = |name, pods| provisioner(name, &format!("kubeletConfiguration: {{maxPods: {pods}}}"));
    assert_eq!(outline(with("a", 10) + &with("b", 10) + &template(NETWORK)), ["a shared", "b shared", "shared 10"]);
    assert_eq!(
        outline(with("a", 10) + &with("b", 10) + &provisioner("c", "") + &template(NETWORK)),
        ["a shared-a", "b shared-a", "c shared", "shared null", "shared-a 10"]
    );
    let current = object("karpenter.k8s.aws/v1", "EC2NodeClass", "shared", "role: nodes");
    assert_eq!(outline(beta_pool("", "") + &current), ["beta shared"]);
    assert_eq!(outline(beta_pool("kubelet: {maxPods: '7'}", "") + &current), ["beta shared", "shared 7"]);
    let parked = "p, annotations: {compatibility.karpenter.sh/v1beta1-kubelet-conversion: '{\"maxPods\": 9}'}";
    let parked = object("karpenter.sh/v1", "NodePool", parked, "template: {spec: {nodeClassRef: {name: shared}}}");
    assert_eq!(outline(parked + &current), ["p shared", "shared 9"]);
    let inline =
        object("karpenter.sh/v1alpha5", "Provisioner", "shared", "provider: {}, kubeletConfiguration: {maxPods: 3}");
    assert_eq!(outline(inline + &current), ["shared shared-provider", "shared-provider 3"]);
}

#[test]
fn what_cannot_be_converted_is_never_dropped() {
    for (old, field) in [
        (provisioner("a", "kubeletConfiguration: {maxPods: 10}"), "spec.kubeletConfiguration"),
        (provisioner("a", "consolidation: {enabled: true}, ttlSecondsAfterEmpty: 1"), "spec.ttlSecondsAfterEmpty"),
        (provisioner("a", "ttlSecondsUntilExpired: 30d"), "spec.ttlSecondsUntilExpired"),
        (provisioner("a", "limits: {cpu: 10}"), "spec.limits.cpu"),
        (provisioner("a", "ttlSecondAfterEmpty: 1"), "spec.ttlSecondAfterEmpty"),
        (provisioner("a", "provider: {}"), "spec"),
        (template("launchTemplate: mine"), "spec.launchTemplate"),
        (template("subnetSelector: {a: '1,2,3,4,5,6', b: '1,2,3,4,5,6'}"), "spec.subnetSelector"),
        (beta_class("amiFamily: Ubuntu"), "spec.amiFamily"),
        (beta_pool("", "consolidationPolicy: WhenEmpty"), "spec.disruption.consolidateAfter"),
    ] {
        assert_eq!(obstacles(&old), [field], "{old}");
    }
}

#[test]
fn planning_reads_old_versions_and_adopts_their_nodes() {
    let node = "---\napiVersion: v1\nkind: Node\nmetadata: {name: n, labels: {karpenter.sh/provisioner-name: a}}\n";
    let machine = object("karpenter.sh/v1alpha5", "Machine", "m", "");
    let loaded = load(&(provisioner("a", "ttlSecondsAfterEmpty: 30") + node + &machine + &beta_pool("", "")));
    let pool = loaded.cluster.machine("n").unwrap().pool.unwrap();
    assert_eq!(
        (pool.consolidation, pool.consolidate_after),
        (ConsolidationPolicy::WhenEmpty, Some(SignedDuration::from_secs(30)))
    );
    assert_eq!(loaded.cluster.pools["beta"].lifetimes.expire_after, Some(SignedDuration::from_hours(720)));
    assert!(loaded.warnings[0].starts_with("Karpenter's older APIs are read as v1"), "{:?}", loaded.warnings);
}

#[test]
fn the_later_of_an_old_and_a_new_pool_wins() {
    let (old, new) =
        (provisioner("a", "weight: 1"), object("karpenter.sh/v1", "NodePool", "a", "template: {}, weight: 2"));
    assert_eq!(load(&format!("{old}{new}")).cluster.pools["a"].weight, 2);
    assert_eq!(load(&format!("{new}{old}")).cluster.pools["a"].weight, 1);
}

#[test]
fn a_mistake_is_named_by_its_old_field() {
    let message = refusal(&provisioner("a", "requirements: [{key: team, values: [shop]}]"));
    assert!(message.starts_with("in: Provisioner a: spec.requirements[0].operator: missing"), "{message}");
    let message = refusal(&beta_pool("", "expireAfter: 30d"));
    assert!(message.starts_with("in: NodePool beta: spec.disruption.expireAfter: \"30d\" is not"), "{message}");
}
