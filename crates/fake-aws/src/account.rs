//! What the account holds, and what is to go wrong.

#![expect(missing_docs, reason = "the fields of a resource are those of EC2 and IAM")]

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Instant;

use jiff::Timestamp;
use serde_json::Value;

use crate::{CLUSTER, Call};

pub type Tags = BTreeMap<String, String>;

pub fn tags(pairs: &[(&str, &str)]) -> Tags {
    pairs.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The call succeeds. It holds a place before a later fault.
    None,
    /// The call takes effect, and the connection breaks.
    LoseReply,
    /// The call has no effect, and gets this status and code.
    Refuse(u16, &'static str),
}

#[derive(Clone, Debug)]
pub struct InstanceType {
    pub name: &'static str,
    pub architecture: &'static str,
    pub vcpus: u32,
    pub memory_mib: u32,
    pub interfaces: u32,
    pub addresses: u32,
    /// On demand. Spot costs 30% of it in the first zone, and 35% in the second.
    pub price: f64,
}

#[derive(Clone, Debug)]
pub struct Subnet {
    pub id: String,
    pub zone: String,
    pub free: i64,
    pub tags: Tags,
}

#[derive(Clone, Debug)]
pub struct Image {
    pub id: String,
    pub architecture: &'static str,
}

#[derive(Clone, Debug)]
pub struct Reservation {
    pub id: String,
    pub instance_type: String,
    pub zone: String,
    pub free: i64,
}

#[derive(Clone, Debug, Default)]
pub struct Instance {
    pub id: String,
    /// One that is `shutting-down` is `terminated` once that has been shown.
    pub state: &'static str,
    pub instance_type: String,
    pub zone: String,
    pub subnet: String,
    pub image: String,
    pub groups: Vec<String>,
    pub profile: String,
    pub user_data: String,
    pub is_spot: bool,
    pub reservation: Option<String>,
    pub tags: Tags,
    pub launched_at: Timestamp,
    /// Whether EC2 does not show it yet.
    pub is_hidden: bool,
    pub is_protected: bool,
    pub impaired_since: Option<Timestamp>,
}

#[derive(Clone, Debug, Default)]
pub struct Template {
    pub tags: Tags,
    /// The parameters under `LaunchTemplateData`.
    pub data: Call,
}

#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub path: String,
    pub role: Option<String>,
    pub tags: Tags,
}

#[derive(Debug)]
pub struct Account {
    pub types: Vec<InstanceType>,
    pub subnets: Vec<Subnet>,
    /// The tags of each security group.
    pub groups: BTreeMap<String, Tags>,
    pub images: Vec<Image>,
    pub parameters: BTreeMap<String, String>,
    pub reservations: Vec<Reservation>,
    pub instances: Vec<Instance>,
    pub templates: BTreeMap<String, Template>,
    pub profiles: BTreeMap<String, Profile>,
    /// The messages that have not been received, and by receipt those that have not been deleted.
    pub queue: VecDeque<String>,
    pub received: BTreeMap<String, String>,

    /// As `type zone capacity-type`.
    pub sold_out: BTreeSet<String>,
    /// By action, what happens to its next calls.
    pub faults: BTreeMap<String, VecDeque<Fault>>,
    /// Actions that the role lacks, though the stock policy has them.
    pub denied: BTreeSet<String>,
    /// Texts for which any call is denied that has one in a parameter, as by a condition or a narrowed grant.
    pub forbidden: BTreeSet<String>,
    /// As `type zone`, the spot offerings that have no quote.
    pub unquoted: BTreeSet<String>,
    /// The ID of a zone that the cluster is shifted away from.
    pub shifted: Option<&'static str>,
    /// Whether new instances are hidden.
    pub hides_new_instances: bool,
    pub page_size: usize,
    /// Whether EC2's documented request rates apply.
    pub throttles: bool,

    pub calls: Vec<Call>,
    pub throttled: usize,
    pub violations: Vec<String>,
    pub(crate) fleets: BTreeMap<String, (Call, Value)>,
    buckets: BTreeMap<String, (f64, Instant)>,
}

impl Default for Account {
    /// Two zones with a subnet each, a security group, and AL2023 for Kubernetes 1.34.
    fn default() -> Self {
        let found = tags(&[("karpenter.sh/discovery", CLUSTER)]);
        let types = [
            ("m5.large", "x86_64", 2, 8192, 3, 10, 0.1),
            ("m5.xlarge", "x86_64", 4, 16384, 4, 15, 0.2),
            ("m5.2xlarge", "x86_64", 8, 32768, 4, 15, 0.4),
            ("c5.large", "x86_64", 2, 4096, 3, 10, 0.09),
            ("m6g.large", "arm64", 2, 8192, 3, 10, 0.08),
        ];
        let types = types.map(|(name, architecture, vcpus, memory_mib, interfaces, addresses, price)| InstanceType {
            name,
            architecture,
            vcpus,
            memory_mib,
            interfaces,
            addresses,
            price,
        });
        let subnet = |zone| Subnet {
            id: format!("subnet-{zone}"),
            zone: format!("us-east-1{zone}"),
            free: 60_000,
            tags: found.clone(),
        };
        let mut account = Self {
            types: types.into(),
            subnets: ["a", "b"].map(subnet).into(),
            groups: [("sg-1".into(), found), ("sg-2".into(), Tags::new())].into(),
            images: vec![],
            parameters: BTreeMap::new(),
            reservations: vec![],
            instances: vec![],
            templates: BTreeMap::new(),
            profiles: BTreeMap::new(),
            queue: VecDeque::new(),
            received: BTreeMap::new(),
            sold_out: BTreeSet::new(),
            faults: BTreeMap::new(),
            denied: BTreeSet::new(),
            forbidden: BTreeSet::new(),
            unquoted: BTreeSet::new(),
            shifted: None,
            hides_new_instances: false,
            page_size: 1000,
            throttles: false,
            calls: vec![],
            throttled: 0,
            violations: vec![],
            fleets: BTreeMap::new(),
            buckets: BTreeMap::new(),
        };
        account.release("x86_64", "ami-1");
        account.release("arm64", "ami-2");
        account
    }
}

impl Account {
    /// Publishes an image as the latest AL2023.
    pub fn release(&mut self, architecture: &'static str, id: &str) {
        let name = format!(
            "/aws/service/eks/optimized-ami/1.34/amazon-linux-2023/{architecture}/standard/recommended/image_id"
        );
        self.parameters.insert(name, id.into());
        self.images.push(Image { id: id.into(), architecture });
    }

    pub fn fail(&mut self, action: &str, faults: impl IntoIterator<Item = Fault>) {
        self.faults.entry(action.into()).or_default().extend(faults);
    }

    /// Its calls, other than dry runs.
    pub fn calls_of(&self, action: &str) -> Vec<Call> {
        self.calls.iter().filter(|call| call.action == action && call.get("DryRun") != "true").cloned().collect()
    }

    pub fn running(&self) -> Vec<Instance> {
        self.instances.iter().filter(|instance| instance.state == "running").cloned().collect()
    }

    /// EC2 keeps a bucket for each action: 100 tokens and 20 a second to describe, 50 and 5 to change.
    pub(crate) fn take_token(&mut self, action: &str) -> bool {
        let (size, refill) = match action {
            _ if !self.throttles || !action.starts_with("ec2:") => return true,
            "ec2:CreateTags" => (100.0, 10.0),
            _ if action.starts_with("ec2:Describe") => (100.0, 20.0),
            _ => (50.0, 5.0),
        };
        let (tokens, at) = self.buckets.entry(action.into()).or_insert((size, Instant::now()));
        *tokens = (*tokens + std::mem::replace(at, Instant::now()).elapsed().as_secs_f64() * refill).min(size);
        let is_allowed = *tokens >= 1.0;
        *tokens -= f64::from(u8::from(is_allowed));
        is_allowed
    }
}
