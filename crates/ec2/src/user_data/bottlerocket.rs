//! Bottlerocket: the user's TOML, with Tenon's settings written over it.

use toml::{Table, Value};

use super::Boot;
use crate::kubelet::{Amounts, Kubelet};

/// The first release that knows by itself which folders belong on the local disks.
const DEFAULT_FOLDERS_SINCE: (u32, u32) = (1, 46);

/// The keys of `settings.kubernetes` that Karpenter hands on,
const HANDED_ON: &str =
    "allowed-unsafe-sysctls api-server cloud-provider cluster-certificate cluster-dns-ip cluster-domain
    cluster-name container-log-max-files container-log-max-size container-log-max-workers container-log-monitor-interval
    cpu-cfs-quota-enforced cpu-manager-policy cpu-manager-policy-options cpu-manager-reconcile-period
    credential-providers device-ownership-from-security-context event-burst event-qps eviction-hard
    eviction-max-pod-grace-period eviction-soft eviction-soft-grace-period hostname-override-source ids-per-pod
    image-gc-high-threshold-percent image-gc-low-threshold-percent kube-api-burst kube-api-qps kube-reserved log-level
    max-pods memory-manager-policy memory-manager-reserved-memory node-labels node-taints pod-pids-limit registry-burst
    registry-qps seccomp-default server-tls-bootstrap shutdown-grace-period shutdown-grace-period-for-critical-pods
    single-process-oom-kill static-pods system-reserved topology-manager-policy topology-manager-policy-options
    topology-manager-scope";
/// and those that it drops, though Bottlerocket has them. Any other would stop the boot.
const FURTHER: &str = "authentication-mode bootstrap-token hostname-override image-maximum-gc-age image-minimum-gc-age
    node-ip pod-infra-container-image provider-id reserved-cpus server-certificate server-key standalone-mode";

/// What becomes of each key that Karpenter drops.
pub(super) fn remarks(own: &str) -> Vec<String> {
    let root: Table = own.parse().unwrap_or_default();
    let given = root.get("settings").and_then(|settings| settings.get("kubernetes")?.as_table());
    let dropped = given.into_iter().flat_map(Table::keys).filter(|key| !is_among(HANDED_ON, key));
    let remark = |key: &String| match is_among(FURTHER, key) {
        true => format!("settings.kubernetes.{key} takes effect, though Karpenter leaves it out"),
        false => format!("settings.kubernetes.{key} is no key that Tenon knows of Bottlerocket, and is left out"),
    };
    dropped.map(remark).collect()
}

fn is_among(keys: &str, key: &str) -> bool {
    keys.split_whitespace().any(|known| known == key)
}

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
    kubernetes.retain(|key, _| is_among(HANDED_ON, key) || is_among(FURTHER, key));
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
