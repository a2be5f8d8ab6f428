//! The same for claims on devices. Each node has random slices, and a namespace whose probes may run only there.

use std::collections::BTreeMap;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};
use tenon_check::Replay;
use tenon_model::{Catalog, Key};
use tenon_testbed::devices::{self, RESOURCE_CLAIMS, selector};
use tenon_testbed::{Delays, Options, Testbed, condition, manifests, path_of};

use crate::Mirror;

const NODES: usize = 80;
const ROUNDS: usize = 7;
const GPU: &str = "gpu.example.com";
const NIC: &str = "nic.example.com";
const EXTENDED: &str = "example.com/gpu";
const SELECTORS: [&str; 7] = [
    "device.attributes['gpu.example.com'].model == 'a'",
    "device.attributes['gpu.example.com'].model in ['a', 'b']",
    "device.attributes['gpu.example.com'].model != 'a'",
    "device.capacity['gpu.example.com'].memory.compareTo(quantity('24Gi')) >= 0",
    "cel.bind(it, device.attributes['gpu.example.com'], it.level.isLessThan(semver('9.0.0')) && it.model.startsWith('b'))",
    "has(device.attributes['pci.example.com'].numa) && device.attributes['pci.example.com'].numa == 1",
    "!('pci.example.com' in device.attributes)",
];

#[test]
fn the_checker_agrees_with_kube_scheduler_on_claims() {
    let seed = std::env::var("TENON_SEED").map_or(1, |seed| seed.parse().expect("TENON_SEED is a number"));
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let bed = Testbed::start(Options { alpha_devices: true, ..Options::whole(Delays::default()) });
    let mut serving = devices::class(GPU);
    serving["spec"]["extendedResourceName"] = EXTENDED.into();
    let classes = [serving, devices::class(NIC)].map(|class| bed.create(&class));
    let names: Vec<String> = (0..NODES).map(|at| format!("n{at}")).collect();
    let mut mirrors: Vec<Mirror> = names.iter().map(|name| set_up(&bed, name, &classes, rng)).collect();
    bed.wait_until("the nodes take pods", || {
        bed.list("/api/v1/nodes").iter().all(|node| node["spec"]["taints"].is_null())
    });

    let (mut seen, mut disagreements) = (BTreeMap::<(&str, bool), usize>::new(), Vec::new());
    for round in 0..ROUNDS {
        let probes: Vec<_> = names.iter().map(|node| probe(node, &format!("p{round}"), rng)).collect();
        probes.iter().flat_map(|(_, objects)| objects).for_each(|object| drop(bed.create(object)));
        for (((kind, objects), node), mirror) in probes.iter().zip(&names).zip(&mut mirrors) {
            objects.iter().for_each(|object| mirror.apply(object));
            let (mut cluster, path) = (mirror.cluster.clone(), path_of(objects.last().unwrap()));
            tenon_devices::count(&mut cluster, &mut Catalog::default());
            let key = Key::new(&**node, format!("p{round}"));
            let refusals = Replay::new(&cluster).refusals(cluster.pod(&key).unwrap(), node);
            let pod = bed.wait_for("kube-scheduler has tried a probe", || bed.get(&path).filter(has_verdict));
            let is_bound = pod["spec"]["nodeName"].is_string();
            if is_bound != refusals.is_empty() {
                disagreements.push(format!(
                    "{key}: {refusals:?}, but {}\n{}",
                    condition(&pod, "PodScheduled"),
                    objects[0]
                ));
            }
            *seen.entry((kind, is_bound)).or_default() += 1;
            if is_bound {
                mirror.apply(&pod);
            } else {
                bed.delete(&format!("{path}?gracePeriodSeconds=0"));
                mirror.cluster.remove(tenon_model::Kind::Pod, &key);
            }
        }
        for mut claim in bed.list(RESOURCE_CLAIMS) {
            claim["kind"] = "ResourceClaim".into();
            mirrors[names.iter().position(|name| claim["metadata"]["namespace"] == **name).unwrap()].apply(&claim);
        }
    }
    println!("{seen:?}");
    assert!(disagreements.is_empty(), "seed {seed}:\n{}", disagreements.join("\n\n"));
    assert!(
        seen.len() == 10 && seen.values().all(|times| *times >= 10),
        "each kind is both bound and refused: {seen:?}"
    );
}

/// kube-scheduler also turns a pod away whose claim has not been made yet.
fn has_verdict(pod: &Value) -> bool {
    let said = condition(pod, "PodScheduled");
    pod["spec"]["nodeName"].is_string() || said.contains("cannot allocate all claims") || said.contains("Insufficient")
}

fn set_up(bed: &Testbed, name: &str, classes: &[Value], rng: &mut ChaCha8Rng) -> Mirror {
    let models = &[("a", "16Gi", "7.5.0"), ("b", "24Gi", "8.6.0"), ("c", "80Gi", "9.0.0")][rng.random_range(0..3)..];
    let gpus = (0..rng.random_range(1..=8)).map(|at| {
        let (model, memory, level) = models.choose(rng).unwrap();
        let attributes = json!({"model": {"string": model}, "level": {"version": level}});
        let mut gpu =
            json!({"name": format!("gpu-{at}"), "attributes": attributes, "capacity": {"memory": {"value": memory}}});
        if rng.random_bool(0.5) {
            gpu["attributes"]["pci.example.com/numa"] = json!({"int": at % 2});
        }
        gpu["taints"] =
            json!(Vec::from_iter(rng.random_bool(0.1).then(|| json!({"key": "broken", "effect": "NoSchedule"}))));
        gpu
    });
    let gpus = devices::slice(GPU, name, gpus.collect());
    // kube-scheduler 1.34 never goes on to a second shared device (kubernetes/kubernetes#133705).
    let nics = (0..rng.random_range(0..=2).min(1)).map(|at| {
        let policy = json!({"default": "2G", "validRange": {"min": "2G", "step": "2G"}});
        let bandwidth = json!({"value": format!("{}G", rng.random_range(4..14)), "requestPolicy": policy});
        json!({"name": format!("nic-{at}"), "allowMultipleAllocations": true, "capacity": {"bandwidth": bandwidth}})
    });
    let nics = devices::slice(NIC, name, nics.collect());
    let resources = json!({"cpu": "8", "memory": "8Gi", "pods": "110"});
    let mut node =
        manifests::object("v1", "Node", name, json!({"status": {"capacity": resources, "allocatable": resources}}));
    node["metadata"]["labels"] = json!({"kubernetes.io/hostname": name});
    let objects = [manifests::namespace(name, json!({})), node.clone(), gpus, nics].map(|object| bed.create(&object));
    let mut mirror = Mirror::default();
    node["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]);
    objects.iter().chain(classes).chain([&node]).for_each(|object| mirror.apply(object));
    mirror
}

/// Its kind, and its objects, the pod last.
fn probe(node: &str, name: &str, rng: &mut ChaCha8Rng) -> (&'static str, Vec<Value>) {
    let spec = json!({"containers": [{"name": "c", "image": "c"}], "nodeSelector": {"kubernetes.io/hostname": node}});
    let mut pod = manifests::namespaced("v1", "Pod", node, name, json!({"spec": spec}));
    let kind = *["count", "two requests", "firstAvailable", "share", "extended"].choose(rng).unwrap();
    let mut gpus = |name: &str| {
        let selectors: Vec<_> =
            (0..rng.random_range(0..=1)).map(|_| selector(SELECTORS.choose(rng).unwrap())).collect();
        json!({"name": name, "deviceClassName": GPU, "count": rng.random_range(1..=2), "selectors": selectors})
    };
    let exactly =
        |mut request: Value| json!({"name": request.as_object_mut().unwrap().remove("name"), "exactly": request});
    let requests = match kind {
        "count" => json!([exactly(gpus("a"))]),
        "two requests" => json!([exactly(gpus("a")), exactly(gpus("b"))]),
        "firstAvailable" => json!([{"name": "any", "firstAvailable": [gpus("a"), gpus("b")]}]),
        "share" => json!([exactly(
            json!({"name": "a", "deviceClassName": NIC, "capacity": {"requests": {"bandwidth": "3G"}}})
        )]),
        _ => {
            pod["spec"]["containers"][0]["resources"] = json!({"limits": {EXTENDED: gpus("a")["count"].to_string()}});
            return (kind, vec![pod]);
        }
    };
    devices::claim(&mut pod["spec"], name);
    (kind, vec![devices::template(node, name, requests), pod])
}
