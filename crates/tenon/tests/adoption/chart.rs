//! What the chart renders.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Value, json};
use tenon_testbed::helm::{self, CHART, render, template};
use tenon_testbed::program::result;
use tenon_testbed::{documents, items_at, of_kind};

const EVERYTHING: &str = "provider=aws,settings.clusterName=shop,crds.karpenter=true,serviceMonitor.enabled=true,\
                          prometheusRule.enabled=true,dashboard.enabled=true";

fn pod_spec(objects: &[Value]) -> &Value {
    &of_kind(objects, "Deployment")[0]["spec"]["template"]["spec"]
}

fn variables(objects: &[Value]) -> BTreeMap<&str, &str> {
    let given = items_at(pod_spec(objects), "/containers/0/env");
    let by_name: BTreeMap<_, _> =
        given.iter().map(|it| (it["name"].as_str().unwrap(), it["value"].as_str().unwrap_or("a field"))).collect();
    assert_eq!(by_name.len(), given.len(), "a variable is set twice");
    by_name
}

#[test]
fn it_lints_and_its_package_renders_the_same_every_time() {
    result(helm::command(&["lint", "--strict", CHART, "--set", EVERYTHING]).output()).unwrap();
    let folder = tempfile::tempdir().unwrap();
    result(helm::command(&["package", CHART, "--destination"]).arg(folder.path()).output()).unwrap();
    let package = folder.path().join(concat!("tenon-", env!("CARGO_PKG_VERSION"), ".tgz"));
    let first = template(CHART, &["--set", EVERYTHING]).unwrap();
    assert_eq!(template(package.to_str().unwrap(), &["--set", EVERYTHING, "--is-upgrade"]).unwrap(), first);
    assert!(first.contains(concat!("\"tenon:", env!("CARGO_PKG_VERSION"), "\"")), "appVersion is the binary's");
}

#[test]
fn its_definitions_are_the_binarys_and_are_marked_to_be_kept() {
    let specs = |objects: &[Value]| -> BTreeMap<String, Value> {
        let definitions = of_kind(objects, "CustomResourceDefinition").into_iter();
        definitions.map(|it| (it["metadata"]["name"].to_string(), it["spec"].clone())).collect()
    };
    for (values, flags) in [("crds.karpenter=false", &["crds", "--only-tenon"][..]), ("crds.karpenter=true", &["crds"])]
    {
        let printed = result(Command::new(env!("CARGO_BIN_EXE_tenon")).args(flags).output()).unwrap();
        let rendered = render(values);
        assert!(specs(&rendered) == specs(&documents(&printed)), "they differ with {values}");
        for definition in of_kind(&rendered, "CustomResourceDefinition") {
            let annotations = &definition["metadata"]["annotations"];
            assert_eq!(annotations["helm.sh/resource-policy"], "keep");
            assert_eq!(annotations["argocd.argoproj.io/sync-options"], "Delete=false,Prune=false");
        }
    }
}

#[test]
fn two_critical_replicas_keep_apart_and_off_managed_nodes() {
    let objects = render("hostNetwork=true,webhook.port=9443");
    let (deployment, pod) = (&of_kind(&objects, "Deployment")[0]["spec"], pod_spec(&objects));
    assert_eq!((&deployment["replicas"], &pod["priorityClassName"]), (&json!(2), &json!("system-cluster-critical")));
    let required = "requiredDuringSchedulingIgnoredDuringExecution";
    assert_eq!(
        pod["affinity"]["nodeAffinity"][required]["nodeSelectorTerms"][0]["matchExpressions"],
        json!([{"key": "karpenter.sh/nodepool", "operator": "DoesNotExist"}])
    );
    assert_eq!(pod["affinity"]["podAntiAffinity"][required][0]["labelSelector"], deployment["selector"]);
    assert_eq!(pod["topologySpreadConstraints"][0]["labelSelector"], deployment["selector"]);
    assert_eq!(of_kind(&objects, "PodDisruptionBudget")[0]["spec"]["selector"], deployment["selector"]);
    assert_eq!(pod["containers"][0]["securityContext"]["readOnlyRootFilesystem"], true);
    assert_eq!((&pod["hostNetwork"], variables(&objects)["WEBHOOK_PORT"]), (&json!(true), "9443"));
    assert_eq!(of_kind(&objects, "Service")[1]["spec"]["ports"][0]["targetPort"], 9443);
}

#[test]
fn a_dry_run_may_only_read_and_cleans_nothing_up() {
    let objects = render("dryRun=true,provider=aws,settings.clusterName=shop");
    let rules = objects.iter().flat_map(|object| items_at(object, "/rules"));
    let verbs: Vec<_> = rules.flat_map(|rule| items_at(rule, "/verbs")).map(|verb| verb.as_str().unwrap()).collect();
    assert!(verbs.contains(&"watch") && verbs.iter().all(|verb| ["get", "list", "watch"].contains(verb)), "{verbs:?}");
    assert!(of_kind(&objects, "Job").is_empty());
    assert_eq!(of_kind(&objects, "Deployment")[0]["spec"]["replicas"], 1);
}

#[test]
fn a_feature_that_is_off_takes_its_rights_with_it() {
    let watched =
        ["patch pods", "patch pods/status", "create pods", "patch mutatingwebhookconfigurations", "get secrets"];
    for (values, rights, policies) in [
        ("steering=auto", [true, true, true, true, true], 3),
        ("headroom=null,admissionPolicies=null", [true, true, true, true, true], 3),
        ("admissionPolicies.enabled=false", [true, true, true, true, true], 0),
        ("steering=affinity", [true, false, true, true, true], 3),
        ("steering=off", [true, false, true, false, false], 2),
        ("steering=off,startBeforeStop=false", [false, false, true, false, false], 1),
        ("steering=off,startBeforeStop=false,headroom.enabled=false", [false; 5], 0),
    ] {
        let objects = render(&format!("cleanup.enabled=false,{values}"));
        let is_granted = |right: &str| {
            let (verb, resource) = right.split_once(' ').unwrap();
            objects.iter().flat_map(|object| items_at(object, "/rules")).any(|rule| {
                items_at(rule, "/verbs").contains(&verb.into())
                    && items_at(rule, "/resources").contains(&resource.into())
            })
        };
        assert_eq!(watched.map(is_granted), rights, "{values}");
        assert_eq!(of_kind(&objects, "ValidatingAdmissionPolicy").len(), policies, "{values}");
    }
    let narrowed = render("startBeforeStop=false,headroom.enabled=false");
    let arguments = items_at(pod_spec(&narrowed), "/containers/0/args");
    assert_eq!(arguments[3..], ["--start-before-stop=false", "--headroom=0"], "no policy may turn them on");
}

#[test]
fn its_admission_policies_follow_the_clusters_version_and_the_placeholders_flag() {
    let rendered = |flags: &[&str]| template(CHART, &[&["--set=provider=kwok"], flags].concat()).unwrap();
    let has_policies = |version| rendered(&["--kube-version", version]).contains("ValidatingAdmissionPolicy");
    assert_eq!(["1.29.9", "v1.30.2-eks-1552ad0"].map(has_policies), [false, true]);
    let mirrored = rendered(&["--set=controller.extraArgs={--placeholder-image,example.com/pause:1}"]);
    assert!(mirrored.contains(r#"it.image == "example.com/pause:1""#));
}

#[test]
fn values_written_for_karpenter_mean_the_same() {
    let values = "\u{feff}steering: off\r\npodLabels: {cost-centre: 12345678, audited: yes}\r\ninitContainers: {}\r\n\
        settings:\r\n  clusterName: 20260105\r\n  interruptionQueue: '{{ .Release.Name }}-events'\r\n  reservedENIs: 1\r\n  \
        isolatedVPC: true\r\n  featureGates: {nodeRepair: true, spotToSpotConsolidation: false}\r\n\
        controller:\r\n  securityContext: {appArmorProfile: {}}\r\n  env: [{name: LOG_LEVEL, value: debug}]\r\n";
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, values).unwrap();
    let objects = documents(&template(CHART, &["--values", file.path().to_str().unwrap()]).unwrap());
    for (name, value) in [
        ("CLUSTER_NAME", "20260105"),
        ("INTERRUPTION_QUEUE", "tenon-events"),
        ("RESERVED_ENIS", "1"),
        ("ISOLATED_VPC", "true"),
        ("FEATURE_GATES", "NodeRepair=true,SpotToSpotConsolidation=false"),
        ("LOG_LEVEL", "debug"),
    ] {
        assert_eq!(variables(&objects)[name], value);
    }
    let container = &pod_spec(&objects)["containers"][0];
    assert_eq!(container["args"], json!(["run", "--provider=aws", "--steering=off"]));
    assert_eq!(container["securityContext"].get("appArmorProfile"), None);
    let labels = &of_kind(&objects, "Deployment")[0]["spec"]["template"]["metadata"]["labels"];
    assert_eq!([&labels["cost-centre"], &labels["audited"]], ["12345678", "true"]);
}

#[test]
fn mistaken_values_are_refused_by_name() {
    for (values, words) in [
        ("provider=aws", "settings.clusterName is required"),
        ("dryrun=true", "dryrun"),
        ("dryRun=yes please", "dryRun"),
        ("provider=gce", "provider"),
        ("serviceAccount.create=false", "needs serviceAccount.name"),
        ("webhook.port=8080", "must differ"),
        ("controller.image.repository=example.com/karpenter/controller", "controller.image is Karpenter's"),
    ] {
        let refusal = template(CHART, &["--set", "provider=kwok", "--set", values]).unwrap_err();
        assert!(refusal.contains(words), "{values}: {refusal}");
    }
}

#[test]
fn beside_karpenter_it_has_a_lease_of_its_own_and_no_right_to_what_is_karpenters() {
    let objects = render("provider=karpenter");
    for rule in objects.iter().flat_map(|object| items_at(object, "/rules")) {
        let writes = items_at(rule, "/verbs").iter().filter_map(Value::as_str);
        for verb in writes.filter(|verb| !["get", "list", "watch"].contains(verb)) {
            for resource in items_at(rule, "/resources").iter().filter_map(Value::as_str) {
                let is_karpenters = rule["apiGroups"].to_string().contains("karpenter") || resource == "nodes";
                let needed = [
                    "patch nodes",
                    "create nodeclaims",
                    "patch nodeclaims",
                    "delete nodeclaims",
                    "update nodepools/finalizers",
                ];
                assert!(!is_karpenters || needed.contains(&&*format!("{verb} {resource}")), "{verb} {resource}");
            }
        }
        assert!(!rule["resourceNames"].to_string().contains("karpenter-leader-election"));
    }
    assert_eq!(variables(&objects)["LEADER_ELECTION_NAME"], "tenon-leader-election");
    let affinity = &pod_spec(&objects)["affinity"]["nodeAffinity"];
    assert!(
        affinity["requiredDuringSchedulingIgnoredDuringExecution"].is_null(),
        "a managed cluster has no other nodes"
    );
    assert!(affinity.to_string().contains("DoesNotExist"));
}
