//! The word of `tenon check` and `tenon convert` against the API server's.

use serde_json::Value;
use tenon_testbed::program::json_of;
use tenon_testbed::{Options, World, path_of};

const OLD: &str = include_str!("../../../../examples/old-karpenter.yaml");
const MORE_OLD: &str = "---
apiVersion: karpenter.sh/v1alpha5
kind: Provisioner
metadata: {name: inline, namespace: karpenter, uid: old, resourceVersion: '7'}
spec:
  labels: {tier: 1, spot: yes}
  consolidation: {enabled: true}
  ttlSecondsUntilExpired: 2592000
  limits: {resources: {cpu: 0.5}}
  kubeletConfiguration: {containerRuntime: dockerd, systemReserved: {cpu: 1}}
  provider:
    apiVersion: extensions.karpenter.sh/v1alpha1
    subnetSelector: {Name: 'a,b'}
    securityGroupSelector: {aws-ids: 'sg-1,sg-2'}
    tags: {kubernetes.io/cluster/shop: owned, cost-center: 42}
    blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 1.5Ti}}]
---
apiVersion: karpenter.k8s.aws/v1beta1
kind: EC2NodeClass
metadata: {name: ubuntu}
spec:
  amiFamily: Ubuntu
  role: nodes
  amiSelectorTerms: [{name: 'ubuntu-eks/*', owner: 099720109477}]
  subnetSelectorTerms: [{id: subnet-1}]
  securityGroupSelectorTerms: [{name: nodes}]
";

#[test]
fn accepts_every_conversion_and_refuses_nothing_that_check_passes() {
    let bed = World::without_definitions(Options::default());
    bed.install_definitions(&["crds"]);
    let converted = json_of(&["convert", "-"], &format!("{OLD}{MORE_OLD}"))["items"].as_array().unwrap().clone();
    assert_eq!(converted.len(), 7);
    let damaged: Vec<Value> = converted.iter().flat_map(damage).collect();
    let report = json_of(&["check", "-"], &damaged.iter().map(|object| format!("{object}\n")).collect::<String>());
    let errors = report["findings"].as_array().unwrap().iter().filter(|finding| finding["severity"] == "error");
    let failed_lines: Vec<u64> = errors.map(|finding| finding["line"].as_u64().unwrap()).collect();

    let apply = |object: &Value, query: &str| {
        let path = path_of(object);
        bed.call("POST", &format!("{}?fieldValidation=Strict{query}", path.rsplit_once('/').unwrap().0), object)
    };
    let passed: Vec<_> = (1..).zip(&damaged).filter(|(line, _)| !failed_lines.contains(line)).collect();
    assert!(passed.len() > 50 && passed.len() < damaged.len() / 2, "{} of {}", passed.len(), damaged.len());
    let missed = passed.iter().filter_map(|(_, object)| apply(object, "&dryRun=All").err());
    assert_eq!(missed.map(|refusal| refusal.message).collect::<Vec<_>>(), [""; 0]);
    converted.iter().for_each(|object| drop(apply(object, "").unwrap()));

    let live = json_of(&["check", "--kubeconfig", bed.kubeconfig().to_str().unwrap()], "");
    let unmatched = live["findings"].as_array().unwrap().iter().find(|it| it["rule"] == "unmatched-value").unwrap();
    assert_eq!((&unmatched["object"], &unmatched["line"]), (&"NodePool batch".into(), &Value::Null));
}

/// The object with each value of its spec, in turn, left out or replaced by an odd one.
fn damage(object: &Value) -> Vec<Value> {
    let odd = [Value::Null, "".into(), "a b".into(), "0".into(), (-1).into(), Value::Array(Vec::new())];
    let mut pointers = vec!["/spec".to_owned()];
    let mut damaged = Vec::new();
    while let Some(pointer) = pointers.pop() {
        match object.pointer(&pointer).unwrap() {
            Value::Object(fields) => {
                pointers.extend(fields.keys().map(|key| format!("{pointer}/{}", key.replace('/', "~1"))))
            }
            Value::Array(items) => pointers.extend((0..items.len().min(1)).map(|at| format!("{pointer}/{at}"))),
            _ => {}
        }
        damaged.extend(odd.iter().map(|value| {
            let mut object = object.clone();
            *object.pointer_mut(&pointer).unwrap() = value.clone();
            object
        }));
    }
    damaged
}
