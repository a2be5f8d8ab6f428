//! Karpenter's flags for the process itself: election, ports, logs and the client.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::num::NonZeroU32;

use anyhow::{Context, bail, ensure};
use clap::{Arg, ArgAction, ValueEnum};
use tenon_live::{BESIDE_LEASE, DEFAULT_LEASE, Rate, Rivals};
use tenon_model::{Key, Name};
use tracing::Level;

#[derive(Debug, clap::Args)]
#[group(id = "process")]
#[command(next_help_heading = "Process", mut_args = as_go_switch)]
pub struct Args {
    /// Act without a Lease. Only one Tenon may run then
    #[arg(long, env = "DISABLE_LEADER_ELECTION")]
    disable_leader_election: bool,
    /// The Lease to lead by. To take over from Karpenter, it must be Karpenter's. Beside it, the default stands for
    /// tenon-leader-election
    #[arg(long, value_name = "NAME", env = "LEADER_ELECTION_NAME", default_value = DEFAULT_LEASE, value_parser = name)]
    leader_election_name: String,
    /// The Lease's namespace [default: Tenon's own]
    #[arg(long, value_name = "NAME", env = "LEADER_ELECTION_NAMESPACE", value_parser = label)]
    leader_election_namespace: Option<String>,
    /// Leases of autoscalers that manage other nodes, and so are no reason to refuse to run
    #[arg(long, value_name = "NAMESPACE/NAME,...", env = "IGNORE_LEASES", value_delimiter = ',', value_parser = lease)]
    ignore_leases: Vec<Key>,
    /// Where another autoscaler's Lease counts, besides Tenon's own namespace and its Lease's
    #[arg(long, value_name = "NAME,...", env = "KARPENTER_NAMESPACES", default_value = "kube-system,karpenter")]
    #[arg(value_delimiter = ',', value_parser = label)]
    karpenter_namespaces: Vec<String>,
    /// The pod that Tenon runs in
    #[arg(long, value_name = "NAME", env = "POD_NAME", value_parser = name)]
    pub pod_name: Option<String>,
    /// The port of /healthz and /readyz
    #[arg(long, value_name = "PORT", env = "HEALTH_PROBE_PORT", default_value_t = 8081)]
    pub health_probe_port: u16,
    /// The port of /metrics
    #[arg(long, value_name = "PORT", env = "METRICS_PORT", default_value_t = 8080)]
    pub metrics_port: u16,
    /// Leave the series of each pod and node out of /metrics
    #[arg(long, env = "DISABLE_CLUSTER_STATE_OBSERVABILITY")]
    pub disable_cluster_state_observability: bool,
    /// Requests a second to the API server
    #[arg(long, value_name = "COUNT", env = "KUBE_CLIENT_QPS", default_value = "200")]
    kube_client_qps: NonZeroU32,
    /// Requests at once, after a lull
    #[arg(long, value_name = "COUNT", env = "KUBE_CLIENT_BURST", default_value = "300")]
    kube_client_burst: NonZeroU32,
    /// The least that is logged; debug adds every action and its outcome
    #[arg(long, value_name = "LEVEL", env = "LOG_LEVEL", default_value = "info", ignore_case = true)]
    log_level: LogLevel,
    /// Where logs go: stdout, stderr or files
    #[arg(long, value_name = "PATH,...", env = "LOG_OUTPUT_PATHS", default_value = "stdout", value_delimiter = ',')]
    log_output_paths: Vec<String>,
    /// Where a failure to log is reported
    #[arg(long, value_name = "PATH,...", env = "LOG_ERROR_OUTPUT_PATHS", default_value = "stderr")]
    #[arg(value_delimiter = ',')]
    log_error_output_paths: Vec<String>,

    // These mean nothing to Tenon. They are taken so that Karpenter's command line still starts it.
    #[arg(long = "enable-profiling", hide = true)]
    _enable_profiling: bool,
    #[arg(long = "disable-controller-warmup", hide = true)]
    _disable_controller_warmup: bool,
    #[arg(long = "ignore-dra-requests", hide = true)]
    _ignore_dra_requests: bool,
    #[arg(long = "memory-limit", hide = true, allow_hyphen_values = true)]
    _memory_limit: Option<String>,
    #[arg(long = "cpu-requests", hide = true)]
    _cpu_requests: Option<String>,
    #[arg(long = "karpenter-service", hide = true)]
    _karpenter_service: Option<String>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum LogLevel {
    Debug,
    Info,
    Warn,
    Error,
}

impl Args {
    pub fn start_logging(&self) -> anyhow::Result<()> {
        let level = match self.log_level {
            LogLevel::Debug => Level::DEBUG,
            LogLevel::Info => Level::INFO,
            LogLevel::Warn => Level::WARN,
            LogLevel::Error => Level::ERROR,
        };
        tenon_live::start_logging(level, &self.log_output_paths, &self.log_error_output_paths)
    }

    pub fn lease(&self, own_namespace: &str, is_beside: bool) -> Option<Key> {
        let namespace = self.leader_election_namespace.as_deref().unwrap_or(own_namespace);
        let name = Some(&*self.leader_election_name).filter(|name| !is_beside || *name != DEFAULT_LEASE);
        (!self.disable_leader_election).then(|| Key::new(namespace, name.unwrap_or(BESIDE_LEASE)))
    }

    pub fn rivals(&self, own_namespace: &str, is_beside: bool) -> Rivals {
        let named = self.karpenter_namespaces.iter().chain(&self.leader_election_namespace).map(String::as_str);
        Rivals {
            namespaces: named.chain([own_namespace]).map(Name::from).collect(),
            lease_name: self.leader_election_name.as_str().into(),
            ignored: self.ignore_leases.clone(),
            expects_karpenter: is_beside,
        }
    }

    pub fn rate(&self) -> Rate {
        Rate { per_second: self.kube_client_qps, burst: self.kube_client_burst }
    }

    pub fn host(&self) -> String {
        let hostname = || std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().to_owned();
        self.pod_name.clone().unwrap_or_else(hostname)
    }
}

/// In a pod, callers come from outside, in the cluster's address family. Elsewhere, loopback is enough.
pub fn interface() -> IpAddr {
    match std::env::var("KUBERNETES_SERVICE_HOST") {
        Ok(host) if host.contains(':') => Ipv6Addr::UNSPECIFIED.into(),
        Ok(_) => Ipv4Addr::UNSPECIFIED.into(),
        Err(_) => Ipv4Addr::LOCALHOST.into(),
    }
}

/// Lets a switch be given as Go's are: bare, or as `--switch=false`.
fn as_go_switch(flag: Arg) -> Arg {
    if !matches!(flag.get_action(), ArgAction::SetTrue) {
        return flag;
    }
    let flag = flag.action(ArgAction::Set).num_args(0..=1).require_equals(true).value_name("true|false");
    flag.required(false).default_value("false").default_missing_value("true").value_parser(switch)
}

fn switch(text: &str) -> anyhow::Result<bool> {
    match &*text.trim().to_ascii_lowercase() {
        "1" | "t" | "true" => Ok(true),
        "0" | "f" | "false" => Ok(false),
        _ => bail!("expected true or false"),
    }
}

/// The name of a namespace or Service.
pub fn label(text: &str) -> anyhow::Result<String> {
    ensure!(is_word(text) && text.len() <= 63, "expected up to 63 lower-case letters, digits and inner hyphens");
    Ok(text.to_owned())
}

fn name(text: &str) -> anyhow::Result<String> {
    let is_valid = text.split('.').all(is_word) && text.len() <= 253;
    ensure!(is_valid, "expected up to 253 lower-case letters, digits, and inner hyphens and dots");
    Ok(text.to_owned())
}

fn is_word(text: &str) -> bool {
    let is_spelled_right = text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    is_spelled_right && !text.is_empty() && text.trim_matches('-') == text
}

fn lease(text: &str) -> anyhow::Result<Key> {
    let parts = text.trim().split_once('/');
    let (namespace, lease) = parts.context("expected a namespace and a name, as in kube-system/other-karpenter")?;
    Ok(Key::new(label(namespace)?, name(lease)?))
}
