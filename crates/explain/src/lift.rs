//! For each reason to keep a node, the change to a case that takes it away.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_model::DisruptionReason::Underutilized;
use tenon_model::{
    ConsolidationPolicy, DisruptionRules, KeptReason, Key, Kind, Money, Name, Node, NodePool, Object, Placement, Pod,
    Protection, SignedDuration, Toleration, keys,
};

use crate::Case;
use crate::names::{about, list};

/// Labels of nodes that no pool could stand in for.
const CONTROL_PLANE: [&str; 2] = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];

/// Changes the case for these nodes and says what it did, unless there was nothing to change.
pub(crate) type Lift = fn(&mut Case, &[Name]) -> Option<String>;

/// The lifts that may take the reason away, in the order in which to try them.
pub(crate) fn lifts(reason: KeptReason) -> &'static [Lift] {
    match reason {
        KeptReason::Unmanaged => &[adopt],
        KeptReason::StaticPool => &[unfix_replicas],
        KeptReason::NotInitialized => &[finish_starting],
        KeptReason::Deleting | KeptReason::DoNotDisrupt => &[unprotect],
        KeptReason::PodDisruptionBudget => &[drop_pdbs],
        KeptReason::RunsToCompletion => &[allow_unfinished],
        KeptReason::UnownedPod => &[allow_unowned],
        KeptReason::UnmodelledPod => &[drop_unmodelled],
        KeptReason::MalformedPod => &[drop_malformed],
        KeptReason::ConsolidationPolicy => &[consolidate_any],
        KeptReason::ConsolidateAfter => &[consolidate_now],
        KeptReason::MinNodeLifetime => &[allow_young],
        KeptReason::Budget => &[drop_budgets],
        KeptReason::Busy => &[finish_work, postpone_replacements],
        KeptReason::Rollout => &[finish_rollouts],
        KeptReason::MoveLimit => &[allow_moves],
        KeptReason::LaunchLimit => &[allow_launches],
        KeptReason::SpotRules => &[open_spot_gate, drop_spot_rules],
        KeptReason::GuessedPrice => &[trust_guesses],
        KeptReason::UnknownSetting => &[drop_unknown_settings],
        KeptReason::Observed => &[activate],
        KeptReason::Preference => &[ignore_preferences],
        KeptReason::Spread => &[allow_gathering],
        KeptReason::NoRoom => &[free_pods, drop_limits, drop_min_values, steer, open_pools, drop_buffers],
        _ => &[],
    }
}

/// Whether lifting the reason for one node frees others that it holds too.
pub(crate) fn is_shared(reason: KeptReason) -> bool {
    use KeptReason::*;
    [
        StaticPool,
        DoNotDisrupt,
        PodDisruptionBudget,
        ConsolidationPolicy,
        ConsolidateAfter,
        MinNodeLifetime,
        Budget,
        Rollout,
        MoveLimit,
        LaunchLimit,
        GuessedPrice,
        UnknownSetting,
        Observed,
        Preference,
        Spread,
    ]
    .contains(&reason)
}

/// Whether the reason is a passing state or a fact of the cluster, rather than a rule to weigh against its price.
pub(crate) fn is_circumstance(reason: KeptReason) -> bool {
    use KeptReason::*;
    [Unmanaged, NotInitialized, Deleting, Busy, MalformedPod].contains(&reason)
}

fn adopt(case: &mut Case, nodes: &[Name]) -> Option<String> {
    let pools = case.cluster.pools.values().filter(|pool| !pool.is_static());
    let pool = pools.min_by_key(|pool| (pool.taints.len(), u32::MAX - pool.weight))?.name.clone();
    let adopted = case.edit_nodes(nodes, |node| {
        if CONTROL_PLANE.iter().all(|role| node.labels.get(role).is_none()) {
            node.labels.insert(keys::NODE_POOL, pool.clone());
        }
    });
    // A claim of another pool would count as drifted.
    let claims = adopted.iter().filter_map(|node| case.cluster.machine(node)?.claim);
    let claims: Vec<Key> = claims.map(|claim| Key::new("", claim.name.clone())).collect();
    claims.iter().for_each(|claim| case.cluster.remove(Kind::Claim, claim));
    about(&adopted, |nodes| format!("Have NodePool {pool} own {nodes}"))
}

fn finish_starting(case: &mut Case, nodes: &[Name]) -> Option<String> {
    let starting = nodes.iter().filter_map(|node| case.cluster.machine(node)).filter(|it| !it.is_initialized());
    let started = starting.map(|machine| Node {
        name: machine.name.clone(),
        provider_id: machine.claim.and_then(|claim| claim.provider_id.clone()),
        labels: machine.labels.into_owned(),
        taints: machine.taints,
        capacity: machine.capacity,
        allocatable: machine.allocatable,
        ready: true,
        ..machine.node.cloned().unwrap_or_default()
    });
    let started: Vec<Node> = started.collect();
    let names: Vec<Name> = started.iter().map(|node| node.name.clone()).collect();
    started.into_iter().for_each(|node| case.cluster.apply(Object::Node(Arc::new(node))));
    about(&names, |nodes| format!("Wait for {nodes} to start"))
}

fn unprotect(case: &mut Case, nodes: &[Name]) -> Option<String> {
    let now = case.request.now;
    let by_policy = drop_policy_protections(case, &pods_on(case, nodes, Pod::is_active));
    let is_annotated = |pod: &Pod| pod.is_protected(now) && case.cluster.is_protected(pod, Underutilized, now);
    let protected = pods_on(case, nodes, is_annotated);
    let pods = case.edit_pods(protected, |pod| pod.protection = Protection::None);
    let nodes = case.edit_nodes(nodes, |node| node.do_not_disrupt = false);
    let holders: Vec<String> = nodes.iter().map(ToString::to_string).chain(pods.iter().map(Key::to_string)).collect();
    together([about(&holders, |holders| format!("Remove the protecting annotation from {holders}")), by_policy])
}

/// Takes `protection` out of each rule that protects one of these pods, and of any that then would in its place.
fn drop_policy_protections(case: &mut Case, pods: &[Key]) -> Option<String> {
    let mut dropped = Vec::new();
    for key in pods {
        while let Some((_, policy, at)) = (case.cluster.pod(key))
            .and_then(|pod| case.cluster.ruling(pod, |rule| rule.protection))
            .filter(|(protection, ..)| *protection != Protection::SafeToEvict)
        {
            dropped.push(format!("workloads[{at}] of NodePoolPolicy {}", policy.name));
            let mut policy = policy.clone();
            policy.workloads[at].protection = None;
            case.cluster.apply(Object::Policy(policy.into()));
        }
    }
    about(&dropped, |rules| format!("Remove the protection from {rules}"))
}

fn drop_pdbs(case: &mut Case, nodes: &[Name]) -> Option<String> {
    let rules = DisruptionRules::new(&case.cluster, case.request.now);
    let pods = nodes.iter().flat_map(|node| case.cluster.pods_on(node));
    let held = pods.filter(|pod| rules.pod_hold(pod).is_some_and(|it| it.reason == KeptReason::PodDisruptionBudget));
    let pdbs = distinct(held.flat_map(|pod| rules.pdbs_of(pod)).map(|pdb| pdb.key.clone()));
    pdbs.iter().for_each(|pdb| case.cluster.remove(Kind::Pdb, pdb));
    about(&pdbs, |pdbs| format!("Ignore PodDisruptionBudget {pdbs}"))
}

fn allow_unfinished(case: &mut Case, nodes: &[Name]) -> Option<String> {
    let unfinished = pods_on(case, nodes, |pod| case.cluster.runs_to_completion(pod));
    mark_safe(case, unfinished)
}

fn allow_unowned(case: &mut Case, nodes: &[Name]) -> Option<String> {
    mark_safe(case, pods_on(case, nodes, |pod| pod.owner.is_none() && pod.needs_home()))
}

fn mark_safe(case: &mut Case, pods: Vec<Key>) -> Option<String> {
    let by_policy = drop_policy_protections(case, &pods);
    let pods = case.edit_pods(pods, |pod| pod.protection = Protection::SafeToEvict);
    together([about(&pods, |pods| format!("Annotate {pods} with {}: \"true\"", keys::SAFE_TO_EVICT)), by_policy])
}

pub(crate) fn ignore_preferences(case: &mut Case, _: &[Name]) -> Option<String> {
    let were_ignored = std::mem::replace(&mut case.request.scheduling.ignores_preferences, true);
    (!were_ignored).then(|| "Set PREFERENCE_POLICY=Ignore".to_owned())
}

fn allow_gathering(case: &mut Case, _: &[Name]) -> Option<String> {
    let earlier = case.request.overrides.spread_cost.replace(Money::ZERO);
    (earlier != Some(Money::ZERO)).then(|| "Set spreadCost: 0".to_owned())
}

fn drop_unmodelled(case: &mut Case, nodes: &[Name]) -> Option<String> {
    let unmodelled = pods_on(case, nodes, |pod| pod.shape.unmodelled.is_some());
    let pods = case.edit_pods(unmodelled, |pod| Arc::make_mut(&mut pod.shape).unmodelled = None);
    about(&pods, |pods| format!("Run {pods} without the constraint that Tenon does not model"))
}

fn drop_malformed(case: &mut Case, nodes: &[Name]) -> Option<String> {
    let pods = pods_on(case, nodes, |pod| pod.defect.is_some());
    pods.iter().for_each(|pod| case.cluster.remove(Kind::Pod, pod));
    about(&pods, |pods| format!("Do without {pods}"))
}

fn unfix_replicas(case: &mut Case, nodes: &[Name]) -> Option<String> {
    edit_own_pools(case, nodes, "Remove replicas from", |pool| pool.replicas = None)
}

fn consolidate_any(case: &mut Case, nodes: &[Name]) -> Option<String> {
    let edit = |pool: &mut NodePool| pool.consolidation = ConsolidationPolicy::WhenEmptyOrUnderutilized;
    edit_own_pools(case, nodes, "Set consolidationPolicy: WhenEmptyOrUnderutilized in", edit)
}

fn consolidate_now(case: &mut Case, nodes: &[Name]) -> Option<String> {
    let edit = |pool: &mut NodePool| pool.consolidate_after = Some(SignedDuration::ZERO);
    edit_own_pools(case, nodes, "Set consolidateAfter: 0s in", edit)
}

fn drop_budgets(case: &mut Case, nodes: &[Name]) -> Option<String> {
    edit_own_pools(case, nodes, "Open the budgets of", |pool| pool.budgets.clear())
}

fn allow_young(case: &mut Case, _: &[Name]) -> Option<String> {
    let earlier = case.request.overrides.min_node_lifetime.replace(SignedDuration::ZERO);
    (earlier != Some(SignedDuration::ZERO)).then(|| "Set minNodeLifetime: 0s".to_owned())
}

fn allow_moves(case: &mut Case, _: &[Name]) -> Option<String> {
    let earlier = case.request.overrides.max_moves_per_replica_per_day.replace(u32::MAX);
    (earlier != Some(u32::MAX)).then(|| "Unset maxMovesPerReplicaPerDay".to_owned())
}

fn allow_launches(case: &mut Case, _: &[Name]) -> Option<String> {
    let earlier = case.request.overrides.max_launches_per_day.replace(u32::MAX);
    (earlier != Some(u32::MAX)).then(|| "Unset maxLaunchesPerDay".to_owned())
}

fn finish_work(case: &mut Case, nodes: &[Name]) -> Option<String> {
    let released = pods_on(case, nodes, |pod| pod.released_from().is_some());
    released.iter().for_each(|pod| case.cluster.remove(Kind::Pod, pod));
    let is_nominated = |pod: &&Arc<Pod>| pod.nominated_node.as_ref().is_some_and(|node| nodes.contains(node));
    let nominated: Vec<Key> = case.cluster.unbound_pods().filter(is_nominated).map(|pod| pod.key.clone()).collect();
    let bound = case.edit_pods(nominated, |pod| pod.node = pod.nominated_node.take());
    let freed = nodes.iter().filter(|node| case.request.busy.remove(*node)).count();
    (released.len() + bound.len() + freed > 0).then(|| format!("Wait for the work on {} to end", list(nodes)))
}

fn postpone_replacements(case: &mut Case, nodes: &[Name]) -> Option<String> {
    let rules = DisruptionRules::new(&case.cluster, case.request.now);
    let due =
        case.cluster.machines().into_iter().filter(|it| !nodes.contains(it.name) && rules.retirement(it).is_some());
    let postponed: Vec<Name> =
        due.map(|it| it.name.clone()).filter(|it| case.request.busy.insert(it.clone())).collect();
    about(&postponed, |others| format!("Replace {others} later"))
}

fn finish_rollouts(case: &mut Case, nodes: &[Name]) -> Option<String> {
    let (cluster, now) = (&case.cluster, case.request.now);
    let mut workloads: BTreeSet<_> =
        nodes.iter().flat_map(|node| cluster.pods_on(node)).map(|p| p.workload()).collect();
    workloads.retain(|workload| cluster.rollout_end(*workload, now).is_some());
    let names: Vec<String> = workloads.iter().map(ToString::to_string).collect();
    let pods = cluster.pods().filter(|pod| workloads.contains(&pod.workload())).map(|pod| pod.key.clone());
    case.edit_pods(pods.collect::<Vec<_>>(), |pod| pod.created_at = None);
    about(&names, |workloads| format!("Wait for the rollout of {workloads} to end"))
}

fn open_spot_gate(case: &mut Case, _: &[Name]) -> Option<String> {
    let was_on = std::mem::replace(&mut case.request.spot_to_spot, true);
    (!was_on).then(|| "Turn on the feature gate SpotToSpotConsolidation".to_owned())
}

fn trust_guesses(case: &mut Case, _: &[Name]) -> Option<String> {
    let had_guesses = std::mem::take(&mut std::sync::Arc::make_mut(&mut case.catalog).has_guesses);
    had_guesses.then(|| "Give real prices, in an instance-types file or NodeOverlays".to_owned())
}

fn activate(case: &mut Case, _: &[Name]) -> Option<String> {
    case.request.overrides.mode = Some(tenon_model::Mode::Active);
    Some("Set the mode Active, and end any pause (to see that plan, add --mode Active)".to_owned())
}

fn drop_unknown_settings(case: &mut Case, _: &[Name]) -> Option<String> {
    case.cluster.pools.values_mut().for_each(|pool| Arc::make_mut(pool).unknown_settings.clear());
    case.cluster.node_classes.values_mut().for_each(|class| class.unknown_fields.clear());
    Some("Remove the settings that Tenon does not know".to_owned())
}

fn drop_spot_rules(case: &mut Case, _: &[Name]) -> Option<String> {
    case.request.spot_to_spot = true;
    std::mem::take(&mut case.request.spot_rules).then(|| "Swap spot nodes whatever the risk".to_owned())
}

fn free_pods(case: &mut Case, nodes: &[Name]) -> Option<String> {
    let taints = case.cluster.pools.values().flat_map(|pool| &pool.taints);
    let tolerations =
        distinct(taints.map(|taint| Toleration { key: Some(taint.key.clone()), ..Toleration::default() }));
    let guards = case.cluster.pods().any(|pod| !pod.shape.anti_affinity.is_empty() || !pod.shape.spreads.is_empty());
    let pods = case.edit_pods(pods_on(case, nodes, Pod::needs_home), |pod| {
        let shape = Arc::make_mut(&mut pod.shape);
        let tolerations = if tolerations.is_empty() { &shape.placement.tolerations } else { &tolerations };
        shape.placement = Placement { tolerations: tolerations.clone(), ..Placement::default() };
        (shape.spreads, shape.affinity, shape.anti_affinity, shape.host_ports) = Default::default();
        pod.volume_claims.clear();
        // Other pods' rules find it by its labels.
        if guards {
            pod.labels = Arc::default();
        }
    });
    about(&pods, |_| {
        format!("Let the pods of {} run anywhere, whatever their selectors, volumes and spread", list(nodes))
    })
}

fn drop_limits(case: &mut Case, _: &[Name]) -> Option<String> {
    let pools = case.edit_pools(&case.pool_names(), |pool| pool.limits.clear());
    about(&pools, |pools| format!("Remove the limits of NodePool {pools}"))
}

fn drop_min_values(case: &mut Case, _: &[Name]) -> Option<String> {
    let edit = |pool: &mut NodePool| pool.requirements.iter_mut().for_each(|wanted| wanted.min_values = None);
    about(&case.edit_pools(&case.pool_names(), edit), |pools| format!("Remove minValues from NodePool {pools}"))
}

fn steer(case: &mut Case, _: &[Name]) -> Option<String> {
    (!std::mem::replace(&mut case.request.steering, true)).then(|| "Turn steering on".to_owned())
}

/// The last resort, for a node that several things hold at once.
fn open_pools(case: &mut Case, nodes: &[Name]) -> Option<String> {
    let pools = case.edit_pools(&case.pool_names(), |pool| pool.requirements.clear());
    let opened = about(&pools, |pools| format!("Remove the requirements of NodePool {pools}"));
    together([free_pods, drop_limits, steer].iter().map(|lift| lift(case, nodes)).chain([opened]))
}

fn drop_buffers(case: &mut Case, _: &[Name]) -> Option<String> {
    let names: Vec<String> = std::mem::take(&mut case.cluster.buffers).keys().map(ToString::to_string).collect();
    about(&names, |names| format!("Delete the CapacityBuffer {names}"))
}

/// The sentences of those edits that changed anything.
fn together(edits: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    let parts: Vec<String> = edits.into_iter().flatten().collect();
    (!parts.is_empty()).then(|| parts.join(". "))
}

fn pods_on(case: &Case, nodes: &[Name], is_meant: impl Fn(&Pod) -> bool) -> Vec<Key> {
    let pods = nodes.iter().flat_map(|node| case.cluster.pods_on(node));
    pods.filter(|pod| is_meant(pod)).map(|pod| pod.key.clone()).collect()
}

fn edit_own_pools(case: &mut Case, nodes: &[Name], action: &str, edit: impl Fn(&mut NodePool)) -> Option<String> {
    let pools = distinct(nodes.iter().filter_map(|node| Some(case.cluster.machine(node)?.pool?.name.clone())));
    about(&case.edit_pools(&pools, edit), |pools| format!("{action} NodePool {pools}"))
}

fn distinct<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    Vec::from_iter(items.collect::<BTreeSet<T>>())
}
