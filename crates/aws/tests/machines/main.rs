//! Launches and terminations through the real SDK, against an account that fails on request.

mod launching;
mod listing;
mod stopping;

use std::sync::Arc;
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_ec2::config::{Credentials, SharedCredentialsProvider};
use serde_json::json;
use tenon_aws::{Machines, Sdk, fetch_listing};
use tenon_control::{Event, Instance, Outcome};
use tenon_ec2::{Class, ClusterInfo, LaunchSpec, Resolved, catalog, keys};
use tenon_fake_aws::{CLUSTER, FakeAws, REGION};
use tenon_live::{Events, Leadership};
use tenon_model::keys::{CAPACITY_TYPE, INSTANCE_TYPE, NODE_POOL, ZONE};
use tenon_model::{Claim, Labels, Operator, Requirement, Timestamp, Types};
use tokio::sync::mpsc::UnboundedReceiver;

/// How often the SDK sends one request.
const ATTEMPTS: usize = 3;
const FLEET: &str = "ec2:CreateFleet";

/// Static credentials and plain HTTP to the fake: no variable, file or metadata service is asked.
fn sdk(aws: &FakeAws, leadership: Leadership) -> Arc<Sdk> {
    let retries =
        RetryConfig::standard().with_max_attempts(ATTEMPTS as u32).with_initial_backoff(Duration::from_millis(5));
    let config = SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::new(REGION))
        .endpoint_url(&aws.url)
        .credentials_provider(SharedCredentialsProvider::new(Credentials::new("test", "test", None, None, "static")))
        .http_client(aws_smithy_http_client::Builder::new().build_http())
        .retry_config(retries);
    Arc::new(Sdk::new(&config.build(), leadership, None).unwrap())
}

/// An account, a class in it, and one process's machines.
struct World {
    aws: FakeAws,
    machines: Arc<Machines>,
    events: UnboundedReceiver<Event>,
    cluster_info: Arc<ClusterInfo>,
    class: Arc<Resolved>,
    types: Types,
}

impl World {
    async fn new() -> Self {
        let aws = FakeAws::start();
        let (name, region, service_cidr) = (CLUSTER.into(), REGION.into(), Some("10.100.0.0/16".into()));
        let cluster_info =
            Arc::new(ClusterInfo { name, region, service_cidr, targets_reservations: true, ..ClusterInfo::default() });
        let class = Class::read(&json!({
            "metadata": {"name": "default"},
            "spec": {"amiSelectorTerms": [{"alias": "al2023@latest"}], "tags": {"team": "a&b=<c> é"}},
            "status": {
                "amis": [{"id": "ami-1", "requirements": []}], "securityGroups": [{"id": "sg-1"}], "instanceProfile": "nodes",
                "subnets": [{"id": "subnet-a", "zone": "us-east-1a"}, {"id": "subnet-b", "zone": "us-east-1b"}],
            },
        }));
        let (class, sdk) = (Arc::new(Resolved { class, placement: None }), sdk(&aws, Leadership::always()));
        let (listing, _) = fetch_listing(&sdk).await.unwrap();
        let catalog = catalog(
            &listing,
            std::slice::from_ref(&class),
            &[],
            &Default::default(),
            &cluster_info,
            &Default::default(),
        );
        let (sender, events) = Events::channel();
        let machines = Machines::new(sdk, cluster_info.clone(), sender);
        Self { aws, machines, events, cluster_info, class, types: catalog.by_class["default"].clone() }
    }

    /// As if the process had been killed and started again.
    fn restart(&mut self, leadership: Leadership) {
        let (sender, events) = Events::channel();
        (self.machines, self.events) =
            (Machines::new(sdk(&self.aws, leadership), self.cluster_info.clone(), sender), events);
    }

    fn launch_spec(&self, claim: &Arc<Claim>) -> LaunchSpec {
        LaunchSpec::new(claim.clone(), self.class.clone(), self.cluster_info.clone(), &self.types)
    }

    async fn launch(&self, claim: &Arc<Claim>) -> Outcome<Instance> {
        self.machines.clone().launch(self.launch_spec(claim)).await
    }

    async fn launch_all(&self, claims: &[Arc<Claim>]) -> Vec<Outcome<Instance>> {
        futures::future::join_all(claims.iter().map(|claim| self.launch(claim))).await
    }

    /// The claim as it is stored once it has launched.
    async fn launched(&self, claim: Arc<Claim>) -> Arc<Claim> {
        let provider_id = Some(instance(self.launch(&claim).await).provider_id);
        Arc::new(Claim { provider_id, ..Claim::clone(&claim) })
    }

    async fn terminate(&self, claim: &Arc<Claim>) -> Outcome {
        self.machines.clone().terminate(claim.clone(), Some(self.launch_spec(claim))).await
    }

    fn running(&self) -> usize {
        self.aws.account().running().len()
    }
}

/// A claim for `m5.large` or else `m5.xlarge`.
fn claim(number: usize, capacity_types: &[&str]) -> Arc<Claim> {
    let one_of = |key, values: &[&str]| Requirement::new(key, Operator::In, values.iter().copied()).into();
    Arc::new(Claim {
        name: format!("web-{number}").into(),
        uid: format!("uid-{number}").into(),
        labels: Labels::from_iter([(NODE_POOL, "web"), (keys::CLASS, "default")]),
        requirements: vec![one_of(INSTANCE_TYPE, &["m5.large", "m5.xlarge"]), one_of(CAPACITY_TYPE, capacity_types)],
        created_at: Some(Timestamp::now()),
        ..Claim::default()
    })
}

fn spot_claims(count: usize) -> Vec<Arc<Claim>> {
    (0..count).map(|number| claim(number, &["spot"])).collect()
}

#[track_caller]
fn instance(outcome: Outcome<Instance>) -> Instance {
    match outcome {
        Outcome::Done(instance) => instance,
        other => panic!("no launch: {other:?}"),
    }
}

/// What was launched, as in `m5.large us-east-1a spot`.
fn offering(instance: &Instance) -> String {
    [INSTANCE_TYPE, ZONE, CAPACITY_TYPE].map(|key| &**instance.labels.get(key).unwrap()).join(" ")
}

#[track_caller]
fn assert_is(outcome: &Outcome<impl std::fmt::Debug>, kind: &str, words: &str) {
    let text = format!("{outcome:?}");
    assert!(text.starts_with(kind) && text.contains(words), "{text} should be {kind} with {words:?}");
}
