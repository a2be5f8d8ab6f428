//! Bottlerocket: the user's TOML, with Tenon's settings written over it.

use toml::{Table, Value};

use super::Boot;
use crate::kubelet::{Amounts, Kubelet};

/// The first release that knows by itself which folders belong on the local disks.
const DEFAULT_FOLDERS_SINCE: (u32, u32) = (1, 46);

pub(super) fn merge(boot: &Boot<'_>, kubelet: &Kubelet, own: &str) -> Result<String, String> {
    let mut root: Table = own.parse().map_err(|error: toml::de::Error| {
        let line = error.span().and_then(|span| own.get(..span.start)).map_or(0, |before| before.matches('\n').count());
        format!("line {} is not TOML: {}", line + 1, error.message())
    })?;
    let settings = table(&mut root, "settings")?;
    if boot.uses_local_disks() {
        table(settings, "bootstrap-commands")?.insert("000-mount-instance-storage".into(), mount(boot.image_name));
    }
    let kubernetes = table(settings, "kubernetes")?;
    let labels = boot.labels.iter().map(|(key, value)| (key.to_string(), Value::from(&**value)));
    table(kubernetes, "node-labels")?.extend(labels);

    let mut taints = std::collections::BTreeMap::<String, Vec<String>>::new();
    for taint in &boot.taints {
        taints.entry(taint.key.to_string()).or_default().push(format!("{}:{:?}", taint.value, taint.effect));
    }
    let amounts = |amounts: &Amounts| (!amounts.is_empty()).then(|| Value::from(amounts.clone()));
    let dns = match &boot.dns(kubelet)[..] {
        [] => None,
        [only] => Some(only.to_string().into()),
        several => Some(several.iter().map(ToString::to_string).collect::<Vec<_>>().into()),
    };
    let given: [(&str, Option<Value>); 15] = [
        ("cluster-name", Some(boot.cluster_info.name.as_str().into())),
        ("api-server", Some(boot.cluster_info.endpoint.as_str().into())),
        ("cluster-certificate", Some(boot.cluster_info.authority.as_str().into())),
        ("cluster-dns-ip", dns),
        ("max-pods", Some(boot.max_pods.into())),
        ("node-taints", Some(taints.into())),
        ("system-reserved", amounts(&kubelet.system_reserved)),
        ("kube-reserved", amounts(&kubelet.kube_reserved)),
        ("eviction-hard", amounts(&kubelet.eviction_hard)),
        ("eviction-soft", amounts(&kubelet.eviction_soft)),
        ("eviction-soft-grace-period", amounts(&kubelet.eviction_soft_grace_period)),
        ("eviction-max-pod-grace-period", kubelet.eviction_max_pod_grace_period.map(Value::from)),
        ("image-gc-high-threshold-percent", kubelet.image_gc_high.map(|percent| percent.to_string().into())),
        ("image-gc-low-threshold-percent", kubelet.image_gc_low.map(|percent| percent.to_string().into())),
        ("cpu-cfs-quota-enforced", kubelet.cpu_cfs_quota.map(Value::from)),
    ];
    kubernetes.extend(given.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
    toml::to_string(&root).map_err(|error| error.to_string())
}

fn table<'a>(parent: &'a mut Table, key: &str) -> Result<&'a mut Table, String> {
    parent
        .entry(key)
        .or_insert_with(|| Table::new().into())
        .as_table_mut()
        .ok_or_else(|| format!("{key} is not a table"))
}

/// The command that moves the pods' folders to the local disks. Image names end as in `-v1.46.0-5a3c1e0f`.
fn mount(image_name: &str) -> Value {
    let release = image_name.rsplit('-').find_map(|word| {
        let mut numbers = word.strip_prefix('v')?.split('.').map(str::parse::<u32>);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    });
    let mut bind = vec!["apiclient", "ephemeral-storage", "bind"];
    if release.is_some_and(|release| release < DEFAULT_FOLDERS_SINCE) {
        bind.extend(["--dirs", "/var/lib/containerd", "/var/lib/kubelet", "/var/log/pods"]);
    }
    let commands = vec![vec!["apiclient", "ephemeral-storage", "init"], bind];
    let fields: [(&str, Value); 3] =
        [("commands", commands.into()), ("essential", true.into()), ("mode", "always".into())];
    Value::Table(fields.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
}
