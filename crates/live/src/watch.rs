//! Follows one kind of object: lists it, watches it, and lists again when the watch cannot resume.

use std::pin::pin;
use std::time::Duration;

use futures::AsyncBufReadExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use tenon_control::Event;
use tenon_model::{Key, Kind};
use tokio::time::{Instant, sleep, timeout};

use crate::client::{ApiError, Client};
use crate::decode::SharedDecoder;
use crate::driver::{Inbox, Message};
use crate::listing::Pager;
use crate::paths;

/// The server ends a watch after this long, so a longer silence is a dead connection.
const WATCH_SECONDS: u64 = 120;
const LONGEST_SILENCE: Duration = Duration::from_secs(WATCH_SECONDS + 10);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

pub(crate) struct Watch {
    pub(crate) kind: Kind,
    pub(crate) client: Client,
    pub(crate) decoder: SharedDecoder,
    pub(crate) inbox: Inbox,
}

#[derive(Deserialize)]
struct Change<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// The part of an object that identifies it, or the Status that ends a watch.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Head {
    metadata: Metadata,
    code: u16,
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    namespace: String,
    name: String,
    resource_version: String,
}

impl Metadata {
    fn key(&self) -> Key {
        Key::new(&*self.namespace, &*self.name)
    }
}

impl Watch {
    pub(crate) async fn run(self) {
        let mut version = None;
        let mut pause = FIRST_PAUSE;
        loop {
            let started = Instant::now();
            match self.follow(&mut version).await {
                Ok(()) => {}
                // Expired or, after etcd was restored, too new.
                Err(error) if matches!(error.code(), Some(404 | 410 | 504)) && version.is_some() => version = None,
                // The definition is optional, and may be installed later.
                Err(error) if error.code() == Some(404) && self.kind == Kind::Policy => {
                    self.inbox.send(Message::ListingEnded(self.kind)).await;
                }
                Err(error) => tracing::warn!(kind = ?self.kind, %error, "cannot watch, and will try again"),
            }
            if started.elapsed() > LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            } else {
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        }
    }

    /// Watches from `version`, listing first if there is none, and keeps it current until the watch ends.
    async fn follow(&self, version: &mut Option<String>) -> Result<(), ApiError> {
        let path = paths::collection(self.kind);
        let version = match version {
            Some(version) => version,
            None => version.insert(self.list(&path).await?),
        };
        let query = format!("watch=true&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}");
        let mut stream = pin!(self.client.stream(&format!("{path}?{query}&resourceVersion={version}")).await?);
        let mut line = String::new();
        loop {
            line.clear();
            let read = timeout(LONGEST_SILENCE, stream.read_line(&mut line)).await.map_err(ApiError::unanswered)?;
            if read.map_err(ApiError::unanswered)? == 0 {
                return Ok(());
            }
            let change: Change = serde_json::from_str(&line)?;
            let Head { metadata, code, message } = serde_json::from_str(change.object.get())?;
            match change.r#type {
                "ERROR" => return Err(ApiError::Refused { code, message }),
                "BOOKMARK" => {}
                "DELETED" => self.inbox.send(Message::Event(Event::Removed(self.kind, metadata.key()))).await,
                _ => self.inbox.send(self.read(change.object.get())).await,
            }
            *version = metadata.resource_version;
        }
    }

    async fn list(&self, path: &str) -> Result<String, ApiError> {
        self.inbox.send(Message::ListingStarted(self.kind)).await;
        let mut pager = Pager::new(&self.client, path);
        loop {
            let mut page = Vec::new();
            let end = pager.next(|json| page.push(self.read(json))).await?;
            for message in page {
                self.inbox.send(message).await;
            }
            if let Some(version) = end {
                self.inbox.send(Message::ListingEnded(self.kind)).await;
                return Ok(version);
            }
        }
    }

    fn read(&self, json: &str) -> Message {
        let error = match self.decoder.decode(self.kind, json) {
            Ok(object) => return Message::Event(Event::Applied(object)),
            Err(error) => error,
        };
        let key = serde_json::from_str::<Head>(json).unwrap_or_default().metadata.key();
        if self.kind == Kind::Pool {
            // Its last readable version might allow what it now forbids. Nodes without a pool are left running.
            tracing::warn!(%error, "leaving a NodePool and its nodes alone until it can be read");
            return Message::Event(Event::Removed(self.kind, key));
        }
        tracing::warn!(%error, "keeping the last readable version of an object");
        Message::Unreadable(self.kind, key)
    }
}
