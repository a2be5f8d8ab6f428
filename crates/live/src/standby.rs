//! The one thing that a replica does without leading: it lifts the gates of a leader that has died.

use std::collections::BTreeMap;
use std::time::Duration;

use tenon_control::{Event, Outcome, Target};
use tenon_model::{Key, Kind, Object, keys};
use tokio::time::Instant;

use crate::actions::{delete_gated_pod, lift_gate};
use crate::client::{ApiError, Client};

const LONGEST_GATE: Duration = Duration::from_secs(5);

pub(crate) struct GateKeeper {
    client: Client,
    /// Each gated pod, and when to lift its gate.
    gated: BTreeMap<Key, (Target, Instant)>,
}

impl GateKeeper {
    pub(crate) fn new(client: Client) -> Self {
        Self { client, gated: BTreeMap::new() }
    }

    pub(crate) fn notice(&mut self, event: &Event) {
        match event {
            Event::Applied(Object::Pod(pod)) if pod.gates.iter().any(|gate| **gate == *keys::STEERING_GATE) => {
                let lift_at = self.gated.get(&pod.key).map_or_else(|| Instant::now() + LONGEST_GATE, |(_, at)| *at);
                self.gated.insert(pod.key.clone(), (Target { key: pod.key.clone(), uid: pod.uid.clone() }, lift_at));
            }
            Event::Applied(Object::Pod(pod)) => drop(self.gated.remove(&pod.key)),
            Event::Removed(Kind::Pod, key) => drop(self.gated.remove(key)),
            _ => {}
        }
    }

    /// Lifts the gates that are due, and says when the next is.
    pub(crate) fn tend(&mut self) -> Option<Instant> {
        let now = Instant::now();
        for (pod, lift_at) in self.gated.values_mut().filter(|(_, lift_at)| *lift_at <= now) {
            *lift_at = now + LONGEST_GATE;
            let (client, pod) = (self.client.clone(), pod.clone());
            tokio::spawn(async move {
                match ungate(&client, &pod).await {
                    Ok(Ungated::Lifted) => tracing::info!(object = %pod.key, "lifted a gate that the leader left"),
                    Ok(Ungated::Deleted) => {
                        tracing::warn!(object = %pod.key, "deleted a pod whose gate may not be lifted")
                    }
                    Err(error) => tracing::warn!(object = %pod.key, %error, "cannot lift a gate that the leader left"),
                }
            });
        }
        self.gated.values().map(|(_, lift_at)| *lift_at).min()
    }
}

/// How a pod was rid of Tenon's gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ungated {
    /// The gate is gone.
    Lifted,
    /// The pod is gone. It had never run, and its controller makes another.
    Deleted,
}

/// Lifts Tenon's gate or, where that is refused for good, deletes the pod if something would make it again.
pub async fn ungate(client: &Client, pod: &Target) -> Result<Ungated, ApiError> {
    let refusal = match lift_gate(client, pod).await {
        Err(error) if error.is_final() => error,
        lifted => return lifted.map(|_| Ungated::Lifted),
    };
    match delete_gated_pod(client, pod).await? {
        Outcome::Done(()) => Ok(Ungated::Deleted),
        Outcome::Gone => Ok(Ungated::Lifted),
        _ => Err(refusal),
    }
}
