//! The status of NodeOverlays.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tenon_control::Event;
use tenon_model::{Catalog, Cluster, Key, Kind, Name, Object, Overlay, Timestamp, Uid};
use tokio::time::Instant;

use crate::client::{Client, Patch};
use crate::conditions::Verdict;
use crate::paths;

const VALID: &str = "ValidationSucceeded";
const READY: &str = "Ready";
/// A status that was sent, and has not come back by the watch, is sent again after this long.
const RESEND_AFTER: Duration = Duration::from_secs(20);

pub(crate) struct Overlays {
    client: Client,
    /// The overlays with their latest status, which the loop has no need to keep.
    known: BTreeMap<Name, Arc<Overlay>>,
    /// The verdicts on their way, by the overlay's UID and generation.
    sent: BTreeMap<(Uid, i64), (Verdict, Instant)>,
    /// Whether anything has changed since the verdicts were last worked out.
    changed: bool,
}

impl Overlays {
    pub(crate) fn new(client: Client) -> Self {
        Self { client, known: BTreeMap::new(), sent: BTreeMap::new(), changed: false }
    }

    pub(crate) fn notice(&mut self, event: &Event) {
        match event {
            Event::Applied(Object::Overlay(overlay)) => drop(self.known.insert(overlay.name.clone(), overlay.clone())),
            Event::Removed(Kind::Overlay, key) => drop(self.known.remove(&key.name)),
            Event::Applied(Object::Pool(_)) | Event::Removed(Kind::Pool, _) | Event::Catalog(_) => {}
            _ => return,
        }
        self.changed = true;
    }

    /// Writes each status that is not as it should be.
    pub(crate) fn report(&mut self, cluster: &Cluster, catalog: &Catalog, now: Timestamp) {
        let on_their_way = self.sent.len();
        self.sent.retain(|_, (_, since)| since.elapsed() < RESEND_AFTER);
        if !std::mem::take(&mut self.changed) && self.sent.len() == on_their_way {
            return;
        }
        let conflicts = catalog.overlay_conflicts(cluster);
        for overlay in self.known.values() {
            let (verdict, version) =
                (judge(overlay, conflicts.get(&overlay.name)), (overlay.uid.clone(), overlay.generation));
            let Some(conditions) = update(overlay, &verdict, now) else {
                self.sent.remove(&version);
                continue;
            };
            if self.sent.get(&version).is_none_or(|(sent, _)| *sent != verdict) {
                if !verdict.holds {
                    tracing::warn!("NodeOverlay {} has no effect: {}", overlay.name, verdict.message);
                }
                tokio::spawn(write_status(self.client.clone(), overlay.clone(), conditions));
                self.sent.insert(version, (verdict, Instant::now()));
            }
        }
    }
}

fn judge(overlay: &Overlay, rival: Option<&Name>) -> Verdict {
    match (&overlay.defect, rival) {
        (Some(defect), _) => Verdict::no("RuntimeValidation", &**defect),
        (None, Some(rival)) => {
            Verdict::no("Conflict", format!("NodeOverlay {rival} has the same weight and sets the same thing"))
        }
        (None, None) => Verdict::yes(VALID, ""),
    }
}

/// The conditions that say so, unless the overlay has them.
fn update(overlay: &Overlay, verdict: &Verdict, now: Timestamp) -> Option<Value> {
    let ready = Verdict { reason: if verdict.holds { READY } else { "UnhealthyDependents" }, ..verdict.clone() };
    let wanted = [(VALID, verdict), (READY, &ready)];
    let stored = |kind: &str| overlay.conditions.get(kind).filter(|stored| stored.status == Some(verdict.holds));
    let is_stored = wanted.iter().all(|(kind, wanted)| {
        stored(kind).is_some_and(|stored| (&*stored.reason, &*stored.message) == (wanted.reason, &*wanted.message))
    });
    let condition = |(kind, wanted): (&str, &Verdict)| {
        wanted.condition(kind, overlay.generation, stored(kind).and_then(|stored| stored.since).unwrap_or(now))
    };
    (!is_stored || overlay.observed_generation != overlay.generation)
        .then(|| wanted.into_iter().map(condition).collect())
}

async fn write_status(client: Client, overlay: Arc<Overlay>, conditions: Value) {
    let path = format!("{}/status", paths::object(Kind::Overlay, &Key::new("", overlay.name.clone())));
    let operations = json!([
        {"op": "test", "path": "/metadata/uid", "value": *overlay.uid},
        {"op": "test", "path": "/metadata/generation", "value": overlay.generation},
        {"op": "add", "path": "/status", "value": {"conditions": conditions}},
    ]);
    if let Err(error) = client.patch(&path, Patch::Operations, &operations).await {
        tracing::warn!(%error, "cannot write the status of NodeOverlay {}, and will try again", overlay.name);
    }
}
