//! AL2 and Windows: a call of the AMI's bootstrap script, after the user's own.

use tenon_model::Taint;

use super::Boot;
use super::mime::{self, Part};
use crate::kubelet::{Amounts, Kubelet};

pub(super) fn shell(boot: &Boot<'_>, kubelet: &Kubelet, own: &str) -> Result<String, String> {
    let quote = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let cluster_info = boot.cluster_info;
    let mut words = vec![
        format!("/etc/eks/bootstrap.sh {}", quote(&cluster_info.name)),
        format!("--apiserver-endpoint {}", quote(&cluster_info.endpoint)),
        format!("--b64-cluster-ca {}", quote(&cluster_info.authority)),
    ];
    let dns = boot.dns(kubelet).first().copied();
    if dns.map_or(cluster_info.is_ipv6(), |dns| dns.is_ipv6()) {
        words.push("--ip-family ipv6".into());
    }
    words.extend(dns.map(|dns| format!("--dns-cluster-ip '{dns}'")));
    words.push("--use-max-pods false".into());
    words.push(format!("--kubelet-extra-args {}", quote(&flags(boot, kubelet))));
    words.extend(boot.uses_local_disks().then(|| "--local-disks raid0".into()));

    let mut parts = mime::split(own, |text| Ok(Part::script(text)))?;
    parts.push(Part::script(&format!("#!/bin/bash\nset -ex\n{}\n", words.join(" \\\n  "))));
    Ok(mime::join(&parts))
}

pub(super) fn powershell(boot: &Boot<'_>, kubelet: &Kubelet, own: &str) -> Result<String, String> {
    let inner = own.trim().strip_prefix("<powershell>").and_then(|rest| rest.strip_suffix("</powershell>"));
    let own = inner.unwrap_or(own).trim_matches('\n');
    if own.to_ascii_lowercase().contains("</powershell>") {
        return Err("it runs inside one <powershell> block with the bootstrap script, and cannot close that".into());
    }
    // PowerShell also ends a string at a typographic quote.
    let quote = |text: &str| {
        let doubled = text.chars().flat_map(|c| std::iter::repeat_n(c, if "'‘’‚‛".contains(c) { 2 } else { 1 }));
        format!("'{}'", doubled.collect::<String>())
    };
    let cluster_info = boot.cluster_info;
    let mut call = format!(
        "& \"$env:ProgramFiles\\Amazon\\EKS\\Start-EKSBootstrap.ps1\" -EKSClusterName {} -APIServerEndpoint {} \
         -Base64ClusterCA {} -KubeletExtraArgs {}",
        quote(&cluster_info.name),
        quote(&cluster_info.endpoint),
        quote(&cluster_info.authority),
        quote(&flags(boot, kubelet)),
    );
    if let Some(dns) = boot.dns(kubelet).first() {
        call += &format!(" -DNSClusterIP '{dns}'");
    }
    Ok(format!("<powershell>\n{own}\n{call}\n</powershell>"))
}

fn flags(boot: &Boot<'_>, kubelet: &Kubelet) -> String {
    let list = |amounts: &Amounts, sign: &str| {
        let pairs: Vec<String> = amounts.iter().map(|(key, amount)| format!("{key}{sign}{amount}")).collect();
        (!pairs.is_empty()).then(|| format!("\"{}\"", pairs.join(",")))
    };
    let taints: Vec<String> = boot.taints.iter().map(Taint::to_string).collect();
    let settings = [
        ("register-with-taints", Some(format!("\"{}\"", taints.join(",")))),
        ("max-pods", Some(boot.max_pods.to_string())),
        ("pods-per-core", kubelet.pods_per_core.map(|count| count.to_string())),
        ("system-reserved", list(&kubelet.system_reserved, "=")),
        ("kube-reserved", list(&kubelet.kube_reserved, "=")),
        ("eviction-hard", list(&kubelet.eviction_hard, "<")),
        ("eviction-soft", list(&kubelet.eviction_soft, "<")),
        ("eviction-soft-grace-period", list(&kubelet.eviction_soft_grace_period, "=")),
        ("eviction-max-pod-grace-period", kubelet.eviction_max_pod_grace_period.map(|seconds| seconds.to_string())),
        ("image-gc-high-threshold", kubelet.image_gc_high.map(|percent| percent.to_string())),
        ("image-gc-low-threshold", kubelet.image_gc_low.map(|percent| percent.to_string())),
        ("cpu-cfs-quota", kubelet.cpu_cfs_quota.map(|is_on| is_on.to_string())),
    ];
    let given = settings.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?)));
    [boot.labels_flag()].into_iter().chain(given).collect::<Vec<_>>().join(" ")
}
