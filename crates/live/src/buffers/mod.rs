//! Follows CapacityBuffers: gives the loop each one resolved, and writes their status.

mod source;
mod status;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tenon_control::{Answer, Event, Outcome};
use tenon_model::{Buffer, Key, Kind, Object, Timestamp};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use self::source::{Failure, Resolved};
use self::status::Room;
use crate::client::Patch;
use crate::driver::Message;
use crate::feeds::Feeder;
use crate::leadership::Leadership;
use crate::paths;
use crate::view::Feed;
use crate::watch::{Change, key_of};

pub(crate) const FEED: Feed = Feed::Objects(Kind::Buffer);
/// Templates and workloads are not watched, but read this often.
const REFRESH: Duration = Duration::from_secs(30);

/// The JSON of each buffer, and whether that is current.
type Stored = (BTreeMap<Key, Arc<str>>, bool);

/// Tells the task what plans have found of each buffer's room.
pub(crate) struct Rooms(watch::Sender<BTreeMap<Key, Room>>);

impl Rooms {
    pub(crate) fn new() -> Self {
        Self(watch::Sender::default())
    }

    pub(crate) fn notice(&self, event: &Event) {
        if let Event::Finished(_, Outcome::Done(Answer::Plan(plan))) = event
            && !plan.buffers.is_empty()
        {
            let found = plan.buffers.iter().map(|room| (room.buffer.clone(), Room::of(room))).collect();
            self.0.send_if_modified(|rooms| std::mem::replace(rooms, found) != *rooms);
        }
    }

    /// The task that follows the buffers. Its feed is complete only once each buffer is resolved, lest a buffer's node be taken for empty.
    pub(crate) fn follow(&self, feeder: Feeder, leadership: Leadership) -> impl Future<Output = Infallible> + use<> {
        let (sender, stored) = watch::channel(Stored::default());
        let keeper = Keeper { feeder: feeder.clone(), leadership, rooms: self.0.clone(), known: BTreeMap::new() };
        async move { tokio::join!(mirror(feeder, sender), keeper.run(stored)).0 }
    }
}

async fn mirror(feeder: Feeder, stored: watch::Sender<Stored>) -> Infallible {
    let mut watch = feeder.client.watch(&paths::collection(Kind::Buffer));
    let (mut objects, mut is_listing, mut has_listed) = (BTreeMap::new(), false, false);
    loop {
        let mut is_current = true;
        match watch.next().await {
            Change::Listing => (objects, is_listing) = (BTreeMap::new(), true),
            Change::Applied(json) => drop(objects.insert(key_of(&json), json.into())),
            Change::Removed(key) => drop(objects.remove(&key)),
            Change::Listed => (is_listing, has_listed) = (false, true),
            // The definition may be installed later.
            Change::Broken(error) if is_listing && error.code() == Some(404) => {
                (is_listing, has_listed) = (false, true)
            }
            Change::Broken(error) => {
                if error.code() != Some(410) {
                    tracing::warn!(watch = %FEED, %error, "cannot watch, and will try again");
                }
                is_current = false;
            }
            Change::Resumed => {}
        }
        if !is_listing {
            stored.send_replace((objects.clone(), is_current));
        } else if !is_current && has_listed {
            stored.send_modify(|(_, is_current)| *is_current = false);
        }
    }
}

struct Keeper {
    feeder: Feeder,
    leadership: Leadership,
    rooms: watch::Sender<BTreeMap<Key, Room>>,
    known: BTreeMap<Key, Known>,
}

struct Known {
    /// The buffer as it is stored.
    object: Value,
    resolution: Result<Resolved, Failure>,
    /// What the loop was last given.
    given: Option<Arc<Buffer>>,
    /// The version whose status has been patched, and is about to be replaced.
    patched: Value,
}

impl Keeper {
    async fn run(mut self, mut stored: watch::Receiver<Stored>) -> Infallible {
        let _ = stored.changed().await;
        let (mut next_refresh, mut rooms, mut has_listed) = (Instant::now(), self.rooms.subscribe(), false);
        let mut has_led = false;
        loop {
            let is_due = Instant::now() >= next_refresh;
            if is_due {
                next_refresh = Instant::now() + REFRESH;
            }
            let (objects, is_current) = stored.borrow_and_update().clone();
            self.resolve(&objects, is_due).await;
            // Nothing is removed to save money while a buffer's room is not known.
            let is_unknown =
                |known: &Known| known.given.is_none() && known.resolution.as_ref().is_err_and(Failure::may_pass);
            let is_known = is_current && !self.known.values().any(is_unknown);
            if !std::mem::replace(&mut has_listed, true) {
                self.feeder.inbox.send(Message::ListingEnded(FEED)).await;
            }
            self.feeder.inbox.send(if is_known { Message::Resumed(FEED) } else { Message::Broken(FEED) }).await;
            let found = rooms.borrow_and_update().clone();
            if self.leadership.is_held() {
                self.report(&found).await;
            }
            tokio::select! {
                Ok(()) = stored.changed() => {}
                Ok(()) = rooms.changed() => {}
                () = self.leadership.acquired(), if !has_led => has_led = true,
                () = sleep_until(next_refresh) => {}
            }
        }
    }

    /// Resolves the buffers that have changed, or all, and tells the loop what differs.
    async fn resolve(&mut self, objects: &BTreeMap<Key, Arc<str>>, all: bool) {
        let mut earlier = std::mem::take(&mut self.known);
        for (key, json) in objects {
            let object: Value = serde_json::from_str(json).unwrap_or_default();
            let is_same = |known: &Known| {
                ["uid", "generation"].iter().all(|it| known.object["metadata"][it] == object["metadata"][it])
            };
            let mut known = match earlier.remove(key) {
                Some(known) if !all && is_same(&known) => Known { object, ..known },
                other => {
                    let resolution = source::resolve(&self.feeder, json).await;
                    let before = other.as_ref().and_then(|known| known.resolution.as_ref().err());
                    if let Some(failure) = resolution.as_ref().err().filter(|failure| Some(*failure) != before) {
                        tracing::warn!("CapacityBuffer {key}: {}", failure.verdict().message);
                    }
                    Known { object, resolution, given: other.and_then(|known| known.given), patched: Value::Null }
                }
            };
            let buffer = match &known.resolution {
                Ok(resolved) => Some(resolved.buffer.clone()),
                Err(Failure::Unreachable { .. }) => known.given.clone(),
                Err(_) => None,
            };
            if buffer != known.given {
                self.rooms.send_if_modified(|rooms| rooms.remove(key).is_some());
                let removed = || Event::Removed(Kind::Buffer, key.clone());
                self.tell(buffer.clone().map_or_else(removed, |buffer| Event::Applied(Object::Buffer(buffer)))).await;
                known.given = buffer;
            }
            self.known.insert(key.clone(), known);
        }
        for key in earlier.into_keys() {
            self.tell(Event::Removed(Kind::Buffer, key)).await;
        }
    }

    async fn report(&mut self, rooms: &BTreeMap<Key, Room>) {
        for (key, known) in &mut self.known {
            let version = &known.object["metadata"]["resourceVersion"];
            let status = status::update(&known.object, &known.resolution, rooms.get(key), Timestamp::now());
            let Some(status) = status.filter(|_| *version != known.patched) else { continue };
            let path = format!("{}/status", paths::object(Kind::Buffer, key));
            let patch = json!({"metadata": {"resourceVersion": version}, "status": status});
            known.patched = version.clone();
            match self.feeder.client.patch(&path, Patch::Merge, &patch).await {
                // The watch is about to tell what has become of it.
                Err(error) if !matches!(error.code(), Some(404 | 409)) => {
                    tracing::warn!(%error, "cannot write the status of CapacityBuffer {key}, and will try again");
                }
                _ => {}
            }
        }
    }

    async fn tell(&self, event: Event) {
        self.feeder.inbox.send(Message::Event(event)).await;
    }
}
