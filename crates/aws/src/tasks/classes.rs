//! Watches EC2NodeClasses, has each checked when that is due, and tells the loop and the API server the result.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use futures::{StreamExt, stream};
use serde_json::json;
use tenon_control::Event;
use tenon_ec2::{Class, Resolved, keys};
use tenon_live::{Change, EventSubject, Watch};
use tenon_model::{Key, Kind, Name, Object};
use tokio::time::sleep;

use super::checks::Checks;
use super::{Due, TICK, sweep};
use crate::shared::{CLASS_KIND, CLASSES, Shared};

/// How many classes are checked at once.
const CONCURRENCY: usize = 8;
const REMINDER_INTERVAL: Duration = Duration::from_mins(10);

pub(super) struct Watcher {
    shared: Arc<Shared>,
    watch: Watch,
    /// The classes that the running listing has not shown yet.
    unseen: BTreeSet<Name>,
}

impl Watcher {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { watch: shared.context.client.watch(CLASSES), shared, unseen: BTreeSet::new() }
    }

    pub async fn read_first_listing(&mut self) -> anyhow::Result<()> {
        match self.shared.context.client.get(&format!("{CLASSES}?limit=1")).await {
            Err(error) if error.code() == Some(404) => bail!(
                "the cluster does not serve EC2NodeClasses. Install the definitions with: \
                 tenon crds | kubectl apply --server-side -f -"
            ),
            reply => drop(reply.context("cannot list EC2NodeClasses")?),
        }
        while !self.follow().await {}
        Ok(())
    }

    pub async fn run(mut self) {
        loop {
            self.follow().await;
        }
    }

    /// Takes in one change. Returns whether it ended a listing.
    async fn follow(&mut self) -> bool {
        let change = self.watch.next().await;
        let (mut view, events) = (self.shared.view(), &self.shared.context.events);
        match &change {
            Change::Listing => self.unseen = view.stored.keys().cloned().collect(),
            Change::Listed => {
                view.stored.retain(|name, _| !self.unseen.contains(name));
                events.send(Event::Stale(false));
            }
            Change::Applied(json) => {
                let class = Class::read(&serde_json::from_str(json).unwrap_or_default());
                self.unseen.remove(&class.name);
                view.stored.insert(class.name.clone(), Arc::new(class));
            }
            Change::Removed(key) => drop(view.stored.remove(&key.name)),
            Change::Broken(error) => {
                tracing::warn!(%error, "cannot watch EC2NodeClasses");
                events.send(Event::Stale(true));
            }
            Change::Resumed => events.send(Event::Stale(false)),
        }
        matches!(change, Change::Listed)
    }
}

pub(super) struct Classes {
    shared: Arc<Shared>,
    checks: BTreeMap<Name, Checks>,
}

impl Classes {
    pub fn new(shared: Arc<Shared>) -> Self {
        shared.view().is_catalog_stale = true;
        Self { shared, checks: BTreeMap::new() }
    }

    pub async fn run(mut self) {
        loop {
            sleep(TICK).await;
            self.round().await;
        }
    }

    pub async fn round(&mut self) {
        let (stored, is_resumed) = {
            let view = self.shared.view();
            (view.stored.clone(), view.is_resumed)
        };
        let mut earlier = std::mem::take(&mut self.checks);
        let work = stored.into_values().map(|class| {
            let checks = Checks::resume(earlier.remove(&class.name), &class, is_resumed);
            reconcile(self.shared.clone(), class, checks, is_resumed)
        });
        let work: Vec<_> = work.collect();
        self.checks = stream::iter(work).buffer_unordered(CONCURRENCY).collect().await;
        self.publish().await;
        self.shared.view().is_current = is_resumed;
    }

    /// The loop gets the catalog first, so that a class is never ready with the types of its earlier version.
    async fn publish(&self) {
        let (shared, events) = (&self.shared, &self.shared.context.events);
        let resolved: BTreeMap<Name, Arc<Resolved>> =
            self.checks.iter().map(|(name, checks)| (name.clone(), checks.resolved.clone())).collect();
        let (earlier, is_stale) = {
            let mut view = shared.view();
            (view.resolved.clone(), std::mem::take(&mut view.is_catalog_stale))
        };
        let is_changed = !earlier.keys().eq(resolved.keys())
            || earlier.values().zip(resolved.values()).any(|(old, new)| !Arc::ptr_eq(old, new));
        if !is_changed && !is_stale {
            return;
        }
        let (classes, overhead) = (resolved.values().cloned().collect::<Vec<_>>(), shared.options.overhead);
        let (build, is_listed) = {
            let view = shared.view();
            let (quotes, cluster_info, measured) =
                (view.quotes.clone(), view.cluster_info.clone(), view.measurements.clone());
            let (pools, reservations, shifted) =
                (view.pools.values().cloned().collect::<Vec<_>>(), view.reservations.clone(), view.shifted.clone());
            let build = move || {
                let zones: BTreeMap<_, _> =
                    classes.iter().flat_map(|it| it.class.zones()).map(|it| (it.name.clone(), it)).collect();
                let mut listing = quotes.listing(&cluster_info.region, &zones.into_values().collect::<Vec<_>>());
                (listing.reservations, listing.shifted) = (reservations, shifted);
                Arc::new(tenon_ec2::catalog(&listing, &classes, &pools, &measured, &cluster_info, &overhead))
            };
            (build, view.quotes.types.is_some())
        };
        let catalog = tokio::task::spawn_blocking(build).await.expect("building the catalog does not panic");

        let mut view = shared.view();
        if view.catalog != catalog {
            events.send(Event::Catalog(catalog.clone()));
        }
        for name in earlier.keys().filter(|name| !resolved.contains_key(*name)) {
            events.send(Event::Removed(Kind::NodeClass, Key::new("", name.clone())));
        }
        for (name, summary) in resolved.iter().map(|(name, it)| (name, it.summary())) {
            if earlier.get(name).is_none_or(|old| old.summary() != summary) {
                events.send(Event::Applied(Object::NodeClass(summary)));
            }
        }
        (view.catalog, view.is_catalog_listed, view.resolved) = (catalog, is_listed, resolved);
        view.check_all_claims();
    }
}

async fn reconcile(shared: Arc<Shared>, class: Arc<Class>, mut checks: Checks, is_resumed: bool) -> (Name, Checks) {
    let may_write = is_resumed && shared.leads();
    if may_write && checks.writes.is_now() {
        checks.note_write(keep_finalizer(&shared, &class).await);
    }
    if may_write && class.is_deleted && checks.reminder.is_now() {
        checks.reminder = Due::after(REMINDER_INTERVAL);
        checks.note_write(report_waiting(&shared, &class).await);
    }
    checks.run(&shared, &class, may_write).await;
    let status = checks.resolved.class.status.clone();
    let stored = || shared.view().stored.get(&class.name).cloned().filter(|stored| stored.uid == class.uid);
    // An older definition prunes fields, so the stored status may never equal the one that was sent.
    let is_current =
        |stored: &Class| stored.status == status || checks.last_write == Some([status.clone(), stored.status.clone()]);
    if let Some(old) = stored().filter(|stored| may_write && checks.writes.is_now() && !is_current(stored)) {
        let written = shared.patch_class(&old, "/status", json!({"status": status.patch()})).await;
        checks.last_write = stored().filter(|_| written.is_ok()).map(|new| [status, new.status.clone()]);
        checks.note_write(written.context("cannot write its status"));
    }
    (class.name.clone(), checks)
}

async fn report_waiting(shared: &Shared, class: &Class) -> anyhow::Result<()> {
    let claims: Vec<String> = shared.view().claims_of(&class.name).map(|claim| claim.name.to_string()).collect();
    if claims.is_empty() {
        return Ok(());
    }
    let ((group, kind), key) = (CLASS_KIND, Key::new("", class.name.clone()));
    let subject = EventSubject { api_version: &format!("{group}/v1"), kind, key: &key, uid: Some(&class.uid) };
    let message = format!("it stays until its {} NodeClaims are gone: {}", claims.len(), claims.join(", "));
    subject
        .tell(&shared.context.client, "WaitingOnNodeClaimTermination", message)
        .await
        .context("cannot write an Event")
}

/// Holds a deleted class until its claims are gone, and then until its templates and profiles are.
async fn keep_finalizer(shared: &Shared, class: &Class) -> anyhow::Result<()> {
    let mut finalizers = class.finalizers.clone();
    match (class.is_deleted, finalizers.iter().position(|it| it == keys::FINALIZER)) {
        (false, None) => finalizers.push(keys::FINALIZER.into()),
        (true, Some(at)) if shared.view().claims_of(&class.name).next().is_none() => {
            sweep::clear_class(shared, class).await.context("cannot delete what it has in AWS")?;
            finalizers.remove(at);
        }
        _ => return Ok(()),
    }
    let patch = json!({"metadata": {"resourceVersion": class.version, "finalizers": finalizers}});
    match shared.patch_class(class, "", patch).await {
        Err(error) if error.code() != Some(409) => Err(error).context("cannot change its finalizer"),
        _ => Ok(()),
    }
}
