//! Every call to AWS. The SDK's types end here, and it does the signing and the retrying.

mod fleet;
mod iam;
mod instances;
mod lookups;
mod market;
mod queue;
mod shifts;
mod template;
mod trials;

use std::collections::BTreeSet;
use std::error::Error;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_ec2::primitives::DateTime;
use aws_sdk_ec2::types::{Filter, ResourceType, Tag, TagSpecification};
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::{Connector, tls};
pub(crate) use fleet::{FleetReply, FleetRequest, Override};
pub(crate) use lookups::EksCluster;
pub(crate) use queue::Received;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tenon_ec2::{CallError, ErrorKind, Tags};
use tenon_live::Leadership;
use tenon_metrics::Metrics;
use tenon_model::Timestamp;
pub(crate) use trials::Answer;

use crate::lock;

const ATTEMPTS: u32 = 5;
/// Above the 20 s for which SQS holds a poll.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(45);

/// IAM may allow these for one class and refuse them for another. The class's own conditions say so.
const CLASS_BOUND: [&str; 3] = ["ec2:RunInstances", "iam:AddRoleToInstanceProfile", "ssm:GetParameter"];
/// Older stock policies lack these, and Tenon gets by without.
const DISPENSABLE: [&str; 2] = ["ec2:DescribeInstanceStatus", "iam:ListInstanceProfiles"];
/// The region that serves the Pricing API, by how the names of its partition's regions begin. GovCloud has none.
const PRICING_REGIONS: [(&str, Option<&str>); 10] = [
    ("us-gov-", None),
    ("us-iso-", Some("us-iso-east-1")),
    ("us-isob-", Some("us-isob-east-1")),
    ("us-isof-", Some("us-isof-south-1")),
    ("eu-isoe-", Some("eu-isoe-west-1")),
    ("eusc-", Some("eusc-de-east-1")),
    ("cn-", Some("cn-northwest-1")),
    ("ap-", Some("ap-south-1")),
    ("eu-", Some("eu-central-1")),
    ("", Some("us-east-1")),
];

type Reply<T> = Result<T, CallError>;

/// The region, credentials and endpoints that AWS's usual variables, files and roles give.
pub async fn load_config(region: Option<String>) -> anyhow::Result<SdkConfig> {
    let mut trusted = tls::TrustStore::default();
    // The SDK does not read this variable itself.
    if let Some(path) = std::env::var_os("AWS_CA_BUNDLE").filter(|path| !path.is_empty()) {
        let pem = std::fs::read(&path).with_context(|| format!("cannot read AWS_CA_BUNDLE {}", path.display()))?;
        let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&pem).collect();
        ensure!(
            certificates.is_ok_and(|all| !all.is_empty()),
            "AWS_CA_BUNDLE {} is not certificates as PEM",
            path.display()
        );
        trusted = trusted.with_pem_certificate(pem);
    }
    let context = tls::TlsContext::builder().with_trust_store(trusted).build()?;
    // As the SDK's own default client, but on the one TLS library that the rest of Tenon uses.
    let client = aws_smithy_http_client::Builder::new().build_with_connector_fn(move |settings, components| {
        let mut connector =
            Connector::builder().tls_provider(tls::Provider::Rustls(CryptoMode::Ring)).tls_context(context.clone());
        connector.set_connector_settings(settings.cloned());
        connector.set_sleep_impl(components.and_then(|components| components.sleep_impl()));
        connector.proxy_config(ProxyConfig::from_env()).build()
    });
    let loader = aws_config::defaults(BehaviorVersion::latest())
        .http_client(client)
        .retry_config(RetryConfig::standard().with_max_attempts(ATTEMPTS))
        .timeout_config(TimeoutConfig::builder().operation_attempt_timeout(ATTEMPT_TIMEOUT).build());
    Ok(match region {
        Some(region) => loader.region(Region::new(region)).load().await,
        None => loader.load().await,
    })
}

/// The AWS services that Tenon uses.
pub struct Sdk {
    pub(crate) region: String,
    ec2: aws_sdk_ec2::Client,
    eks: aws_sdk_eks::Client,
    iam: aws_sdk_iam::Client,
    pricing: Option<aws_sdk_pricing::Client>,
    shifts: aws_sdk_arczonalshift::Client,
    sqs: aws_sdk_sqs::Client,
    ssm: aws_sdk_ssm::Client,
    leadership: Leadership,
    metrics: Option<Metrics>,
    /// The actions whose last call IAM refused.
    denied: Mutex<BTreeSet<&'static str>>,
}

impl Sdk {
    /// Clients that change nothing, and take nothing from a queue, unless `leadership` is held.
    pub fn new(config: &SdkConfig, leadership: Leadership, metrics: Option<Metrics>) -> anyhow::Result<Self> {
        let region = config.region().context("no AWS region is known: set AWS_REGION")?.to_string();
        let pricing =
            PRICING_REGIONS.iter().find(|(start, _)| region.starts_with(start)).and_then(|(_, served)| *served);
        let pricing = pricing.map(|region| aws_sdk_pricing::config::Builder::from(config).region(Region::new(region)));
        Ok(Self {
            region,
            ec2: aws_sdk_ec2::Client::new(config),
            eks: aws_sdk_eks::Client::new(config),
            iam: aws_sdk_iam::Client::new(config),
            pricing: pricing.map(|config| aws_sdk_pricing::Client::from_conf(config.build())),
            shifts: aws_sdk_arczonalshift::Client::new(config),
            sqs: aws_sdk_sqs::Client::new(config),
            ssm: aws_sdk_ssm::Client::new(config),
            leadership,
            metrics,
            denied: Mutex::default(),
        })
    }

    /// The actions that IAM refuses, whatever the class.
    pub(crate) fn denied(&self) -> Vec<&'static str> {
        lock(&self.denied).iter().copied().filter(|it| !CLASS_BOUND.contains(it) && !DISPENSABLE.contains(it)).collect()
    }

    pub(crate) fn has_pricing(&self) -> bool {
        self.pricing.is_some()
    }

    /// Boxed, since the SDK's futures are too large to move around on the stack.
    fn read<T, E>(
        &self,
        action: &'static str,
        call: impl Future<Output = Result<T, SdkError<E>>>,
    ) -> impl Future<Output = Reply<T>>
    where
        E: ProvideErrorMetadata + Error + 'static,
    {
        let call = Box::pin(call);
        async move {
            let start = Instant::now();
            let reply = call.await.map_err(|error| {
                let status = error.raw_response().map(|response| response.status().as_u16());
                CallError::new(
                    action,
                    status,
                    error.code(),
                    &error.message().map_or_else(|| causes(&error), str::to_owned),
                )
            });
            self.record(action, start.elapsed(), reply.as_ref().err());
            reply
        }
    }

    fn write<T, E>(
        &self,
        action: &'static str,
        call: impl Future<Output = Result<T, SdkError<E>>>,
    ) -> impl Future<Output = Reply<T>>
    where
        E: ProvideErrorMetadata + Error + 'static,
    {
        let call = self.read(action, call);
        async move {
            if !self.leadership.is_held() {
                let (code, message) = ("NotLeading".into(), "only the leader changes anything".into());
                return Err(CallError { action, code, message, kind: ErrorKind::Deferred });
            }
            call.await
        }
    }

    fn record(&self, action: &'static str, took: Duration, error: Option<&CallError>) {
        let error = error.filter(|error| error.code != DRY_RUN_PASSED);
        match error.map(|error| error.kind) {
            Some(ErrorKind::Denied) => drop(lock(&self.denied).insert(action)),
            Some(ErrorKind::Rejected) | None => drop(lock(&self.denied).remove(action)),
            Some(ErrorKind::Deferred | ErrorKind::Uncertain) => {}
        }
        if let Some(metrics) = &self.metrics {
            let operation = action.rsplit(':').next().unwrap_or(action);
            metrics.called_cloud(operation, took, error.map(|error| error.code.as_str()));
        }
    }
}

/// EC2's answer to a dry run that would have succeeded.
const DRY_RUN_PASSED: &str = "DryRunOperation";

/// `None` for the answer that there is no such thing.
fn unless_missing<T>(reply: Reply<T>) -> Reply<Option<T>> {
    match reply {
        Err(error) if error.is_not_found() => Ok(None),
        reply => reply.map(Some),
    }
}

/// Success also for the error with this code.
fn accepting<T>(code: &str, reply: Reply<T>) -> Reply<()> {
    match reply {
        Err(error) if error.code != code => Err(error),
        _ => Ok(()),
    }
}

fn causes(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

fn filters(filters: &[tenon_ec2::Filter]) -> Option<Vec<Filter>> {
    let filter =
        |(name, values): &tenon_ec2::Filter| Filter::builder().name(name).set_values(Some(values.clone())).build();
    Some(filters.iter().map(filter).collect()).filter(|_| !filters.is_empty())
}

fn filter(name: &str, values: &[&str]) -> tenon_ec2::Filter {
    (name.to_owned(), values.iter().map(|value| (*value).to_owned()).collect())
}

fn to_tags(tags: &Tags) -> Option<Vec<Tag>> {
    Some(tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build()).collect())
}

fn from_tags(tags: &[Tag]) -> Tags {
    tags.iter().map(|tag| (text(tag.key()), text(tag.value()))).collect()
}

fn tagging(resource: ResourceType, tags: &Tags) -> TagSpecification {
    TagSpecification::builder().resource_type(resource).set_tags(to_tags(tags)).build()
}

fn text(value: Option<impl AsRef<str>>) -> String {
    value.map_or_else(String::new, |value| value.as_ref().to_owned())
}

fn time(time: Option<&DateTime>) -> Option<Timestamp> {
    Timestamp::from_second(time?.secs()).ok()
}
