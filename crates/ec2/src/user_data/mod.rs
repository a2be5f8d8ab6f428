//! The user data that joins a node to the cluster, merged with the class's own.

mod bottlerocket;
mod mime;
mod nodeadm;
mod scripts;

use std::net::IpAddr;

use tenon_model::{Labels, Taint};

use crate::kubelet::Kubelet;
use crate::spec::{Family, Spec};
use crate::{ClusterInfo, Problem};

/// EC2's limit, before base64.
const MOST_BYTES: usize = 16 * 1024;
/// A cluster's CA takes 1.5 KiB, and a claim's labels and taints seldom more than the rest.
const USUAL_ADDITIONS: usize = 2560;

/// How one kind of node starts.
pub(crate) struct Boot<'a> {
    pub spec: &'a Spec,
    pub cluster_info: &'a ClusterInfo,
    pub image_name: &'a str,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub max_pods: i64,
    /// What the expressions in `spec.kubelet` give for its type.
    pub kubelet_results: Labels,
}

/// Whether the class's own user data can be merged. Returns the least size that it then has.
pub(crate) fn check(spec: &Spec) -> Result<usize, Problem> {
    let cluster_info = &ClusterInfo { service_cidr: Some(String::new()), ..ClusterInfo::default() };
    let (labels, kubelet_results) = Default::default();
    Ok(Boot { spec, cluster_info, image_name: "", labels, taints: vec![], max_pods: 0, kubelet_results }
        .user_data()?
        .len())
}

/// What the owner of a usable class should know of its user data.
pub fn remarks(spec: &Spec) -> Vec<Problem> {
    let own = spec.user_data.as_deref().filter(|_| spec.family() == Family::Bottlerocket).unwrap_or_default();
    let mut remarks = bottlerocket::remarks(own.trim_start_matches('\u{feff}'));
    let large = check(spec).ok().filter(|bytes| bytes + USUAL_ADDITIONS > MOST_BYTES);
    remarks.extend(
        large.map(|bytes| format!("with its {bytes} bytes, a node's CA and labels may pass EC2's {MOST_BYTES}")),
    );
    remarks.into_iter().map(|remark| Problem::invalid("userData", remark)).collect()
}

impl Boot<'_> {
    pub fn user_data(&self) -> Result<String, Problem> {
        self.check_words()?;
        let kubelet = Kubelet::read(self.spec)?.with(&self.kubelet_results);
        let written = self.spec.user_data.as_deref().unwrap_or_default();
        // An editor's byte order mark or carriage return would break a script's first line.
        let own = written.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let merged = match self.spec.family() {
            Family::Custom => Ok(written.to_owned()),
            Family::Al2023 => {
                let cidr = self.cluster_info.service_cidr.as_ref().ok_or_else(|| {
                    let message = "AL2023 needs the cluster's service CIDR, which eks:DescribeCluster has not given";
                    Problem::new("ClusterCIDRResolutionFailed", message)
                })?;
                nodeadm::merge(self, &kubelet, cidr, &own)
            }
            Family::Al2 => scripts::shell(self, &kubelet, &own),
            Family::Bottlerocket => bottlerocket::merge(self, &kubelet, &own),
            Family::Windows2019 | Family::Windows2022 | Family::Windows2025 => {
                scripts::powershell(self, &kubelet, &own)
            }
        };
        let merged = merged.map_err(|cause| Problem::invalid("userData", cause))?;
        if merged.len() > MOST_BYTES {
            let cause = format!("merged, it has {} bytes, and EC2 takes {MOST_BYTES}", merged.len());
            return Err(Problem { reason: "UserDataSizeLimitExceeded", ..Problem::invalid("userData", cause) });
        }
        Ok(merged)
    }

    /// The kubelet's flags pass through several parsers on the node, which no quoting satisfies all of. The kubelet
    /// would refuse any character that one of them reads specially, so such a node is not started at all.
    fn check_words(&self) -> Result<(), Problem> {
        let pairs = self.labels.iter().chain(self.taints.iter().map(|taint| (&taint.key, &taint.value)));
        let is_plain = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte));
        match pairs.into_iter().find(|(key, value)| !is_plain(key) || !is_plain(value)) {
            Some((key, value)) => {
                Err(Problem::new("InvalidLabel", format!("{key:?}={value:?} is not a valid label or taint")))
            }
            None => Ok(()),
        }
    }

    fn dns(&self, kubelet: &Kubelet) -> Vec<IpAddr> {
        if kubelet.cluster_dns.is_empty() {
            self.cluster_info.dns.into_iter().collect()
        } else {
            kubelet.cluster_dns.clone()
        }
    }

    fn labels_flag(&self) -> String {
        let pairs: Vec<String> = self.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        format!("--node-labels=\"{}\"", pairs.join(","))
    }

    fn uses_local_disks(&self) -> bool {
        self.spec.instance_store_policy.is_some()
    }
}
