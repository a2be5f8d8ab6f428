//! `tenon run`: the control loop, against a live cluster.

use std::ffi::OsString;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;

use anyhow::{Context, ensure};
use clap::ValueEnum;
use jiff::SignedDuration;
use tenon_api::parse_duration;
use tenon_live::{Cloud, Config, RunOptions, Steering};
use tenon_model::Catalog;
use tracing_subscriber::EnvFilter;

use crate::plan::read_catalog;
use crate::{cluster, settings};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Where machines come from
    #[arg(long)]
    provider: Provider,
    /// How evicted pods are aimed at the nodes planned for them
    #[arg(long, default_value = "affinity")]
    steering: SteeringFlag,
    /// The kwok provider's instance types [default: its built-in list]
    #[arg(long, value_name = "FILE", env = "INSTANCE_TYPES_FILE_PATH", alias = "instance-types-file-path")]
    instance_types: Option<OsString>,
    /// Tenon's own namespace, created if steering needs it
    #[arg(long, value_name = "NAME", default_value = "tenon", value_parser = namespace)]
    namespace: String,
    /// Where the webhook is served; the API server must reach it there
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:0", value_parser = reachable_address)]
    webhook_address: SocketAddr,
    /// Pending pods are planned once no new one has come for this long
    #[arg(long, value_name = "DURATION", env = "BATCH_IDLE_DURATION", default_value = "1s", value_parser = parse_duration)]
    batch_idle_duration: SignedDuration,
    /// Pending pods are planned after this long in any case
    #[arg(long, value_name = "DURATION", env = "BATCH_MAX_DURATION", default_value = "10s", value_parser = parse_duration)]
    batch_max_duration: SignedDuration,
    /// The port of /healthz and /readyz
    #[arg(long, value_name = "PORT", env = "HEALTH_PROBE_PORT", default_value_t = 8081)]
    health_probe_port: u16,
    /// The least that is logged; debug adds every action and its outcome
    #[arg(long, value_name = "LEVEL", env = "LOG_LEVEL", default_value = "info", ignore_case = true)]
    log_level: LogLevel,
    #[command(flatten)]
    cluster: cluster::Args,
    #[command(flatten)]
    settings: settings::Args,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Provider {
    /// Node objects with no machine behind them
    Kwok,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum SteeringFlag {
    /// Leave pods as they are, and plan only what suits kube-scheduler's own choices
    Off,
    /// Add a preferred node affinity to replacement pods
    Affinity,
    /// Also hold each of them at a scheduling gate until it is nominated to its node
    Nominate,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum LogLevel {
    Debug,
    // Karpenter takes an empty variable for an unset one.
    #[value(alias = "")]
    Info,
    Warn,
    Error,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let cloud = match args.provider {
        Provider::Kwok => Cloud::Kwok(kwok_catalog(args.instance_types)?),
    };
    let mut config = Config::default();
    config.steering = match args.steering {
        SteeringFlag::Off => Steering::Off,
        SteeringFlag::Affinity => Steering::Affinity,
        SteeringFlag::Nominate => Steering::Nominate,
    };
    config.namespace = args.namespace.into();
    config.overrides = args.settings.patch();
    config.batch_idle = args.batch_idle_duration;
    config.batch_max = args.batch_max_duration;

    let filter = EnvFilter::new(format!("tenon={:?}", args.log_level));
    tracing_subscriber::fmt().json().flatten_event(true).with_target(false).with_env_filter(filter).init();
    tenon_live::run(RunOptions {
        connection: args.cluster.connection(),
        cloud,
        config,
        health_address: SocketAddr::new(probe_interface(), args.health_probe_port),
        webhook_address: args.webhook_address,
    })
}

fn kwok_catalog(file: Option<OsString>) -> anyhow::Result<Catalog> {
    match file.filter(|file| !file.is_empty()) {
        Some(file) => read_catalog(Path::new(&file)),
        None => Ok(tenon_catalog::kwok::built_in()),
    }
}

/// In a pod, the kubelet probes from outside, in the cluster's address family. Elsewhere, loopback is enough.
fn probe_interface() -> IpAddr {
    match std::env::var("KUBERNETES_SERVICE_HOST") {
        Ok(host) if host.contains(':') => Ipv6Addr::UNSPECIFIED.into(),
        Ok(_) => Ipv4Addr::UNSPECIFIED.into(),
        Err(_) => Ipv4Addr::LOCALHOST.into(),
    }
}

fn namespace(text: &str) -> anyhow::Result<String> {
    let is_word = text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    let is_valid = is_word && (1..=63).contains(&text.len()) && text.trim_matches('-') == text;
    ensure!(is_valid, "expected up to 63 lower-case letters, digits and inner hyphens");
    Ok(text.to_owned())
}

fn reachable_address(text: &str) -> anyhow::Result<SocketAddr> {
    let address: SocketAddr = text.parse().context("expected an IP address and a port, as in 10.0.0.7:8443")?;
    ensure!(!address.ip().is_unspecified(), "the API server needs one address to call, such as the pod's IP");
    Ok(address)
}
