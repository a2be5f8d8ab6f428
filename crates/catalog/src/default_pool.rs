//! The NodePool for an input that has none.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_ec2::keys::{CATEGORY, HYPERVISOR, SIZE};
use tenon_model::{
    Catalog, Cluster, Labels, Node, NodePool, NodeTemplate, ON_DEMAND, Object, Operator, Requirement, SPOT, Taint,
    capacity_type_of, keys, standard_key,
};

const NAME: &str = "tenon-default";
/// The EC2 categories that have each device.
const ACCELERATED: [(&str, [&str; 2]); 3] = [
    ("nvidia.com/gpu", ["g", "p"]),
    ("aws.amazon.com/neuron", ["inf", "trn"]),
    ("aws.amazon.com/neuroncore", ["inf", "trn"]),
];

/// If the cluster has no NodePool, adds one that launches nodes like its workers, and puts the workers in it.
/// Returns notes that describe the pool and name the nodes left out.
pub fn add_default_pool(cluster: &mut Cluster, catalog: &Catalog) -> Vec<String> {
    if !cluster.pools.is_empty() {
        return Vec::new();
    }
    let mut workers = Vec::new();
    let mut left_out: BTreeMap<&str, usize> = BTreeMap::new();
    for node in cluster.nodes().values() {
        match special_role(node) {
            Some(role) => *left_out.entry(role).or_default() += 1,
            None => workers.push(Node::clone(node)),
        }
    }

    let mut pool = NodePool { name: NAME.into(), labels: shared_labels(&workers, catalog), ..NodePool::default() };
    for requirement in preferred(cluster, &workers, catalog) {
        pool.requirements.push(requirement.into());
        // A catalog from a file, or of another cloud, may know nothing of its label.
        if !can_launch(&pool, catalog) {
            pool.requirements.pop();
        }
    }

    let mut notes = vec![describe(&pool, workers.len())];
    if !left_out.is_empty() {
        let roles: Vec<String> = left_out.iter().map(|(role, count)| format!("{count} {role}")).collect();
        notes.push(format!("Nodes left out of {NAME}, which stay as they are: {}.", roles.join(", ")));
    }
    if let Some(missing) = workers.iter().find_map(|node| node.labels.get(keys::NODE_POOL)) {
        notes.push(format!(
            "Nodes name NodePool {missing}, which the input lacks. Add `kubectl get nodepools -o yaml` to plan under \
             the real rules."
        ));
    }
    cluster.apply(Object::Pool(Arc::new(pool)));
    for mut node in workers {
        node.labels.insert(keys::NODE_POOL, NAME);
        cluster.apply(Object::Node(Arc::new(node)));
    }
    notes
}

/// What makes a node other than an ordinary worker, which the pool could replace.
fn special_role(node: &Node) -> Option<&'static str> {
    let labels = &node.labels;
    let has_role = |role: &str| {
        labels.get(&format!("node-role.kubernetes.io/{role}")).is_some() || labels.has("kubernetes.io/role", role)
    };
    let compute = "eks.amazonaws.com/compute-type";
    let roles = [
        ("control-plane", has_role("control-plane") || has_role("master")),
        ("Fargate", labels.has(compute, "fargate")),
        ("hybrid", labels.has(compute, "hybrid")),
        ("virtual", labels.has("type", "virtual-kubelet")),
        ("Windows", labels.well_known(keys::OS).is_some_and(|os| &**os == "windows")),
        ("set aside by a taint", node.taints.iter().any(dedicates)),
    ];
    roles.into_iter().find_map(|(role, applies)| applies.then_some(role))
}

/// Whether a person set the taint to reserve the node, rather than a controller to report its state.
fn dedicates(taint: &Taint) -> bool {
    let reports_state = taint.is_transient()
        || taint.key.starts_with("node.kubernetes.io/")
        || taint.is_for_drain()
        || &*taint.key == "ToBeDeletedByClusterAutoscaler";
    taint.is_hard() && !reports_state
}

/// The labels that all workers have and that a launch does not set. Pods and daemons may select on them.
fn shared_labels(workers: &[Node], catalog: &Catalog) -> Labels {
    let mut of_launch = BTreeSet::from([keys::HOSTNAME, keys::ZONE, keys::REGION, keys::INSTANCE_TYPE]);
    for kind in catalog.types.values() {
        let of_offerings = kind.offerings.iter().flat_map(|offering| offering.labels.iter());
        of_launch.extend(kind.labels.iter().chain(of_offerings).map(|(key, _)| &**key));
    }
    let is_custom = |key: &str| !of_launch.contains(standard_key(key)) && !key.starts_with("karpenter.");
    let candidates = workers.iter().take(1).flat_map(|node| node.labels.iter());
    let shared = candidates.filter(|(key, value)| is_custom(key) && workers.iter().all(|n| n.labels.has(key, value)));
    shared.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// Requirements that keep new nodes close to what the cluster has chosen so far.
fn preferred(cluster: &Cluster, workers: &[Node], catalog: &Catalog) -> [Requirement; 6] {
    let all = |test: &dyn Fn(&Labels) -> bool| !workers.is_empty() && workers.iter().all(|node| test(&node.labels));
    // Nothing tells whether an image runs on another architecture, or a workload bears interruption.
    let all_arm = all(&|labels| labels.well_known(keys::ARCH).is_some_and(|arch| &**arch == "arm64"));
    let all_spot = all(&|labels| capacity_type_of(labels) == SPOT);

    let mut categories = BTreeSet::from(["c", "m", "r"]);
    let types = workers.iter().filter_map(|node| catalog.types.get(node.labels.well_known(keys::INSTANCE_TYPE)?));
    categories.extend(types.filter_map(|kind| kind.labels.get(CATEGORY)).map(|category| &**category));
    for (device, having) in ACCELERATED {
        if cluster.pods().any(|pod| pod.shape.requests.get(device) > 0) {
            categories.extend(having);
        }
    }
    [
        Requirement::equals(keys::OS, "linux"),
        Requirement::equals(keys::ARCH, if all_arm { "arm64" } else { "amd64" }),
        Requirement::equals(keys::CAPACITY_TYPE, if all_spot { SPOT } else { ON_DEMAND }),
        Requirement::new(CATEGORY, Operator::In, categories),
        // This leaves out the old generations and bare metal.
        Requirement::equals(HYPERVISOR, "nitro"),
        Requirement::new(SIZE, Operator::NotIn, ["nano", "micro"]),
    ]
}

/// Whether some offering meets the requirements, and has every label that they name.
fn can_launch(pool: &NodePool, catalog: &Catalog) -> bool {
    let offered = catalog.types.values().flat_map(|kind| kind.offerings.iter().map(move |offering| (kind, offering)));
    let available = offered.filter(|(_, offering)| offering.available);
    let mut templates =
        available.filter_map(|(kind, offering)| NodeTemplate::new(pool, kind, offering, &Labels::default()));
    templates.any(|node| pool.requirements.iter().all(|wanted| node.labels.get(&wanted.requirement.key).is_some()))
}

fn describe(pool: &NodePool, workers: usize) -> String {
    let short = |requirement: &Requirement| {
        let key = requirement.key.rsplit('/').next().unwrap_or_default();
        Requirement { key: key.into(), ..requirement.clone() }.to_string()
    };
    let rules: Vec<String> = pool.requirements.iter().map(|wanted| short(&wanted.requirement)).collect();
    let members = match workers {
        0 => String::new(),
        1 => " for the 1 worker node".to_owned(),
        _ => format!(" for the {workers} worker nodes"),
    };
    let rules = if rules.is_empty() { "any instance type".to_owned() } else { rules.join(", ") };
    format!("The input has no NodePool, so the plan assumes NodePool {NAME}{members}: {rules}.")
}
