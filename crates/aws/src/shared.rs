//! What the provider and its tasks have in common.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::Value;
use tenon_control::{Event, Urgency, Warning};
use tenon_ec2::{Class, ClusterInfo, Measurements, Notice, Resolved, instance_id, keys};
use tenon_live::{ApiError, Context, Patch, paths, unless_absent};
use tenon_model::{Catalog, Claim, Key, Kind, Name, Node, NodePool};

use crate::listing::Quotes;
use crate::{Machines, Options, Sdk, lock};

pub(crate) const CLASSES: &str = "/apis/karpenter.k8s.aws/v1/ec2nodeclasses";
pub(crate) const CLASS_KIND: (&str, &str) = ("karpenter.k8s.aws", "EC2NodeClass");

pub(crate) struct Shared {
    pub options: Options,
    pub context: Context,
    pub sdk: Arc<Sdk>,
    pub machines: Arc<Machines>,
    pub view: Mutex<View>,
}

/// The provider's picture of the cluster and the account.
#[derive(Default)]
pub(crate) struct View {
    pub cluster_info: Arc<ClusterInfo>,
    /// The classes as the API server has them.
    pub stored: BTreeMap<Name, Arc<Class>>,
    /// The classes as they were last checked.
    pub resolved: BTreeMap<Name, Arc<Resolved>>,
    /// The claims of EC2NodeClasses.
    pub claims: BTreeMap<Name, Arc<Claim>>,
    pub nodes: BTreeMap<Name, Arc<Node>>,
    /// The pools, as of the last change to what they may launch.
    pub pools: BTreeMap<Name, Arc<NodePool>>,
    /// The IDs of the zones that traffic is shifted away from.
    pub shifted: BTreeSet<Name>,
    pub quotes: Arc<Quotes>,
    pub measurements: Measurements,
    /// By reservation: its free instances and the cluster's own in it.
    pub reservations: BTreeMap<Name, i64>,
    pub catalog: Arc<Catalog>,
    /// Whether EC2 itself has listed the types of that catalog.
    pub is_catalog_listed: bool,
    /// Whether something has changed that the catalog is made of.
    pub is_catalog_stale: bool,
    /// Claims to compare with their class.
    pub unchecked: BTreeSet<Name>,
    /// Whether all claims are known, and this process leads or runs dry.
    pub is_resumed: bool,
    /// Whether every class has been checked since then.
    pub is_current: bool,
}

impl View {
    pub fn claims_of<'a>(&'a self, class: &'a str) -> impl Iterator<Item = &'a Arc<Claim>> {
        self.claims.values().filter(move |claim| *claim.node_class.name == *class)
    }

    pub fn claim_on(&self, instance: &str) -> Option<&Arc<Claim>> {
        self.claims.values().find(|claim| claim.provider_id.as_deref().and_then(instance_id) == Some(instance))
    }

    pub fn check_all_claims(&mut self) {
        self.unchecked = self.claims.keys().cloned().collect();
    }
}

impl Shared {
    pub fn view(&self) -> MutexGuard<'_, View> {
        lock(&self.view)
    }

    pub fn cluster_info(&self) -> Arc<ClusterInfo> {
        self.view().cluster_info.clone()
    }

    pub fn leads(&self) -> bool {
        self.context.leadership.is_held()
    }

    /// Tells the loop of a notice about a claim's instance. Returns whether that has the claim deleted.
    pub fn report(&self, claim: &Claim, notice: Notice) -> bool {
        let Some(provider_id) = claim.provider_id.clone() else { return false };
        let urgency = match notice {
            Notice::Rebalance if self.options.replaces_on_rebalance => Urgency::Replace,
            Notice::Rebalance => Urgency::Note,
            Notice::InstanceImpaired | Notice::SystemImpaired => Urgency::DeleteNow,
            _ => Urgency::Delete,
        };
        if let Some(id) = claim.labels.get(keys::RESERVATION_ID).filter(|_| notice == Notice::ReservationInterrupted) {
            lock(&self.machines.stock).reservations.insert(id.to_string(), 0);
        }
        let (kind, reason) = notice.words();
        self.context.events.send(match notice {
            Notice::SpotInterrupted => Event::Interrupted(provider_id),
            _ => Event::Warned(Warning { provider_id, kind, reason, urgency }),
        });
        notice != Notice::Rebalance
    }

    /// Patches a class or, with `/status`, its status, and takes in the result ahead of the watch.
    pub async fn patch_class(&self, class: &Class, part: &str, mut patch: Value) -> Result<(), ApiError> {
        patch["metadata"]["uid"] = class.uid.as_str().into();
        let reply = self.context.client.patch(&format!("{CLASSES}/{}{part}", class.name), Patch::Merge, &patch).await;
        let Some(json) = unless_absent(reply)? else { return Ok(()) };
        let written = Class::read(&serde_json::from_str(&json)?);
        let mut view = self.view();
        if let Some(stored) = view.stored.get_mut(&class.name).filter(|stored| stored.version == class.version) {
            *stored = Arc::new(written);
        }
        Ok(())
    }

    /// Patches a claim or node, which may be gone.
    pub async fn patch(&self, kind: Kind, name: &Name, patch: &Value) -> Result<(), ApiError> {
        let path = paths::object(kind, &Key::new("", name.clone()));
        unless_absent(self.context.client.patch(&path, Patch::Merge, patch).await).map(drop)
    }
}
