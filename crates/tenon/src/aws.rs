//! The flags of `tenon run --provider aws`.

use anyhow::{Context, ensure};
use jiff::SignedDuration;
use tenon_api::parse_duration;
use tenon_catalog::ec2::parse_memory_share;
use tenon_live::Cloud;

use crate::settings;

#[derive(Debug, clap::Args)]
#[group(id = "aws")]
#[command(next_help_heading = "AWS")]
pub struct Args {
    /// The cluster's name in EKS. Required
    #[arg(long, value_name = "NAME", env = "CLUSTER_NAME", value_parser = cluster_name)]
    cluster_name: Option<String>,
    /// The API server's URL for new nodes [default: the one that EKS gives]
    #[arg(long, value_name = "URL", env = "CLUSTER_ENDPOINT", value_parser = endpoint)]
    cluster_endpoint: Option<String>,
    /// The cluster's CA for new nodes, as PEM in base64 [default: the one that Tenon trusts]
    #[arg(long, value_name = "BASE64", env = "CLUSTER_CA_BUNDLE", hide_env_values = true, value_parser = bundle)]
    cluster_ca_bundle: Option<String>,
    /// Ask EKS for the cluster's version, rather than the API server
    #[arg(long, env = "EKS_CONTROL_PLANE")]
    eks_control_plane: bool,
    /// The Pricing API and IAM are out of reach: use the embedded on-demand prices
    #[arg(long, env = "ISOLATED_VPC")]
    isolated_vpc: bool,
    /// The share of an instance's memory that its system does not see, until a node of its type has shown it
    #[arg(long, value_name = "SHARE", env = "VM_MEMORY_OVERHEAD_PERCENT", default_value = "0.075")]
    #[arg(value_parser = parse_memory_share)]
    vm_memory_overhead_percent: f64,
    /// Network interfaces of an instance that pods do not get
    #[arg(long, value_name = "COUNT", env = "RESERVED_ENIS", default_value_t = 0)]
    reserved_enis: u8,
    /// The SQS queue that receives EC2's interruption events [default: none is read]
    #[arg(long, value_name = "NAME", env = "INTERRUPTION_QUEUE")]
    interruption_queue: Option<String>,
    /// Replace a spot node, within the budgets, when EC2 recommends rebalancing it
    #[arg(long, env = "REPLACE_ON_REBALANCE")]
    replace_on_rebalance: bool,
    /// Do not try each EC2NodeClass out with EC2's dry runs
    #[arg(long, env = "DISABLE_DRY_RUN")]
    disable_dry_run: bool,
    /// How long a newly released AMI waits before nodes get it
    #[arg(long, value_name = "DURATION", env = "AMI_WAIT", default_value = "0s", value_parser = parse_duration)]
    ami_wait: SignedDuration,
    /// How often AMIs are looked up
    #[arg(long, value_name = "DURATION", env = "AMI_REFRESH_INTERVAL", default_value = "1m", value_parser = interval)]
    ami_refresh_interval: SignedDuration,
    /// How often security groups are looked up [default: as often as subnets]
    #[arg(long, value_name = "DURATION", env = "SECURITY_GROUP_REFRESH_INTERVAL", value_parser = interval)]
    security_group_refresh_interval: Option<SignedDuration>,
    /// Launch and disrupt nothing in a zone that ARC has shifted the cluster's traffic away from
    #[arg(long, env = "ENABLE_ZONAL_SHIFT")]
    enable_zonal_shift: bool,
    /// How often subnets, reservations and instances are looked up
    #[arg(long, value_name = "DURATION", env = "SUBNET_REFRESH_INTERVAL", default_value = "1m", value_parser = interval)]
    subnet_refresh_interval: SignedDuration,
    /// How often unused launch templates and instance profiles are looked for
    #[arg(long, value_name = "DURATION", env = "SWEEP_INTERVAL", default_value = "10m", value_parser = interval)]
    sweep_interval: SignedDuration,

    // Karpenter's. What its gates turn on is always on here, but for reboots.
    #[arg(long = "aws-feature-gates", hide = true)]
    _aws_feature_gates: Option<String>,
}

#[cfg(feature = "aws")]
pub fn cloud(args: Args, settings: &settings::Args) -> anyhow::Result<Cloud> {
    let mut config = tenon_live::Config::default();
    settings.configure(&mut config);
    let (vm_memory_share, reserved_interfaces) = (args.vm_memory_overhead_percent, args.reserved_enis.into());
    let options = tenon_aws::Options {
        cluster_name: args.cluster_name.context("--provider aws needs --cluster-name or CLUSTER_NAME")?,
        cluster_endpoint: args.cluster_endpoint,
        cluster_ca_bundle: args.cluster_ca_bundle,
        eks_control_plane: args.eks_control_plane,
        isolated_vpc: args.isolated_vpc,
        overhead: tenon_catalog::ec2::Overhead { vm_memory_share, reserved_interfaces },
        interruption_queue: args.interruption_queue.filter(|name| !name.is_empty()),
        checks_permissions: !args.disable_dry_run,
        reserved_capacity: config.gates.reserved_capacity,
        ami_refresh: args.ami_refresh_interval.unsigned_abs(),
        subnet_refresh: args.subnet_refresh_interval.unsigned_abs(),
        group_refresh: args.security_group_refresh_interval.unwrap_or(args.subnet_refresh_interval).unsigned_abs(),
        zonal_shift: args.enable_zonal_shift,
        sweep_interval: args.sweep_interval.unsigned_abs(),
        ami_wait: args.ami_wait,
        replaces_on_rebalance: args.replace_on_rebalance,
    };
    let start: tenon_live::Start = Box::new(move |context| Box::pin(tenon_aws::start(options.clone(), context)));
    Ok(Cloud { name: "aws".into(), start })
}

#[cfg(not(feature = "aws"))]
pub fn cloud(_: Args, _: &settings::Args) -> anyhow::Result<Cloud> {
    Err(absent())
}

#[cfg(not(feature = "aws"))]
pub fn absent() -> anyhow::Error {
    anyhow::anyhow!("this build has no AWS provider; build one with: cargo build --release --features aws")
}

/// It goes into tag filters, where `*` would match other clusters.
fn cluster_name(text: &str) -> anyhow::Result<String> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    ensure!(
        is_plain && (1..=100).contains(&text.len()),
        "expected up to 100 letters, digits, hyphens, dots and underscores"
    );
    Ok(text.to_owned())
}

fn endpoint(text: &str) -> anyhow::Result<String> {
    let host =
        text.trim().strip_prefix("https://").filter(|host| !host.is_empty() && !host.contains(char::is_whitespace));
    host.map(|host| format!("https://{host}")).context("expected a URL, as in https://example.eks.amazonaws.com")
}

/// `base64` wraps its lines unless it is told not to.
fn bundle(text: &str) -> anyhow::Result<String> {
    let text: String = text.split_whitespace().collect();
    let is_base64 = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
    ensure!(is_base64 && !text.is_empty(), "expected base64, as in a kubeconfig's certificate-authority-data");
    Ok(text)
}

fn interval(text: &str) -> anyhow::Result<SignedDuration> {
    let interval = parse_duration(text)?;
    ensure!((1..=30 * 86_400).contains(&interval.as_secs()), "expected between 1s and 720h");
    Ok(interval)
}
