//! `tenon run`: the control loop, against a live cluster.

mod process;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};
use clap::ValueEnum;
use jiff::SignedDuration;
use tenon_api::parse_duration;
use tenon_catalog::ec2::Overhead;
use tenon_live::{Cloud, Config, MetricsSource, RunOptions, Steering, Uri};
use tenon_model::{Catalog, Cluster, Name};

use self::process::{interface, label};
use crate::source::{provider_in, read_catalog};
use crate::{cluster, settings};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Where machines come from
    #[arg(long)]
    provider: Provider,
    /// Write nothing and take no Lease: only log and count what would be done. Safe beside Karpenter
    #[arg(long)]
    dry_run: bool,
    /// How evicted pods are aimed at the nodes planned for them
    #[arg(long, default_value = "auto")]
    steering: SteeringFlag,
    /// Instance types and prices for the providers karpenter and kwok [default: what is built in, or the nodes show]
    #[arg(long, value_name = "FILE", env = "INSTANCE_TYPES_FILE_PATH", alias = "instance-types-file-path")]
    instance_types: Option<PathBuf>,
    /// Karpenter's metrics, for prices and stock [default: those of its pods in --karpenter-namespaces]
    #[arg(long, value_name = "URL", env = "KARPENTER_METRICS", value_parser = metrics_url)]
    karpenter_metrics: Option<Uri>,
    /// Tenon's own namespace, created if it is missing
    #[arg(long, value_name = "NAME", env = "POD_NAMESPACE", default_value = "tenon", value_parser = label)]
    namespace: String,
    /// The image of the pods that hold headroom
    #[arg(long, value_name = "IMAGE", default_value = "registry.k8s.io/pause:3.10", value_parser = image)]
    placeholder_image: String,
    /// Where the webhook is served without a Service; the API server must reach it there
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:0", value_parser = reachable_address)]
    webhook_address: SocketAddr,
    /// In a pod: the Service by which the API server calls the webhook, and the Secret that holds its authority
    #[arg(long, value_name = "NAME", env = "WEBHOOK_SERVICE", value_parser = label)]
    #[arg(requires = "pod_name", conflicts_with = "webhook_address")]
    webhook_service: Option<String>,
    /// The port of that Service and of the pod
    #[arg(long, value_name = "PORT", env = "WEBHOOK_PORT", default_value_t = 8443)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    webhook_port: u16,
    /// Pending pods are planned once no new one has come for this long
    #[arg(long, value_name = "DURATION", env = "BATCH_IDLE_DURATION", default_value = "1s", value_parser = parse_duration)]
    batch_idle_duration: SignedDuration,
    /// Pending pods are planned after this long in any case
    #[arg(long, value_name = "DURATION", env = "BATCH_MAX_DURATION", default_value = "10s", value_parser = parse_duration)]
    batch_max_duration: SignedDuration,
    // These flags come before `process`, whose spelling of switches then holds for these too.
    #[command(flatten)]
    aws: crate::aws::Args,
    #[command(flatten)]
    process: process::Args,
    #[command(flatten)]
    cluster: cluster::Args,
    #[command(flatten)]
    settings: settings::Args,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Provider {
    /// The cluster's Karpenter, on any cloud. Tenon only consolidates, in the pools that are entrusted to it
    Karpenter,
    /// Node objects with no machine behind them
    Kwok,
    /// EC2 instances, from EC2NodeClasses
    Aws,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum SteeringFlag {
    /// Leave pods as they are, and plan only what suits kube-scheduler's own choices
    Off,
    /// Add a preferred node affinity to replacement pods
    Affinity,
    /// Also hold each of them at a scheduling gate until it is nominated to its node
    Nominate,
    /// Nominate, and fall back to affinity where that does not work
    Auto,
}

impl From<SteeringFlag> for Steering {
    fn from(flag: SteeringFlag) -> Self {
        match flag {
            SteeringFlag::Off => Self::Off,
            SteeringFlag::Affinity => Self::Affinity,
            SteeringFlag::Nominate => Self::Nominate,
            SteeringFlag::Auto => Self::Auto,
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (process, is_beside) = (args.process, args.provider == Provider::Karpenter);
    let rivals = process.rivals(&args.namespace, is_beside);
    let cloud = match args.provider {
        Provider::Karpenter => {
            let pods = || MetricsSource::PodsIn(rivals.namespaces.clone());
            karpenter(args.instance_types, args.karpenter_metrics.map_or_else(pods, MetricsSource::At))?
        }
        Provider::Kwok => Cloud::kwok(kwok_catalog(args.instance_types)?),
        Provider::Aws => crate::aws::cloud(args.aws, &args.settings)?,
    };
    let mut config = Config::default();
    config.steering = args.steering.into();
    config.namespace = args.namespace.into();
    args.settings.configure(&mut config);
    (config.dry_run, config.beside_karpenter) = (args.dry_run, is_beside);
    config.batch_idle = args.batch_idle_duration;
    config.batch_max = args.batch_max_duration;

    process.start_logging()?;
    let behind_service = args.webhook_service.as_ref().map(|_| SocketAddr::new(interface(), args.webhook_port));
    tenon_live::run(RunOptions {
        connection: args.cluster.connection(),
        rate: process.rate(),
        cloud,
        lease: process.lease(&config.namespace, is_beside),
        rivals,
        config,
        host: process.host(),
        pod: process.pod_name.map(Name::from),
        health_address: SocketAddr::new(interface(), process.health_probe_port),
        metrics_address: SocketAddr::new(interface(), process.metrics_port),
        hides_cluster_state: process.disable_cluster_state_observability,
        webhook_address: behind_service.unwrap_or(args.webhook_address),
        webhook_service: args.webhook_service.map(Name::from),
        placeholder_image: args.placeholder_image.into(),
    })
}

fn karpenter(file: Option<PathBuf>, metrics: MetricsSource) -> anyhow::Result<Cloud> {
    let listed = file.map(|file| provider_in(&file, Overhead::default())).transpose()?;
    let offer = move |cluster: &Cluster| match &listed {
        Some(listed) => Ok(listed.offer(cluster)?),
        None => Ok(tenon_catalog::for_cluster(cluster)),
    };
    Ok(Cloud::karpenter(Arc::new(offer), metrics))
}

fn metrics_url(text: &str) -> anyhow::Result<Uri> {
    let url = text.parse().ok().filter(|url: &Uri| matches!(url.scheme_str(), Some("http" | "https")));
    url.context("expected a URL, as in http://karpenter.kube-system:8080/metrics")
}

fn kwok_catalog(file: Option<PathBuf>) -> anyhow::Result<Catalog> {
    file.map_or_else(|| Ok(tenon_catalog::kwok::built_in()), |file| Ok(read_catalog(&file)?))
}

fn image(text: &str) -> anyhow::Result<String> {
    ensure!(!text.is_empty() && !text.contains(char::is_whitespace), "expected an image, as in example.com/pause:3.10");
    Ok(text.to_owned())
}

fn reachable_address(text: &str) -> anyhow::Result<SocketAddr> {
    let address: SocketAddr = text.parse().context("expected an IP address and a port, as in 10.0.0.7:8443")?;
    ensure!(!address.ip().is_unspecified(), "the API server needs one address to call, such as the pod's IP");
    Ok(address)
}
