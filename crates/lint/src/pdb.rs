//! PodDisruptionBudgets that can never allow an eviction, and so keep their pods' nodes for ever.

use std::collections::BTreeMap;

use serde_json::Value;
use tenon_model::{Labels, Name, Object, Pdb};

use crate::spelling::counted;
use crate::subject::Subject;
use crate::{Finding, Rule};

/// A budget that allows nothing of so many pods allows nothing of any number.
const MANY_PODS: u32 = 1_000_000;

/// Pods with the same labels: some that exist, or those of a manifest.
struct Group {
    labels: Labels,
    pods: u32,
    name: String,
}

/// The groups of each namespace.
type Groups = BTreeMap<Name, Vec<Group>>;

pub(crate) fn check(subjects: &[Subject]) -> Vec<Finding> {
    let pdbs = subjects.iter().filter_map(|subject| match &subject.reading.object {
        Some(Object::Pdb(pdb)) => Some((subject, &**pdb)),
        _ => None,
    });
    if pdbs.clone().next().is_none() {
        return Vec::new();
    }
    let (running, declared) = (running(subjects), declared(subjects));
    let mut guards: BTreeMap<(&Name, &Labels), &Name> = BTreeMap::new();
    let mut findings = Vec::new();
    for (subject, pdb) in pdbs {
        let groups = Some(selected(pdb, &running)).filter(|groups| !groups.is_empty());
        let groups = groups.unwrap_or_else(|| selected(pdb, &declared));
        let field = match (pdb.min_available, pdb.max_unavailable) {
            (Some(_), _) => "spec.minAvailable",
            (_, Some(_)) => "spec.maxUnavailable",
            _ => "spec",
        };
        findings.extend(blockage(pdb, &groups).and_then(|message| subject.finding(Rule::PdbBlocks, field, message)));
        let shared = groups.iter().filter_map(|group| {
            let other = *guards.entry((&pdb.key.namespace, &group.labels)).or_insert(&pdb.key.name);
            let consequence = "and the API server evicts no pod that has two";
            (*other != pdb.key.name).then(|| format!("the budget {other} selects {} too, {consequence}", group.name))
        });
        findings.extend(shared.min().and_then(|message| subject.finding(Rule::PdbBlocks, "spec.selector", message)));
    }
    findings
}

fn selected<'g>(pdb: &Pdb, groups: &'g Groups) -> Vec<&'g Group> {
    let nearby = groups.get(&pdb.key.namespace).into_iter().flatten();
    nearby.filter(|group| group.pods > 0 && pdb.selector.as_ref().is_some_and(|it| it.matches(&group.labels))).collect()
}

fn blockage(pdb: &Pdb, groups: &[&Group]) -> Option<String> {
    pdb.selector.as_ref()?;
    let pods = groups.iter().fold(0u32, |sum, group| sum.saturating_add(group.pods)).min(MANY_PODS);
    let cause = if pdb.allowance(MANY_PODS, MANY_PODS) == 0 {
        "allows no eviction, however many pods are ready".to_owned()
    } else if pods > 0 && pdb.allowance(pods, pods) == 0 {
        format!("allows no eviction with the {} that it selects ({})", counted(pods as usize, "pod"), groups[0].name)
    } else {
        return None;
    };
    Some(format!("{cause}, so their nodes can never be drained; maxUnavailable: 1 would let them"))
}

fn running(subjects: &[Subject]) -> Groups {
    let mut alike = BTreeMap::new();
    for subject in subjects {
        if let Some(Object::Pod(pod)) = &subject.reading.object
            && pod.is_active()
        {
            alike.entry((&pod.key.namespace, &*pod.labels)).or_insert((0, &pod.key.name)).0 += 1;
        }
    }
    let mut groups = Groups::new();
    for ((namespace, labels), (pods, name)) in alike {
        groups.entry(namespace.clone()).or_default().push(Group {
            labels: labels.clone(),
            pods,
            name: format!("Pod {name}"),
        });
    }
    groups
}

/// An autoscaled workload counts with the fewest replicas that it may have.
fn declared(subjects: &[Subject]) -> Groups {
    let of_kinds = |kinds: &'static [&str]| {
        subjects.iter().filter(|it| kinds.contains(&it.kind())).filter_map(|it| it.document.value().ok())
    };
    let text = |value: &Value, default: &str| Name::from(value.as_str().unwrap_or(default));
    let id = |object: &Value, kind: &Value, name: &Value| {
        (text(&object["metadata"]["namespace"], "default"), format!("{} {}", text(kind, "Deployment"), text(name, "")))
    };
    let count = |value: &Value| value.as_u64().map_or(1, |count| count.min(MANY_PODS.into()) as u32);
    let scaled = of_kinds(&["HorizontalPodAutoscaler", "ScaledObject"]).map(|scaler| {
        let (spec, target) = (&scaler["spec"], &scaler["spec"]["scaleTargetRef"]);
        (
            id(&scaler, &target["kind"], &target["name"]),
            count(&spec["minReplicas"]).max(count(&spec["minReplicaCount"])),
        )
    });
    let scaled: BTreeMap<_, _> = scaled.collect();
    let workloads = of_kinds(&["Deployment", "StatefulSet", "Rollout"]).map(|workload| {
        let id = id(&workload, &workload["kind"], &workload["metadata"]["name"]);
        let labels = workload["spec"]["template"]["metadata"]["labels"].as_object().into_iter().flatten();
        let labels = labels.map(|(key, value)| (key.as_str(), text(value, ""))).collect();
        let (pods, name) = match scaled.get(&id) {
            Some(least) => (*least, format!("{} at its minimum", id.1)),
            None => (count(&workload["spec"]["replicas"]), id.1.clone()),
        };
        (id, Group { labels, pods, name })
    });
    let mut groups = Groups::new();
    let distinct: BTreeMap<_, _> = workloads.collect();
    distinct.into_iter().for_each(|((namespace, _), group)| groups.entry(namespace).or_default().push(group));
    groups
}
