//! Finds what a timeline names among the inputs.

use std::collections::BTreeMap;

use tenon_model::{Cluster, Key, Name};

pub(crate) const DEPLOYMENT: &str = "Deployment";
const SCALABLE_KINDS: [&str; 4] = [DEPLOYMENT, "Rollout", "ReplicaSet", "StatefulSet"];
const NAMES_SHOWN: usize = 5;

/// Things of one sort, by name and then namespace.
pub(crate) struct Directory<T> {
    sort: &'static str,
    by_name: BTreeMap<Name, BTreeMap<Name, T>>,
}

/// A workload that can be scaled.
pub(crate) struct Scalable<'a> {
    pub(crate) kind: &'a str,
    /// Its replicas at the start.
    pub(crate) replicas: u32,
}

pub(crate) fn scalable(cluster: &Cluster) -> Directory<Scalable<'_>> {
    let mut found = BTreeMap::new();
    let workloads = cluster.pods().filter(|pod| pod.is_active()).map(|pod| pod.workload());
    for workload in workloads.filter(|workload| SCALABLE_KINDS.contains(&workload.kind)) {
        let key = Key::new(workload.namespace, workload.name);
        found.entry(key).or_insert(Scalable { kind: workload.kind, replicas: 0 }).replicas += 1;
    }
    for deployment in cluster.deployments.values() {
        // It takes a template or a pod to make more pods.
        if deployment.template.is_some() || found.contains_key(&deployment.key) {
            found.insert(deployment.key.clone(), Scalable { kind: DEPLOYMENT, replicas: deployment.replicas });
        }
    }
    Directory::new(DEPLOYMENT, found)
}

impl<T> Directory<T> {
    pub(crate) fn new(sort: &'static str, things: impl IntoIterator<Item = (Key, T)>) -> Self {
        let mut by_name: BTreeMap<Name, BTreeMap<Name, T>> = BTreeMap::new();
        things
            .into_iter()
            .for_each(|(key, thing)| drop(by_name.entry(key.name).or_default().insert(key.namespace, thing)));
        Self { sort, by_name }
    }

    /// Finds `namespace/name`, or a `name` that only one namespace has. Gives the former spelling.
    pub(crate) fn find(&self, text: &str) -> Result<(Name, &T), String> {
        let (namespace, name) = text.split_once('/').map_or((None, text), |(namespace, name)| (Some(namespace), name));
        let candidates = self.by_name.get(name).into_iter().flatten();
        let mut found = candidates.filter(|(own, _)| namespace.is_none_or(|wanted| ***own == *wanted));
        match (found.next(), found.next()) {
            (Some((namespace, thing)), None) => Ok((format!("{namespace}/{name}").into(), thing)),
            (Some((one, _)), Some((other, _))) => {
                Err(format!("{text:?} could be {one}/{name} or {other}/{name}; write which"))
            }
            (None, _) => Err(format!("the inputs have no {} {text:?}{}", self.sort, self.closest_to(name))),
        }
    }

    fn closest_to(&self, wanted: &str) -> String {
        let wanted = wanted.to_lowercase();
        let mut names: Vec<_> = self.by_name.iter().collect();
        names.sort_by_key(|(name, _)| {
            std::cmp::Reverse(name.bytes().zip(wanted.bytes()).take_while(|(a, b)| a == b).count())
        });
        let mut keys =
            names.iter().flat_map(|(name, things)| things.keys().map(move |namespace| format!("{namespace}/{name}")));
        let shown: Vec<String> = keys.by_ref().take(NAMES_SHOWN).collect();
        match keys.count() {
            _ if shown.is_empty() => String::new(),
            0 => format!(", only {}", shown.join(", ")),
            more => format!(", only {} and {more} more", shown.join(", ")),
        }
    }
}
