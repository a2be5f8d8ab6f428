//! Writes the loop's notices as Kubernetes Events, without repeats, and behind every write that matters.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use serde_json::{Value, json};
use tenon_api::Resource;
use tenon_control::Notice;
use tenon_model::{Cluster, Key, Kind, Timestamp};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use crate::actions::WriteLimits;
use crate::client::{ApiError, Client};
use crate::throttle::{Rate, Throttle};
use crate::{encode, paths};

/// An object gets one Event of a reason in this time, as under Karpenter.
const SAME_REASON: Duration = Duration::from_mins(2);
/// A message is repeated only once the API server has dropped the Event that had it.
const SAME_MESSAGE: Duration = Duration::from_hours(1);
const RATE: Rate = Rate { per_second: NonZeroU32::MIN, burst: NonZeroU32::new(50).unwrap() };
/// The size of each queue. What does not fit is only logged.
const QUEUE_SIZE: usize = 256;
/// An Event waits for the loop's writes to pause, but for no more than so many polls.
const POLLS: u32 = 50;
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_MESSAGE: usize = 1024;

pub(crate) struct Recorder {
    /// What notices without a subject are about.
    own_pod: Option<Key>,
    repeats: Repeats,
    /// A big consolidation evicts thousands of pods. Their Events must not crowd out warnings, or those of nodes.
    routine: mpsc::Sender<Value>,
    notable: mpsc::Sender<Value>,
}

impl Recorder {
    pub(crate) fn start(client: Client, write_limits: WriteLimits, own_pod: Option<Key>) -> Self {
        let ((routine, routines), (notable, notables)) = (mpsc::channel(QUEUE_SIZE), mpsc::channel(QUEUE_SIZE));
        tokio::spawn(write(client, write_limits, notables, routines));
        Self { own_pod, repeats: Repeats::default(), routine, notable }
    }

    pub(crate) fn record(&mut self, notice: &Notice, cluster: &Cluster, now: Timestamp) {
        let own_pod = || Some((Kind::Pod, self.own_pod.clone()?));
        let Some((kind, key)) = notice.subject.clone().or_else(own_pod) else { return };
        let queue = if kind == Kind::Pod && !notice.warning { &self.routine } else { &self.notable };
        if let Ok(place) = queue.try_reserve()
            && self.repeats.is_news(kind, &key, notice, Instant::now())
        {
            let Resource { api_version, kind_name, .. } = paths::resource(kind);
            let subject = EventSubject { api_version, kind: kind_name, key: &key, uid: uid_of(kind, &key, cluster) };
            place.send(subject.event(notice, now));
        }
    }
}

/// The last Event of each object and reason: when, and in which words.
#[derive(Default)]
struct Repeats {
    last: BTreeMap<(Kind, Key, &'static str), (Instant, String)>,
    tidy_at: usize,
}

impl Repeats {
    fn is_news(&mut self, kind: Kind, key: &Key, notice: &Notice, now: Instant) -> bool {
        if self.last.len() > self.tidy_at {
            self.last.retain(|_, (at, _)| now - *at < SAME_MESSAGE);
            self.tidy_at = 2 * self.last.len();
        }
        let id = (kind, key.clone(), notice.reason);
        let is_repeat = self.last.get(&id).is_some_and(|(at, message)| {
            now - *at < if *message == notice.message { SAME_MESSAGE } else { SAME_REASON }
        });
        if !is_repeat {
            self.last.insert(id, (now, notice.message.clone()));
        }
        !is_repeat
    }
}

async fn write(
    client: Client,
    write_limits: WriteLimits,
    mut notable: mpsc::Receiver<Value>,
    mut routine: mpsc::Receiver<Value>,
) {
    let (throttle, mut has_failed) = (Throttle::new(RATE), false);
    loop {
        throttle.wait().await;
        let event = tokio::select! {
            biased;
            Some(event) = notable.recv() => event,
            Some(event) = routine.recv() => event,
            else => return,
        };
        for _ in 0..POLLS {
            if write_limits.are_idle() {
                break;
            }
            sleep(POLL_INTERVAL).await;
        }
        let error = post(&client, &event).await.err();
        if let Some(error) = error.as_ref().filter(|_| !has_failed) {
            tracing::warn!(%error, "cannot write an Event");
        }
        has_failed = error.is_some();
    }
}

async fn post(client: &Client, event: &Value) -> Result<(), ApiError> {
    let path = format!("/api/v1/namespaces/{}/events", event["metadata"]["namespace"].as_str().unwrap_or_default());
    client.post(&path, event).await.map(drop)
}

fn uid_of<'a>(kind: Kind, key: &Key, cluster: &'a Cluster) -> Option<&'a str> {
    match kind {
        Kind::Pod => cluster.pod(key).map(|pod| &*pod.uid),
        Kind::Node => cluster.nodes().get(&key.name).map(|node| &*node.uid),
        Kind::Claim => cluster.claims().get(&key.name).map(|claim| &*claim.uid),
        Kind::Pool => cluster.pools.get(&key.name).map(|pool| &*pool.uid),
        _ => None,
    }
}

/// The object that an Event is about.
pub struct EventSubject<'a> {
    /// Its `apiVersion`.
    pub api_version: &'a str,
    /// Its `kind`.
    pub kind: &'a str,
    /// Its name, and its namespace if it has one.
    pub key: &'a Key,
    /// `kubectl describe` finds an object's Events by it.
    pub uid: Option<&'a str>,
}

impl EventSubject<'_> {
    /// Writes an Event at once, for a provider's own kinds. The caller holds back repeats.
    pub async fn tell(&self, client: &Client, reason: &'static str, message: String) -> Result<(), ApiError> {
        post(client, &self.event(&Notice { warning: false, reason, subject: None, message }, Timestamp::now())).await
    }

    fn event(&self, notice: &Notice, now: Timestamp) -> Value {
        let Self { api_version, kind, key, uid } = self;
        json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {
                "generateName": format!("{}-", key.name),
                "namespace": if key.namespace.is_empty() { "default" } else { &key.namespace },
            },
            "involvedObject": {
                "apiVersion": api_version,
                "kind": kind,
                "namespace": key.namespace,
                "name": key.name,
                "uid": uid,
            },
            "type": if notice.warning { "Warning" } else { "Normal" },
            "reason": notice.reason,
            "message": notice.message[..notice.message.floor_char_boundary(LONGEST_MESSAGE)],
            // Alerts and exporters select Karpenter's Events by this.
            "source": {"component": "karpenter"},
            "reportingComponent": "tenon",
            "firstTimestamp": encode::time(now),
            "lastTimestamp": encode::time(now),
            "count": 1,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_repeats_after_two_minutes_and_its_very_words_after_an_hour() {
        let (mut repeats, start) = (Repeats::default(), Instant::now());
        let mut is_news = |minute, node: &str, message: &str| {
            let notice = Notice { warning: false, reason: "Unconsolidatable", subject: None, message: message.into() };
            repeats.is_news(Kind::Node, &Key::new("", node), &notice, start + Duration::from_mins(minute))
        };

        assert!(is_news(0, "a", "full") && is_news(0, "b", "full"));
        assert!(!is_news(1, "a", "pinned") && is_news(2, "a", "pinned"));
        assert!(!is_news(59, "b", "full") && is_news(60, "b", "full"));
    }
}
