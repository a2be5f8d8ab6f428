//! The checker's verdicts against those of a real kube-scheduler. Needs etcd and Kubernetes on `PATH`.
//!
//! Each probe is a random pod that also requests a resource which only one node has, so kube-scheduler binds it there
//! or nowhere. (Node affinity would pin it too, but would narrow its spread domains.) Bound probes stay, and bear on
//! later ones. `TENON_SEED` picks other nodes and pods.

mod devices;
mod group;
mod pods;

use std::collections::BTreeMap;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde_json::Value;
use tenon_api::{Decoder, RESOURCES};
use tenon_check::{Refusal, Replay};
use tenon_model::{Cluster, Object};
use tenon_testbed::{Options, Testbed, items_at, path_of};

use crate::group::Group;
use crate::pods::Probe;

const GROUPS: usize = 20;
const ROUNDS: usize = 45;
/// How often each rule must pass, and each filter must be the only one to refuse.
const ENOUGH: usize = 3;
const REFUSALS: [&str; 12] = [
    "Taint",
    "NodeAffinity",
    "HostPort",
    "Insufficient",
    "UnusableClaim",
    "VolumeTopology",
    "VolumeInUse",
    "AttachLimit",
    "Spread",
    "PodAffinity",
    "PodAntiAffinity",
    "Shunned",
];

#[test]
fn the_checker_agrees_with_kube_scheduler() {
    let seed = std::env::var("TENON_SEED").map_or(1, |seed| seed.parse().expect("TENON_SEED is a number"));
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let bed = Testbed::start(Options::default());
    let mut mirror = Mirror::default();
    let mut groups: Vec<Group> = (0..GROUPS).map(Group::new).collect();
    group::build(&bed, &groups, rng).iter().for_each(|object| mirror.apply(object));

    let (mut seen, mut disagreements) = (BTreeMap::<String, usize>::new(), Vec::new());
    for _ in 0..ROUNDS {
        let probes: Vec<Probe> = groups.iter_mut().map(|group| Probe::new(group, rng)).collect();
        let created: Vec<Value> = probes.iter().map(|probe| bed.create(&probe.pod)).collect();
        for ((probe, mut pod), group) in probes.into_iter().zip(created).zip(&mut groups) {
            let refusals = mirror.refusals(&pod, &probe.node);
            let verdict = bed.wait_for("kube-scheduler has tried a probe", || verdict(&bed, &probe));
            if verdict.is_ok() != refusals.is_empty() {
                disagreements.push(format!("on {}: {refusals:?}, but {verdict:?}\n{}", probe.node, probe.pod));
            }
            labels(&probe, &refusals).into_iter().for_each(|label| *seen.entry(label).or_default() += 1);
            if verdict.is_ok() {
                pod["spec"]["nodeName"] = probe.node.into();
                mirror.apply(&pod);
                group.unbound_claims.retain(|claim| Some(claim) != probe.unbound_claim.as_ref());
            } else {
                bed.delete(&format!("{}?gracePeriodSeconds=0", path_of(&pod)));
            }
        }
    }

    println!("{seen:#?}");
    assert!(disagreements.is_empty(), "seed {seed}:\n{}", disagreements.join("\n\n"));
    let times = |label: &str| seen.get(label).copied().unwrap_or(0);
    assert!(times("bound").min(times("refused")) >= GROUPS * ROUNDS / 4);
    for label in REFUSALS.into_iter().chain(pods::RULES.map(|(name, _)| name)) {
        assert!(times(label) >= ENOUGH, "too little is shown about {label}");
    }
}

/// kube-scheduler's verdict, once it has one.
fn verdict(bed: &Testbed, probe: &Probe) -> Option<Result<(), String>> {
    let pod = bed.get(&path_of(&probe.pod))?;
    // With no provisioner running, the choice of a node for a new volume is as far as a pod gets.
    let awaits_volume = probe.unbound_claim.as_ref().is_some_and(|claim| {
        let claim = bed.get(&format!("/api/v1/namespaces/{}/persistentvolumeclaims/{claim}", group::NAMESPACES[0]));
        claim.is_some_and(|claim| claim["metadata"]["annotations"]["volume.kubernetes.io/selected-node"] == *probe.node)
    });
    if pod["spec"]["nodeName"] == *probe.node || awaits_volume {
        return Some(Ok(()));
    }
    let failure = items_at(&pod, "/status/conditions").iter().find(|condition| condition["reason"] == "Unschedulable");
    failure.map(|condition| Err(condition["message"].to_string()))
}

/// What a probe shows: that its rules can pass, or that one filter alone can refuse.
fn labels(probe: &Probe, refusals: &[Refusal]) -> Vec<String> {
    match refusals {
        [] => probe.rules.iter().chain(&["bound"]).map(ToString::to_string).collect(),
        [only] => vec!["refused".into(), format!("{only:?}").chars().take_while(char::is_ascii_alphabetic).collect()],
        _ => vec!["refused".into()],
    }
}

/// The API server's objects, as Tenon reads them.
#[derive(Default)]
struct Mirror {
    decoder: Decoder,
    cluster: Cluster,
}

impl Mirror {
    fn apply(&mut self, object: &Value) {
        if let Some(object) = self.decode(object) {
            self.cluster.apply(object);
        }
    }

    fn refusals(&mut self, pod: &Value, node: &str) -> Vec<Refusal> {
        let Some(Object::Pod(pod)) = self.decode(pod) else { panic!("not a pod: {pod}") };
        Replay::new(&self.cluster).refusals(&pod, node)
    }

    fn decode(&mut self, object: &Value) -> Option<Object> {
        let resource = RESOURCES.iter().find(|resource| object["kind"] == resource.kind_name)?;
        Some(self.decoder.decode(resource, &object.to_string()).expect("a readable object").object)
    }
}
