//! From a claim to the offerings that a fleet may choose among.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_model::keys::{CAPACITY_TYPE, INSTANCE_TYPE, NODE_POOL, UNREGISTERED, ZONE};
use tenon_model::{
    Claim, Effect, InstanceType, Labels, Name, NodePool, NodeTemplate, Offering, OfferingId, Operator, RESERVED, SPOT,
    SignedDuration, Taint, Timestamp, Types,
};

use crate::spec::Family;
use crate::{ClusterInfo, Instance, Resolved, State, Stock, Tags, digest, keys};

const MOST_TYPES: usize = 60;
/// EC2's limit for one fleet.
const MOST_TEMPLATES: usize = 50;
/// How far EC2's clock may be behind the API server's.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(30);
pub(crate) const EFA: &str = "vpc.amazonaws.com/efa";
const ENCLAVE: &str = "eks.amazonaws.com/nitro-sandbox";

/// How a fleet is paid for. One fleet has one market, and they are tried in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Market {
    /// An ordinary capacity reservation.
    Reserved,
    /// A capacity block.
    Block,
    /// A reservation that its owner may take back.
    Interruptible,
    /// Spot.
    Spot,
    /// On demand.
    OnDemand,
}

/// An offering that would satisfy a claim.
#[derive(Clone, Debug)]
pub struct Choice {
    /// The type.
    pub kind: Arc<InstanceType>,
    /// Where and how it is sold.
    pub offering: Offering,
    /// The class that it is launched from.
    pub class: Name,
}

/// What a claim asks for, as of one version of its class.
#[derive(Clone, Debug)]
pub struct LaunchSpec {
    /// The claim.
    pub claim: Arc<Claim>,
    /// Its class.
    pub resolved: Arc<Resolved>,
    /// The cluster.
    pub cluster_info: Arc<ClusterInfo>,
    /// Every offering that would do, the preferred first, whether or not it can be had.
    pub choices: Vec<Choice>,
    /// The claim's labels, and those that its requirements leave one value for.
    pub(crate) labels: Labels,
    /// Equal for claims whose instances are set up alike.
    setup: String,
}

/// One request for a fleet.
#[derive(Clone, Debug)]
pub struct Order {
    /// Equal for orders that one fleet can fill together.
    pub key: u64,
    /// How it is paid for.
    pub market: Market,
    /// What EC2 may pick from, the preferred first.
    pub choices: Vec<Choice>,
}

impl Choice {
    /// The reservation that it draws on.
    pub fn reservation(&self) -> Option<&str> {
        self.offering.labels.get(keys::RESERVATION_ID).map(|id| &**id)
    }

    /// The partition of the placement group that it is in.
    pub fn partition(&self) -> Option<i32> {
        self.offering.labels.get(keys::PARTITION)?.parse().ok()
    }

    /// What the control loop calls it.
    pub fn id(&self) -> OfferingId {
        OfferingId::new(&self.kind, &self.offering)
    }

    /// Its placement group and tenancy, if either gives it capacity of its own.
    pub(crate) fn seclusion(&self) -> Option<String> {
        let (group, is_dedicated) =
            (self.kind.labels.get(keys::PLACEMENT_GROUP), self.kind.labels.has(keys::TENANCY, "dedicated"));
        (group.is_some() || is_dedicated).then(|| format!("{group:?} {is_dedicated}"))
    }

    fn market(&self) -> Market {
        match &*self.offering.capacity_type {
            SPOT => Market::Spot,
            RESERVED if self.offering.labels.has(keys::RESERVATION_TYPE, "capacity-block") => Market::Block,
            RESERVED if self.offering.labels.has(keys::RESERVATION_INTERRUPTIBLE, "true") => Market::Interruptible,
            RESERVED => Market::Reserved,
            _ => Market::OnDemand,
        }
    }

    fn is_exotic(&self) -> bool {
        self.kind.name.contains(".metal")
            || [keys::GPU_COUNT, keys::ACCELERATOR_COUNT].iter().any(|key| self.kind.labels.get(key).is_some())
    }
}

impl LaunchSpec {
    /// Finds what would satisfy the claim among the types of its class.
    pub fn new(claim: Arc<Claim>, resolved: Arc<Resolved>, cluster_info: Arc<ClusterInfo>, types: &Types) -> Self {
        let wanted = || claim.requirements.iter().map(|it| &it.requirement).filter(|it| it.operator == Operator::In);
        // What the cloud labels is left to the offering, so that it does not tell equal instances apart.
        let is_own = |key: &str| !key.contains("kubernetes.io/") && !key.contains("k8s.aws/") && key != CAPACITY_TYPE;
        let implied = wanted().filter(|it| it.values.len() == 1 && is_own(&it.key));
        let mut labels: Labels = implied.map(|it| (it.key.clone(), it.values[0].clone())).collect();
        labels.merge(&claim.labels);

        let pool = NodePool {
            name: labels.get(NODE_POOL).cloned().unwrap_or_default(),
            labels: labels.clone(),
            node_class: claim.node_class.clone(),
            requirements: claim.requirements.clone(),
            ..NodePool::default()
        };
        let kinds: Vec<&Arc<InstanceType>> = match wanted().find(|it| &*it.key == INSTANCE_TYPE) {
            Some(listed) => listed.values.iter().filter_map(|name| types.get(name)).collect(),
            None => types.values().collect(),
        };
        let roomy = kinds.into_iter().filter(|kind| claim.requests.fits(&kind.allocatable));
        let offered = roomy.flat_map(|kind| kind.offerings.iter().map(move |offering| (kind, offering)));
        let allowed = offered.filter(|(kind, it)| NodeTemplate::new(&pool, kind, it, &Labels::default()).is_some());
        let mut choices: Vec<Choice> = allowed
            .map(|(kind, offering)| Choice {
                kind: kind.clone(),
                offering: offering.clone(),
                class: resolved.class.name.clone(),
            })
            .collect();
        let first = claim.annotations.get(keys::FIRST_CHOICE);
        // Claims that leave the partition open are scattered over them.
        let turn = |it: &Choice| it.partition().map(|partition| digest([&*claim.uid, &partition.to_string()]));
        choices.sort_by_cached_key(|it| (Some(&it.kind.name) != first, it.offering.price.hourly, it.id(), turn(it)));

        let mut launch_spec = Self { claim, resolved, cluster_info, choices, labels, setup: String::new() };
        let (stamp, taints) = (launch_spec.resolved.class.stamp(&launch_spec.cluster_info), launch_spec.taints());
        let parts = launch_spec.labels.iter().chain(stamp.iter()).map(|(key, value)| format!("{key}={value}"));
        let devices = format!("{} {}", launch_spec.wants_efa(), launch_spec.wants_enclave());
        launch_spec.setup = digest(parts.chain(taints.iter().map(Taint::to_string)).chain([devices])).to_string();
        launch_spec
    }

    /// The next fleet to ask for, unless nothing that would do can be had.
    pub fn order(&self, stock: &Stock, now: Timestamp) -> Option<Order> {
        let status = &self.resolved.class.status;
        let mut open: Vec<&Choice> =
            self.choices.iter().filter(|it| it.offering.available && stock.has(it, status, now)).collect();
        let market = open.iter().map(|it| it.market()).min()?;
        let is_planned = self.claim.annotations.get(keys::FIRST_CHOICE).is_some();
        let is_narrowed = !is_planned && self.claim.requirements.iter().all(|it| it.min_values.is_none());
        let on_demand = open.iter().filter(|it| it.market() == Market::OnDemand);
        let ceiling = on_demand.map(|it| it.offering.price.hourly).min();
        open.retain(|it| it.market() == market);
        if is_narrowed && market >= Market::Spot {
            prefer(&mut open, |it| !it.is_exotic());
            prefer(&mut open, |it| {
                market != Market::Spot || ceiling.is_none_or(|most| it.offering.price.hourly <= most)
            });
        }
        // A fleet takes each type in each zone once, and one capacity block in all.
        let (mut places, mut kinds) = (BTreeSet::new(), BTreeSet::new());
        open.retain(|it| {
            let has_room = kinds.contains(&it.kind.name) || (kinds.len() < MOST_TYPES && kinds.insert(&it.kind.name));
            has_room && places.insert(it.id())
        });
        let mut templates = BTreeSet::new();
        open.retain(|it| {
            let key = self.template_key(it);
            templates.contains(&key) || (templates.len() < MOST_TEMPLATES && templates.insert(key))
        });
        open.truncate(if market == Market::Block { 1 } else { usize::MAX });

        let places = open.iter().map(|it| format!("{:?}", (it.id(), it.reservation(), it.partition())));
        let key = digest(places.chain([self.setup.clone(), format!("{market:?} {:?}", self.context())]));
        Some(Order { key, market, choices: open.into_iter().cloned().collect() })
    }

    /// The fleet's context. Karpenter gives none to a claim that falls short of its `minValues`.
    pub fn context(&self) -> Option<String> {
        let is_relaxed = self.claim.annotations.has(tenon_model::keys::MIN_VALUES_RELAXED, "true");
        self.resolved.class.spec.context.clone().filter(|_| !is_relaxed)
    }

    /// The tags of its fleet, instance and volumes.
    pub fn tags(&self) -> Tags {
        let mut tags = self.cluster_info.launch_tags(&self.resolved.class, self.pool());
        tags.insert(keys::SETUP_TAG.into(), self.setup.clone());
        tags
    }

    /// The offering of an instance that an unanswered launch may have started for this claim, or for one just like it.
    pub fn adopts(&self, instance: &Instance) -> Option<&Choice> {
        let is_free = instance.state == State::Alive
            && self.cluster_info.owns(&instance.tags)
            && instance.tags.get(keys::SETUP_TAG) == Some(&self.setup)
            && !instance.tags.contains_key(keys::CLAIM_TAG)
            && self.claim.created_at.is_none_or(|at| instance.launched_at.duration_until(at) <= CLOCK_SKEW);
        let reservation = instance.reservation.as_deref().filter(|_| self.cluster_info.targets_reservations);
        self.choices.iter().filter(|_| is_free).find(|it| {
            (&*it.kind.name, &*it.offering.zone) == (&*instance.instance_type, &*instance.zone)
                && (it.market() == Market::Spot, it.reservation()) == (instance.is_spot, reservation)
                && it.partition() == instance.partition
        })
    }

    /// The labels that the claim gets from the offering that was launched.
    pub fn labels_of(&self, choice: &Choice) -> Labels {
        let mut labels = choice.kind.labels.clone();
        labels.merge(&choice.offering.labels);
        labels.insert(ZONE, choice.offering.zone.clone());
        labels.insert(CAPACITY_TYPE, choice.offering.capacity_type.clone());
        labels.merge(&self.labels);
        labels
    }

    /// The annotations that the claim gets with its launch.
    pub fn annotations(&self) -> Labels {
        let class = &self.resolved.class;
        let mut annotations = class.stamp(&self.cluster_info);
        class.status.instance_profile.iter().for_each(|name| annotations.insert(keys::PROFILE, name.as_str()));
        annotations
    }

    pub(crate) fn pool(&self) -> &str {
        self.labels.get(NODE_POOL).map_or("", |pool| pool)
    }

    pub(crate) fn wants_efa(&self) -> bool {
        self.claim.requests.get(EFA) > 0
    }

    pub(crate) fn wants_enclave(&self) -> bool {
        self.claim.requests.get(ENCLAVE) > 0
    }

    /// What the kubelet registers with.
    pub(crate) fn taints(&self) -> Vec<Taint> {
        let own = self.claim.taints.iter().chain(&self.claim.startup_taints).cloned();
        let mut taints: Vec<Taint> = own.chain([Taint::new(UNREGISTERED, Effect::NoExecute)]).collect();
        taints.sort_by_key(|taint| (taint.key.clone(), taint.effect));
        taints.dedup_by(|a, b| a.is_same(b));
        taints
    }

    /// What the kubelet registers with. It may not give itself Kubernetes' own labels, so those follow at registration.
    pub(crate) fn kubelet_labels(&self, choice: &Choice) -> Labels {
        let is_restricted = |key: &str| {
            let domain = format!(".{}", key.split_once('/').map_or("", |(domain, _)| domain));
            domain.ends_with(".kubernetes.io") || domain.ends_with(".k8s.io")
        };
        let allowed = self.labels.iter().filter(|(key, _)| !is_restricted(key));
        let mut labels: Labels = allowed.map(|(key, value)| (key.clone(), value.clone())).collect();
        labels.insert(CAPACITY_TYPE, choice.offering.capacity_type.clone());
        if self.resolved.class.spec.family() != Family::Custom {
            labels.insert(keys::DO_NOT_SYNC_TAINTS, "true");
        }
        labels
    }
}

/// Keeps those that are preferred, if there are any.
fn prefer(choices: &mut Vec<&Choice>, is_preferred: impl Fn(&Choice) -> bool) {
    if choices.iter().any(|it| is_preferred(it)) {
        choices.retain(|it| is_preferred(it));
    }
}
