//! Compares claims with their classes and instances: hashes, drift and reservations that end.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use tenon_control::Event;
use tenon_ec2::{Class, Instance, Notice, State, Verdict, drift_of, instance_id, keys};
use tenon_live::{ApiError, encode};
use tenon_model::keys::CAPACITY_TYPE;
use tenon_model::{Claim, Drift, Kind, ON_DEMAND, RESERVED, Timestamp, Uid};
use tokio::time::{Instant, sleep};

use super::{Due, TICK, until_current};
use crate::machines::Inventory;
use crate::shared::Shared;

/// So many claims are compared before the loop, which shares the thread, gets a turn.
const CHUNK: usize = 200;

pub(super) async fn run(shared: Arc<Shared>) {
    until_current(&shared).await;
    let (mut inventory, mut listing, mut stamping) = (Inventory::default(), Due::default(), Due::default());
    let mut reported: BTreeMap<Uid, Option<Drift>> = BTreeMap::new();
    loop {
        if listing.is_now() {
            listing = Due::after(shared.options.subnet_refresh);
            match shared.machines.inventory(Instant::now()).await {
                Ok(listed) => inventory = listed,
                Err(error) => tracing::warn!(%error, "cannot compare instances with their classes"),
            }
            let mut view = shared.view();
            let uids: std::collections::BTreeSet<&Uid> = view.claims.values().map(|claim| &claim.uid).collect();
            reported.retain(|uid, _| uids.contains(uid));
            view.check_all_claims();
        }
        let unchecked = std::mem::take(&mut shared.view().unchecked);
        for (count, name) in unchecked.iter().enumerate() {
            let claim = shared.view().claims.get(name).cloned();
            let Some(claim) = claim.filter(|it| it.provider_id.is_some()) else { continue };
            let instance = claim.provider_id.as_deref().and_then(instance_id).and_then(|id| inventory.get(id));
            if let Some(drift) = compare(&shared, &claim, instance).filter(|it| reported.get(&claim.uid) != Some(it)) {
                reported.insert(claim.uid.clone(), drift.clone());
                shared.context.events.send(Event::Drifted(name.clone(), drift));
            }
            // After a conflict the watch brings the claim back, and after any other failure the next listing does.
            if let Some(error) = amend(&shared, &claim, instance).await.err().filter(|it| it.code() != Some(409)) {
                tracing::warn!(claim = &**name, %error, "cannot update a NodeClaim");
            }
            if count % CHUNK == 0 {
                tokio::task::yield_now().await;
            }
        }
        if stamping.is_now()
            && let Err(error) = stamp_classes(&shared).await
        {
            stamping = Due::after(shared.options.subnet_refresh);
            tracing::warn!(%error, "cannot annotate an EC2NodeClass");
        }
        sleep(TICK).await;
    }
}

/// How the claim has drifted, if enough is known to say.
fn compare(shared: &Shared, claim: &Claim, instance: Option<&Instance>) -> Option<Option<Drift>> {
    let (mut guard, now) = (shared.view(), Timestamp::now());
    let view = &mut *guard;
    if let Some(node) = claim.node_name.as_ref().and_then(|name| view.nodes.get(name)) {
        view.is_catalog_stale |= view.measurements.observe(claim, node);
    }
    let resolved = view.resolved.get(&claim.node_class.name).filter(|_| claim.deleted_at.is_none())?;
    let mut reservations = resolved.class.status.capacity_reservations.iter();
    if reservations.any(|it| claim.labels.has(keys::RESERVATION_ID, &it.id) && it.is_expiring(now)) {
        shared.report(claim, Notice::BlockExpiring);
    }
    let listed = view.catalog.by_class.get(&claim.node_class.name).filter(|_| view.is_catalog_listed);
    match drift_of(claim, instance, resolved, &view.cluster_info, listed, now) {
        Verdict::Current => Some(None),
        Verdict::Drifted(drift) => Some(Some(drift)),
        Verdict::Unknown => None,
    }
}

async fn amend(shared: &Shared, claim: &Claim, instance: Option<&Instance>) -> Result<(), ApiError> {
    if !shared.leads() {
        return Ok(());
    }
    let class = shared.view().stored.get(&claim.node_class.name).cloned();
    if let Some(stamp) = class.and_then(|class| class.restamp(claim, &shared.cluster_info())) {
        // Decided on an older copy, it could wipe out the hash that keeps the claim drifted.
        let metadata = json!({"resourceVersion": claim.version, "annotations": encode::labels(&stamp)});
        shared.patch(Kind::Claim, &claim.name, &json!({"metadata": metadata})).await?;
    }
    let has_lost_reservation = claim.labels.has(CAPACITY_TYPE, RESERVED)
        && claim.labels.has(keys::RESERVATION_TYPE, "default")
        && claim.is("Registered")
        && instance.is_some_and(|it| it.state == State::Alive && it.reservation.is_none());
    if has_lost_reservation {
        let mut labels = json!({CAPACITY_TYPE: ON_DEMAND});
        for key in [keys::RESERVATION_ID, keys::RESERVATION_TYPE, keys::RESERVATION_INTERRUPTIBLE] {
            labels[key] = Value::Null;
        }
        let patch = json!({"metadata": {"labels": labels}});
        // The claim comes last, since its label is what brings this about.
        for (kind, name) in claim.node_name.iter().map(|node| (Kind::Node, node)).chain([(Kind::Claim, &claim.name)]) {
            shared.patch(kind, name, &patch).await?;
        }
        tracing::info!(claim = &*claim.name, "its capacity reservation has ended; it runs on, on demand");
    }
    Ok(())
}

/// Gives each class its hash, once none of its claims has another's.
async fn stamp_classes(shared: &Shared) -> Result<(), ApiError> {
    let cluster_info = shared.cluster_info();
    let due: Vec<Arc<Class>> = {
        let view = shared.view();
        let is_due = |class: &&Arc<Class>| {
            !class.stamp(&cluster_info).iter().all(|(key, value)| class.annotations.has(key, value))
                && view.claims_of(&class.name).all(|claim| class.restamp(claim, &cluster_info).is_none())
        };
        view.stored.values().filter(|_| shared.leads()).filter(is_due).cloned().collect()
    };
    for class in due {
        let patch = json!({"metadata": {"annotations": encode::labels(&class.stamp(&cluster_info))}});
        shared.patch_class(&class, "", patch).await?;
    }
    Ok(())
}
