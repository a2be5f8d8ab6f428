//! How complete and how current the loop's picture of the cluster is.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use tenon_model::{Key, Kind};

use crate::paths;

/// A source of the picture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Feed {
    Objects(Kind),
    Pause,
    Provider,
}

impl fmt::Display for Feed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Objects(kind) => paths::resource(*kind).plural,
            Self::Pause => "nodepoolstates",
            Self::Provider => "provider",
        })
    }
}

#[derive(Default)]
pub(crate) struct View {
    /// Feeds whose listing must end before the first decision.
    awaited: BTreeSet<Feed>,
    broken: BTreeSet<Feed>,
    /// For each listing under way, the known objects that it has not shown yet.
    unlisted: BTreeMap<Kind, BTreeSet<Key>>,
}

impl View {
    pub(crate) fn await_listing(&mut self, feed: Feed) {
        self.awaited.insert(feed);
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.awaited.is_empty()
    }

    pub(crate) fn is_stale(&self) -> bool {
        !self.broken.is_empty()
    }

    pub(crate) fn set_broken(&mut self, feed: Feed, is_broken: bool) {
        if is_broken {
            self.broken.insert(feed);
        } else {
            self.broken.remove(&feed);
        }
    }

    pub(crate) fn is_listing(&self) -> bool {
        !self.unlisted.is_empty()
    }

    pub(crate) fn start_listing(&mut self, kind: Kind, known: Vec<Key>) {
        self.unlisted.insert(kind, known.into_iter().collect());
    }

    pub(crate) fn mark_listed(&mut self, kind: Kind, key: &Key) {
        if let Some(keys) = self.unlisted.get_mut(&kind) {
            keys.remove(key);
        }
    }

    /// Gives the objects that have vanished.
    pub(crate) fn end_listing(&mut self, feed: Feed) -> Vec<(Kind, Key)> {
        self.awaited.remove(&feed);
        self.broken.remove(&feed);
        let Feed::Objects(kind) = feed else { return Vec::new() };
        self.unlisted.remove(&kind).into_iter().flatten().map(|key| (kind, key)).collect()
    }
}
