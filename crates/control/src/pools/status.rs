//! What a NodePool's status should say.

use tenon_model::{Condition, NodePool, PoolStatus};

use crate::ids::PoolName;
use crate::market::Market;
use crate::view::View;

pub(super) fn of(view: &View, market: &Market, pool: &NodePool) -> PoolStatus {
    let name = PoolName::of(pool);
    let staying = view.claims_of(&name).filter(|claim| claim.deleted_at.is_none());
    let capacities = staying.filter(|claim| claim.provider_id.is_some()).map(|claim| {
        let node = view.cluster().node_of(claim).filter(|_| claim.is("Initialized"));
        NodePool::usage_of(node.map_or(&claim.capacity, |node| &node.capacity))
    });
    let class = view.cluster().node_classes.get(&pool.node_class.name);
    let mut status = PoolStatus {
        resources: capacities.collect::<Vec<_>>().iter().sum(),
        class_generation: class.map_or(0, |class| class.generation),
        conditions: pool.status.conditions.clone(),
    };
    let class_name = format!("{} {}", pool.node_class.kind, pool.node_class.name);
    let unready = match class {
        None => Some(("NodeClassNotFound", format!("{class_name} does not exist"))),
        Some(class) => (!class.ready).then(|| ("NodeClassNotReady", format!("{class_name} is not ready"))),
    };
    let invalid = pool.fault().map(|why| ("NodePoolValidationFailed", why));
    let either = invalid.iter().chain(&unready).next().map(|(_, why)| ("UnhealthyDependents", why.clone()));
    let mut verdicts = vec![("ValidationSucceeded", invalid), ("NodeClassReady", unready), ("Ready", either)];
    if let Some(health) = market.launches().health(&name) {
        let fault = |failed| ("RegistrationFailed", format!("{failed} of the last launches got no working node"));
        verdicts.push(("NodeRegistrationHealthy", health.err().map(fault)));
    }
    let silent = Vec::from_iter(market.devices().expectations().silent_drivers(&pool.name).cloned()).join(", ");
    let unknown = Vec::from_iter(view.cluster().unknown_settings(pool).map(|it| it.what)).join("; ");
    let faults = [
        ("DevicesPublished", "DRADriverPoolsNotPublished", "its nodes publish no ResourceSlices of", silent),
        ("SettingsKnown", "UnknownSetting", "Tenon does not know", unknown),
    ];
    // These show only once they have been false.
    for (kind, reason, words, what) in faults {
        let fault = (!what.is_empty()).then(|| (reason, format!("{words} {what}")));
        verdicts.extend((fault.is_some() || status.conditions.contains_key(kind)).then_some((kind, fault)));
    }
    for (kind, fault) in verdicts {
        let (truth, (reason, message)) = (Some(fault.is_none()), fault.unwrap_or((kind, String::new())));
        let unchanged = status.conditions.get(kind).filter(|known| known.status == truth);
        let since = unchanged.map_or(Some(view.now()), |known| known.since);
        let condition = Condition { status: truth, reason: reason.into(), message: message.into(), since };
        status.conditions.insert(kind.into(), condition);
    }
    status
}
