//! Keeps a class on its AMIs until newer ones have been out for a set time.

use serde::{Deserialize, Serialize};
use tenon_model::{SignedDuration, Timestamp};

use crate::{Ami, Check, Class, ClusterInfo, canonical, digest, keys};

/// This bounds the annotation's size. With more, later images wait until there is room.
const MOST_WAITING: usize = 200;
/// Karpenter looks the latest release up once in this time.
const KARPENTERS_CACHE: SignedDuration = SignedDuration::from_hours(24);

/// The images that a class has found and does not use yet. It is stored on the class, so a restart loses no time.
///
/// Each release is remembered, since only the latest can be looked up: otherwise a wait that is longer than the time
/// between releases would never end.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Waiting {
    /// Stands for the terms and the Kubernetes version. What a change of those selects does not wait.
    selector: String,
    /// The waiting images, oldest first.
    images: Vec<Entry>,
    /// Until then the class keeps the images that Karpenter left it, as Karpenter might have.
    #[serde(default, skip_serializing_if = "Option::is_none", rename = "inheritedUntil")]
    inherited_until: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
struct Entry {
    since: Timestamp,
    ami: Ami,
}

impl Waiting {
    /// What the class has stored.
    pub fn of(class: &Class) -> Option<Self> {
        serde_json::from_str(class.annotations.get(keys::WAITING_AMIS)?).ok()
    }

    /// Until when a take-over must not move the class to a new release, if that is still ahead.
    pub fn inherited_until(class: &Class, now: Timestamp) -> Option<Timestamp> {
        let is_inherited = class.is_karpenters() && class.spec.alias().is_some_and(|(_, version)| version == "latest");
        let stored = Self::of(class).and_then(|stored| stored.inherited_until);
        stored.or(is_inherited.then(|| now + KARPENTERS_CACHE)).filter(|until| now < *until)
    }

    /// The images that the class might stay on or move to, other than the latest.
    pub fn candidates(class: &Class) -> Vec<String> {
        let waiting = Self::of(class).unwrap_or_default().images.into_iter().map(|entry| entry.ami.id);
        class.status.amis.iter().map(|ami| ami.id.clone()).chain(waiting).collect()
    }

    /// The images to use now, and those that wait. `usable` says whether a candidate still exists and is not deprecated.
    pub fn advance(
        class: &Class,
        cluster_info: &ClusterInfo,
        latest: Vec<Ami>,
        usable: impl Fn(&str) -> bool,
        wait: SignedDuration,
        now: Timestamp,
    ) -> (Vec<Ami>, Self) {
        let selector = digest([&canonical(&class.spec.ami_selector_terms), &cluster_info.version]).to_string();
        let stored = Self::of(class);
        let is_same_selector = match &stored {
            Some(stored) => stored.selector == selector,
            None => class.status.has_passed(Check::Images, class.generation),
        };
        let inherited_until = Self::inherited_until(class, now);
        let wait = if inherited_until.is_some() { wait.max(KARPENTERS_CACHE) } else { wait };
        let mut next = Self { selector, images: Vec::new(), inherited_until };
        if !is_same_selector {
            return (latest, next);
        }
        let earlier = stored.unwrap_or_default().images;
        let mut amis = Vec::new();
        for newest in latest {
            let current = class.status.amis.iter().find(|ami| ami.stands_for(&newest));
            let Some(current) = current.filter(|ami| ami.id != newest.id && usable(&ami.id)) else {
                amis.push(newest);
                continue;
            };
            let is_open = |entry: &&Entry| entry.ami.stands_for(&newest) && usable(&entry.ami.id);
            let mut queue: Vec<Entry> = earlier.iter().filter(is_open).cloned().collect();
            match queue.iter().position(|entry| entry.ami.id == newest.id) {
                // Any after it have been withdrawn.
                Some(at) => queue.truncate(at + 1),
                None if earlier.len() < MOST_WAITING => queue.push(Entry { since: now, ami: newest }),
                None => {}
            }
            let waited = queue.iter().take_while(|entry| entry.since.duration_until(now) >= wait).count();
            amis.push(queue[..waited].last().map_or(current, |entry| &entry.ami).clone());
            // One that has just been taken up stays until the status shows it, in case that write fails.
            let taken = queue.iter().position(|entry| entry.ami.id == current.id).map_or(0, |at| at + 1);
            next.images.extend(queue.into_iter().skip(taken));
        }
        (amis, next)
    }

    /// The value of the annotation.
    pub fn annotation(&self) -> String {
        canonical(self)
    }

    /// The images that have begun to wait since `earlier`.
    pub fn newcomers<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = &'a Ami> {
        self.images.iter().filter(|entry| !earlier.images.contains(entry)).map(|entry| &entry.ami)
    }
}

impl Ami {
    /// The one among `earlier` that it replaces, if that is another image.
    pub fn predecessor<'a>(&self, earlier: &'a [Ami]) -> Option<&'a Ami> {
        earlier.iter().find(|old| old.stands_for(self)).filter(|old| old.id != self.id)
    }
}
