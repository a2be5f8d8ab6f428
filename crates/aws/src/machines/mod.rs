//! Starts, finds and stops instances, so that each claim has one and each instance a claim.

mod fleets;
mod launch;
mod templates;
mod termination;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tenon_control::Outcome;
use tenon_ec2::{CallError, ClusterInfo, Instance, Stock, instance_id, provider_id};
use tenon_live::Events;
use tenon_model::{Claim, Name, Timestamp, Uid};
use tokio::time::Instant;

use crate::batch::{Batcher, Pace};
use crate::{Sdk, lock};

/// A large fleet would fill one subnet of each zone while the others stay empty.
const LARGEST_FLEET: usize = 100;
/// The most values that a filter takes.
const LARGEST_LOOKUP: usize = 200;
/// After this long, an instance that EC2 does not list is not on its way either.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(3600);

/// The cluster's instances by ID.
pub(crate) type Inventory = Arc<BTreeMap<String, Instance>>;

/// The cluster's instances.
pub struct Machines {
    sdk: Arc<Sdk>,
    cluster_info: Arc<ClusterInfo>,
    events: Events,
    pub(crate) templates: templates::Templates,
    /// What EC2 was last seen to have left.
    pub stock: Mutex<Stock>,
    ledger: Mutex<Ledger>,
    /// The last complete listing, and when it began.
    inventory: tokio::sync::Mutex<Option<(Instant, Inventory)>>,
    fleets: Arc<Batcher<launch::Entry, launch::Step>>,
    lookups: Arc<Batcher<String, Result<Option<Instance>, CallError>>>,
    terminations: Arc<Batcher<String, Result<(), CallError>>>,
}

struct Ledger {
    /// An earlier process may have launched for a claim that is older than this.
    began_at: Timestamp,
    /// The launches, by their claim's UID.
    launches: BTreeMap<Uid, launch::Launch>,
    /// Instances that belong to a claim or are being stopped, and since when. No other claim gets one of them.
    taken: BTreeMap<String, Instant>,
}

impl Machines {
    /// The instances of one cluster. Offerings that turn out to be sold out are reported to `events`.
    pub fn new(sdk: Arc<Sdk>, cluster_info: Arc<ClusterInfo>, events: Events) -> Arc<Self> {
        Arc::new(Self {
            templates: templates::Templates::new(sdk.clone()),
            sdk,
            cluster_info,
            events,
            stock: Mutex::default(),
            ledger: Mutex::new(Ledger {
                began_at: Timestamp::now(),
                launches: BTreeMap::new(),
                taken: BTreeMap::new(),
            }),
            inventory: tokio::sync::Mutex::default(),
            fleets: Batcher::new(LARGEST_FLEET, Pace::mutating()),
            lookups: Batcher::new(LARGEST_LOOKUP, Pace::new(100, 20)),
            terminations: Batcher::new(LARGEST_LOOKUP, Pace::mutating()),
        })
    }

    /// From now on, this process alone launches.
    pub fn take_over(&self) {
        lock(&self.ledger).began_at = Timestamp::now();
    }

    /// Takes note of a claim's instance.
    pub fn observe(&self, claim: &Claim) {
        if let Some(id) = claim.provider_id.as_deref().and_then(instance_id) {
            lock(&self.ledger).take(id);
        }
    }

    /// The claim with this UID is gone.
    pub fn forget(&self, uid: &str) {
        lock(&self.ledger).launches.remove(uid);
    }

    /// Answers `Action::ListInstances`.
    pub async fn list(&self) -> Outcome<Vec<(Name, Timestamp)>> {
        match self.inventory(Instant::now()).await {
            Ok(all) => Outcome::Done(all.values().map(|it| (provider_id(&it.zone, &it.id), it.launched_at)).collect()),
            Err(error) => Outcome::Failed(error.to_string()),
        }
    }

    /// A listing that began no earlier than `since`. Those who ask at the same time share one.
    pub(crate) async fn inventory(&self, since: Instant) -> Result<Inventory, CallError> {
        let mut last = self.inventory.lock().await;
        if let Some((_, inventory)) = last.as_ref().filter(|(began, _)| *began >= since) {
            return Ok(inventory.clone());
        }
        let began = Instant::now();
        let instances = self.sdk.own_instances(&self.cluster_info).await?;
        let inventory: Inventory = Arc::new(instances.into_iter().map(|it| (it.id.clone(), it)).collect());
        lock(&self.ledger).taken.retain(|id, since| inventory.contains_key(id) || since.elapsed() < FORGOTTEN_AFTER);
        *last = Some((began, inventory.clone()));
        Ok(inventory)
    }

    /// The instance with this ID, if EC2 shows it. A new one may not show yet.
    pub(crate) async fn find(&self, id: &str) -> Result<Option<Instance>, CallError> {
        let sdk = self.sdk.clone();
        let look_up = move |ids: Vec<String>| {
            let sdk = sdk.clone();
            async move {
                let found = sdk.instances(ids.clone()).await;
                let answer =
                    |id: &String| Ok(found.as_ref().map_err(Clone::clone)?.iter().find(|it| it.id == *id).cloned());
                ids.iter().map(answer).collect()
            }
        };
        self.lookups.join(0, id.to_owned(), look_up).await
    }

    /// Whether the instance has been started for a claim, which may not say so yet.
    pub(crate) fn has_started(&self, id: &str) -> bool {
        lock(&self.ledger).launches.values().any(|launch| launch.instance_id() == Some(id))
    }
}

impl Ledger {
    /// Returns whether the instance was free.
    fn take(&mut self, id: &str) -> bool {
        self.taken.insert(id.to_owned(), Instant::now()).is_none()
    }
}
