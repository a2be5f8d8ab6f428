//! Whether removing what installed Karpenter would delete its definitions or pools, and so every node.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Finding, Level, some_of};
use crate::json::{items, key, text};

const CHECK: &str = "ownership";
const HELM_POLICY: &str = "helm.sh/resource-policy";
const ARGO_OPTIONS: &str = "argocd.argoproj.io/sync-options";
const FLUX_PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";

/// A tool that may delete an object along with Karpenter.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Helm { release: String, namespace: String },
    Argo { application: String },
    Flux { kustomization: String },
}

pub(super) fn judge(definitions: &[Value], pools: &[Value]) -> Vec<Finding> {
    let mut findings = Vec::new();
    let owners_of_definitions = by_owner(definitions);
    for (owner, names) in &owners_of_definitions {
        let message = format!("{} would delete {}, and with them every node", owner.removal(), some_of(names, ", "));
        findings.push(Finding::new(CHECK, Level::Unsafe, message).advise(owner.remedy(names)));
    }
    if findings.is_empty() && !definitions.is_empty() {
        findings.push(Finding::new(CHECK, Level::Ok, "neither Helm, Argo CD nor Flux would delete the definitions"));
    }
    // Pools are meant to be managed so. It matters only if what manages them also installs Karpenter.
    for (owner, names) in by_owner(pools) {
        let message =
            format!("{} would delete the NodePools {}, and their nodes", owner.removal(), some_of(&names, ", "));
        let level = if owners_of_definitions.contains_key(&owner) { Level::Unsafe } else { Level::Warning };
        findings
            .push(Finding::new(CHECK, level, message).advise("keep them and their node classes when Karpenter goes"));
    }
    findings
}

fn by_owner(objects: &[Value]) -> BTreeMap<Owner, Vec<String>> {
    let mut names: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for object in objects {
        let metadata = &object["metadata"];
        for owner in [helm(metadata), argo(metadata), flux(metadata)].into_iter().flatten() {
            names.entry(owner).or_default().push(key(object).to_string());
        }
    }
    names
}

fn helm(metadata: &Value) -> Option<Owner> {
    let annotations = &metadata["annotations"];
    let release = annotations["meta.helm.sh/release-name"].as_str()?.to_owned();
    // An uninstall goes by the release's manifest. An annotation added with kubectl protects nothing.
    let is_in_release = items(&metadata["managedFields"]).iter().any(|writer| {
        let has_written =
            |name: &str| writer["fieldsV1"]["f:metadata"]["f:annotations"][format!("f:{name}")].is_object();
        has_written(HELM_POLICY) && has_written("meta.helm.sh/release-name")
    });
    let is_kept = annotations[HELM_POLICY] == "keep" && is_in_release;
    (!is_kept).then(|| Owner::Helm { release, namespace: text(&annotations["meta.helm.sh/release-namespace"]).into() })
}

fn argo(metadata: &Value) -> Option<Owner> {
    let (annotations, labels) = (&metadata["annotations"], &metadata["labels"]);
    let tracked = annotations["argocd.argoproj.io/tracking-id"].as_str().and_then(|id| id.split(':').next());
    // Its default label is a common one, and counts only on an object that Argo CD has written.
    let has_written =
        items(&metadata["managedFields"]).iter().any(|writer| text(&writer["manager"]).starts_with("argocd"));
    let labelled = labels["app.kubernetes.io/instance"].as_str().filter(|_| has_written);
    let application = tracked.or(labels["argocd.argoproj.io/instance"].as_str()).or(labelled)?.to_owned();
    let has = |option: &str| text(&annotations[ARGO_OPTIONS]).split(',').any(|given| given.trim() == option);
    (!has("Prune=false") || !has("Delete=false")).then_some(Owner::Argo { application })
}

fn flux(metadata: &Value) -> Option<Owner> {
    let kustomization = metadata["labels"]["kustomize.toolkit.fluxcd.io/name"].as_str()?.to_owned();
    let is_kept = ["annotations", "labels"].iter().any(|field| metadata[field][FLUX_PRUNE] == "disabled");
    (!is_kept).then_some(Owner::Flux { kustomization })
}

impl Owner {
    fn removal(&self) -> String {
        match self {
            Self::Helm { release, namespace } => format!("uninstalling the Helm release {namespace}/{release}"),
            Self::Argo { application } => format!("pruning the Argo CD application {application}"),
            Self::Flux { kustomization } => format!("pruning the Flux Kustomization {kustomization}"),
        }
    }

    fn remedy(&self, definitions: &[String]) -> String {
        let annotate =
            |annotation: String| format!("kubectl annotate --overwrite crd {} {annotation}", definitions.join(" "));
        match self {
            Self::Helm { .. } => format!(
                "upgrade that release with the value additionalAnnotations: {{{HELM_POLICY}: keep}}. Annotating with \
                 kubectl is not enough"
            ),
            Self::Argo { .. } => annotate(format!("{ARGO_OPTIONS}=Delete=false,Prune=false")),
            Self::Flux { .. } => format!("annotate them {FLUX_PRUNE}: disabled in their source"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn levels(definition: Value, pools: &[Value]) -> Vec<Level> {
        judge(&[json!({"metadata": definition})], pools).iter().map(|finding| finding.level).collect()
    }

    #[test]
    fn what_argo_cd_or_flux_may_prune_is_unsafe() {
        let tracked =
            |options| json!({"annotations": {"argocd.argoproj.io/tracking-id": "karpenter:x", ARGO_OPTIONS: options}});
        let labelled =
            |writer| json!({"labels": {"app.kubernetes.io/instance": "k"}, "managedFields": [{"manager": writer}]});
        let flux = |prune| json!({"labels": {"kustomize.toolkit.fluxcd.io/name": "infra"}, "annotations": {FLUX_PRUNE: prune}});
        for (metadata, level) in [
            (tracked("ServerSideApply=true"), Level::Unsafe),
            (tracked("Delete=false"), Level::Unsafe),
            (tracked("Prune=false, Delete=false"), Level::Ok),
            (labelled("argocd-controller"), Level::Unsafe),
            (labelled("kubectl"), Level::Ok),
            (flux("enabled"), Level::Unsafe),
            (flux("disabled"), Level::Ok),
        ] {
            assert_eq!(levels(metadata.clone(), &[]), [level], "{metadata}");
        }
    }

    #[test]
    fn pools_are_unsafe_only_under_the_owner_of_the_definitions() {
        let under = |application| json!({"name": "a", "labels": {"argocd.argoproj.io/instance": application}});
        let pools = [json!({"metadata": under("karpenter")}), json!({"metadata": under("pools")})];
        assert_eq!(levels(under("karpenter"), &pools), [Level::Unsafe, Level::Unsafe, Level::Warning]);
    }
}
