//! What follows from NodePoolPolicies outside the loop: their status.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use tenon_api::StoredPolicy;
use tenon_control::Event;
use tenon_model::{Cluster, Key, Kind, Name, Object, Policy, SettingsPatch, Timestamp};
use tokio::time::Instant;

use crate::client::{Client, Patch};
use crate::paths;

/// A status that was sent, and has not come back by the watch, is sent again after this long.
const RESEND_AFTER: Duration = Duration::from_secs(20);

pub(crate) struct Policies {
    client: Client,
    overrides: SettingsPatch,
    known: BTreeMap<Name, StoredPolicy>,
    /// The statuses on their way, by policy.
    sent: BTreeMap<Name, (Value, Instant)>,
    /// Whether a policy or pool has changed since the statuses were last worked out.
    changed: bool,
}

impl Policies {
    pub(crate) fn new(client: Client, overrides: SettingsPatch) -> Self {
        Self { client, overrides, known: BTreeMap::new(), sent: BTreeMap::new(), changed: false }
    }

    /// Takes in a policy's new version, and gives what it has in force.
    pub(crate) fn read(&mut self, json: &str) -> Option<Policy> {
        let name = paths::resource(Kind::Policy).key_of(json)?.name;
        let earlier = self.known.get(&name);
        let policy = StoredPolicy::read(json, earlier).inspect_err(|error| tracing::warn!("{error}")).ok()?;
        if earlier.is_none_or(|earlier| earlier.warnings() != policy.warnings()) {
            policy.warnings().iter().for_each(|warning| tracing::warn!("NodePoolPolicy {name}: {warning}"));
        }
        let in_force = policy.in_force().clone();
        if earlier.is_some_and(|earlier| earlier.uid() != policy.uid()) {
            self.sent.remove(&name);
        }
        self.known.insert(name, policy);
        Some(in_force)
    }

    pub(crate) fn notice(&mut self, event: &Event) {
        if let Event::Removed(Kind::Policy, key) = event {
            self.known.remove(&key.name);
            self.sent.remove(&key.name);
        }
        self.changed |= matches!(
            event,
            Event::Applied(Object::Policy(_) | Object::Pool(_)) | Event::Removed(Kind::Policy | Kind::Pool, _)
        );
    }

    /// Writes each status that is not as it should be.
    pub(crate) fn report(&mut self, cluster: &Cluster, now: Timestamp) {
        let on_their_way = self.sent.len();
        self.sent.retain(|_, (_, since)| since.elapsed() < RESEND_AFTER);
        if !std::mem::take(&mut self.changed) && self.sent.len() == on_their_way {
            return;
        }
        for (name, policy) in &self.known {
            let Some(status) = policy.status_update(cluster, &self.overrides, now) else {
                self.sent.remove(name);
                continue;
            };
            if self.sent.get(name).is_none_or(|(sent, _)| *sent != status) {
                tokio::spawn(write_status(self.client.clone(), name.clone(), policy.uid().into(), status.clone()));
                self.sent.insert(name.clone(), (status, Instant::now()));
            }
        }
    }
}

async fn write_status(client: Client, name: Name, uid: Name, status: Value) {
    let path = format!("{}/status", paths::object(Kind::Policy, &Key::new("", name.clone())));
    let operations = json!([
        {"op": "test", "path": "/metadata/uid", "value": uid},
        {"op": "add", "path": "/status", "value": status},
    ]);
    if let Err(error) = client.patch(&path, Patch::Operations, &operations).await {
        tracing::warn!(%error, "cannot write the status of NodePoolPolicy {name}; is its definition from `tenon crds`?");
    }
}
