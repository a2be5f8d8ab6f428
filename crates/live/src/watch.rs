//! Follows a collection: lists it, watches it, and lists again when the watch cannot resume.
//!
//! `kube::runtime::watcher` does not serve here. The loop stops voluntary disruption while a watch is broken, and that
//! watcher does not say when one has resumed, so a quiet kind would stay broken for good. It also parses every object,
//! which the decoder would then parse again.

use std::collections::VecDeque;
use std::pin::Pin;
use std::time::Duration;

use anyhow::anyhow;
use futures::{AsyncBufRead, AsyncBufReadExt};
use serde::Deserialize;
use serde_json::value::RawValue;
use tenon_model::Key;
use tokio::time::{Instant, sleep, timeout};

use crate::client::{ApiError, Client, with_query};
use crate::listing::Pager;

/// The server ends a watch after this long, so a longer silence is a dead connection.
const WATCH_SECONDS: u64 = 120;
const LONGEST_SILENCE: Duration = Duration::from_secs(WATCH_SECONDS + 10);
/// A server that cannot resume a watch says so at once, but only inside an answer that looks like success.
const PROBATION: Duration = Duration::from_secs(4);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// News of a collection.
#[derive(Debug)]
pub enum Change {
    /// A listing begins. An object that is known now, and is not applied before its end, is gone.
    Listing,
    /// The listing has ended, and the picture is current.
    Listed,
    /// An object was listed, added or changed. This is its JSON.
    Applied(String),
    /// An object is gone.
    Removed(Key),
    /// Changes are being missed, until `Resumed` or `Listed`. The watch tries again by itself.
    Broken(ApiError),
    /// The watch goes on from where it broke.
    Resumed,
}

/// An endless series of [`Change`]s.
pub struct Watch {
    client: Client,
    path: String,
    stage: Stage,
    /// What to watch from, or nothing if a listing is due.
    version: Option<String>,
    /// The last line taken in. Reading each object's version would be a further pass over it, and only this one counts.
    latest: String,
    page: VecDeque<Change>,
    is_broken: bool,
    opened: Instant,
    pause: Duration,
}

enum Stage {
    Pausing,
    Opening,
    Listing(Pager),
    Streaming(Pin<Box<dyn AsyncBufRead + Send>>),
}

#[derive(Deserialize)]
struct Line<'a> {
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

impl Line<'_> {
    fn head(&self) -> serde_json::Result<Head> {
        serde_json::from_str(self.object.get())
    }
}

impl Client {
    /// Follows the collection at `path`. Nothing is sent until the first change is asked for.
    pub fn watch(&self, path: &str) -> Watch {
        Watch {
            client: self.clone(),
            path: path.to_owned(),
            stage: Stage::Opening,
            version: None,
            latest: String::new(),
            page: VecDeque::new(),
            is_broken: false,
            opened: Instant::now(),
            pause: FIRST_PAUSE,
        }
    }
}

impl Watch {
    /// The next change. Dropping the future may lose one.
    pub async fn next(&mut self) -> Change {
        loop {
            if let Some(change) = self.page.pop_front() {
                return change;
            }
            match self.step().await {
                Ok(Some(change)) => return change,
                Ok(None) => {}
                Err(error) => {
                    self.note_version();
                    // Expired or, after etcd was restored, too new.
                    if matches!(error.code(), Some(404 | 410 | 504)) {
                        self.version = None;
                    }
                    (self.stage, self.is_broken) = (Stage::Pausing, true);
                    return Change::Broken(error);
                }
            }
        }
    }

    async fn step(&mut self) -> Result<Option<Change>, ApiError> {
        match &mut self.stage {
            Stage::Pausing if self.opened.elapsed() > LONGEST_PAUSE => {
                (self.stage, self.pause) = (Stage::Opening, FIRST_PAUSE);
            }
            Stage::Pausing => {
                sleep(self.pause).await;
                (self.stage, self.pause) = (Stage::Opening, LONGEST_PAUSE.min(self.pause * 2));
            }
            Stage::Opening => return self.open().await,
            Stage::Listing(pager) => {
                if let Some(version) = pager.next(|json| self.page.push_back(Change::Applied(json.into()))).await? {
                    (self.stage, self.version, self.is_broken) = (Stage::Opening, Some(version), false);
                    self.page.push_back(Change::Listed);
                }
            }
            Stage::Streaming(stream) => {
                if self.is_broken && timeout(PROBATION, stream.fill_buf()).await.is_err() {
                    self.is_broken = false;
                    return Ok(Some(Change::Resumed));
                }
                let mut line = String::new();
                let read = timeout(LONGEST_SILENCE, stream.read_line(&mut line)).await.map_err(ApiError::unanswered)?;
                read.map_err(ApiError::unanswered)?;
                return self.take_in(line);
            }
        }
        Ok(None)
    }

    async fn open(&mut self) -> Result<Option<Change>, ApiError> {
        self.opened = Instant::now();
        let Some(version) = &self.version else {
            self.stage = Stage::Listing(Pager::new(&self.client, &self.path));
            return Ok(Some(Change::Listing));
        };
        let query = "watch=true&allowWatchBookmarks=true";
        let url = with_query(&self.path, &format!("{query}&timeoutSeconds={WATCH_SECONDS}&resourceVersion={version}"));
        self.stage = Stage::Streaming(Box::pin(self.client.stream(&url).await?));
        Ok(None)
    }

    fn take_in(&mut self, text: String) -> Result<Option<Change>, ApiError> {
        if text.is_empty() {
            if self.opened.elapsed() < LONGEST_PAUSE {
                return Err(ApiError::Unanswered(anyhow!("the watch was closed early")));
            }
            self.note_version();
            (self.stage, self.pause) = (Stage::Opening, FIRST_PAUSE);
            return Ok(None);
        }
        let line: Line = serde_json::from_str(&text)?;
        let change = match line.r#type {
            "ERROR" => {
                let Head { code, message, .. } = line.head()?;
                return Err(ApiError::Refused { code, message });
            }
            "BOOKMARK" => None,
            "DELETED" => Some(Change::Removed(key(&line.head()?))),
            _ => Some(Change::Applied(line.object.get().into())),
        };
        self.latest = text;
        if std::mem::take(&mut self.is_broken) {
            self.page.push_back(Change::Resumed);
        }
        Ok(change)
    }

    fn note_version(&mut self) {
        let latest = std::mem::take(&mut self.latest);
        if let Ok(head) = serde_json::from_str::<Line>(&latest).and_then(|line| line.head()) {
            self.version = Some(head.metadata.resource_version);
        }
    }
}

/// The key of an object, whatever else is wrong with it.
pub(crate) fn key_of(json: &str) -> Key {
    key(&serde_json::from_str(json).unwrap_or_default())
}

fn key(Head { metadata, .. }: &Head) -> Key {
    Key::new(&*metadata.namespace, &*metadata.name)
}
