//! Watches every request, and fails the test when the loop breaks a budget, touches a protected pod or leaks a machine.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_control::{Action, Answer, NodeEdit, Outcome};
use tenon_model::{
    BudgetUse, Cluster, DisruptionReason, DisruptionRules, Machine, Name, Pod, SignedDuration, Stamp, Taint, Timestamp,
};

pub type Interceptor = Box<dyn FnMut(&Action) -> Option<Outcome<Answer>>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harm {
    /// It could not resume its work.
    CutShort,
    /// It was the last ready replica, and a sibling was starting.
    OutOfTurn,
    /// It was the last ready replica, and its replacement could have started first.
    NoSurge,
}

#[derive(Default)]
pub struct Referee {
    /// Every action that the loop asked for.
    pub actions: Vec<(Timestamp, Action)>,
    pub most_disrupted: usize,
    /// When a step evicted a pod that it need not have, as far as the cluster shows, and the pod's app.
    pub harms: Vec<(Timestamp, Name, Harm)>,
    /// Whether a Karpenter runs too.
    pub is_beside: bool,
    /// Answers actions in the API server's stead.
    pub answer: Option<Interceptor>,
    stopped_instances: BTreeSet<Name>,
    /// The nodes that were tainted before they were deleted. Budgets do not restrain the others.
    chosen: BTreeSet<Name>,
}

impl Referee {
    pub fn see(&mut self, now: Timestamp, cluster: &Cluster, action: &Action) -> Option<Outcome<Answer>> {
        // Listing instances is the one thing that an idle loop does.
        if !matches!(action, Action::ListInstances) {
            self.actions.push((now, action.clone()));
        }
        let outcome = self.answer.as_mut().and_then(|answer| answer(action));
        if outcome.is_none() {
            self.judge(now, cluster, action);
        }
        outcome
    }

    fn judge(&mut self, now: Timestamp, cluster: &Cluster, action: &Action) -> Option<()> {
        if self.is_beside {
            judge_beside_karpenter(action);
        }
        match action {
            Action::Evict(target) | Action::Release(target, _) => {
                let pod = cluster.pod(&target.key).filter(|pod| pod.uid == target.uid && pod.is_active())?;
                let machine = cluster.machine(pod.node.as_ref().expect("a bound pod"))?;
                let reason = if machine.is_deleting() {
                    DisruptionReason::Drifted
                } else {
                    DisruptionRules::new(cluster, now).reason(&machine)
                };
                assert!(!cluster.is_protected(pod, reason, now), "{} is protected", pod.key);
                assert!(
                    reason == DisruptionReason::Drifted || !cluster.runs_to_completion(pod),
                    "{} is cut short",
                    pod.key
                );
                if matches!(action, Action::Evict(_)) && !machine.is_deleting() {
                    let app = pod.labels.get("app").cloned().unwrap_or_default();
                    self.harms.extend(harm_of_evicting(pod, now, cluster).map(|harm| (now, app, harm)));
                }
                let is_too_full = || !machine.excess(&cluster.settings("default", &Default::default())).is_empty();
                // A released pod has been replaced already, even if its step is undone by now.
                assert!(
                    machine.is_disrupted() || pod.released_from().is_some() || is_too_full(),
                    "{} leaves {}, which is not tainted",
                    pod.key,
                    machine.name
                );
            }
            Action::EditNode(target, edit) => {
                self.judge_node_edit(now, cluster, &cluster.machine(&target.key.name)?, edit)
            }
            Action::DeletePod(target, _) => {
                let pod = cluster.pod(&target.key).filter(|pod| pod.uid == target.uid)?;
                let deadline = cluster.machine(pod.node.as_ref()?)?.claim.and_then(|claim| claim.deadline());
                let grace = pod.termination_grace.unwrap_or(SignedDuration::from_secs(30));
                assert!(deadline.is_some_and(|deadline| deadline <= now + grace), "{} is deleted too early", pod.key);
            }
            Action::Terminate(claim) => {
                self.stopped_instances.insert(claim.name.clone());
                let mut pods = cluster.pods_on(&cluster.node_of(claim).filter(|node| node.ready)?.name);
                assert!(pods.all(|pod| !pod.is_evicted_by_drain()), "{} stops under its pods", claim.name);
            }
            Action::Collect(id) => {
                let mut claims = cluster.claims().values();
                assert!(claims.all(|claim| claim.provider_id.as_ref() != Some(id)), "{id} has a claim");
            }
            Action::EditClaim(target, edit) if edit.finalizer == Some(false) => {
                let claim = cluster.claims().get(&target.key.name).filter(|claim| claim.provider_id.is_some())?;
                assert!(self.stopped_instances.contains(&claim.name), "{} leaks its instance", claim.name);
            }
            _ => {}
        }
        None
    }

    fn judge_node_edit(&mut self, now: Timestamp, cluster: &Cluster, machine: &Machine, edit: &NodeEdit) {
        let name = machine.name;
        if edit.finalizer == Some(false) {
            assert!(machine.pods.iter().all(|pod| !pod.is_evicted_by_drain()), "{name} takes pods with it");
        }
        let Some(pool) = machine.pool.filter(|_| edit.add_taints.iter().any(Taint::is_for_drain)) else { return };
        if machine.is_deleting() {
            return;
        }
        self.chosen.insert(name.clone());
        let mut peers = cluster.machines();
        peers.retain(|peer| peer.pool.is_some_and(|own| own.name == pool.name));
        let own = &if self.is_beside { Taint::draining() } else { Taint::disrupted() };
        let is_drained =
            |peer: &&Machine| peer.name == name || (peer.taints.contains(own) && self.chosen.contains(peer.name));
        let disrupted = peers.iter().filter(is_drained).count();
        self.most_disrupted = self.most_disrupted.max(disrupted);
        let unused = BudgetUse { total: peers.len() as u32, ..BudgetUse::default() };
        let allowed = pool.allowed_disruptions(DisruptionRules::new(cluster, now).reason(machine), unused, now);
        assert!(disrupted <= allowed as usize, "{name} is over the budget of {allowed}");
    }
}

/// Instances, finalizers, hashes, status and Karpenter's own taint are not Tenon's to write.
fn judge_beside_karpenter(action: &Action) {
    match action {
        Action::Launch(_) | Action::Terminate(_) | Action::ListInstances | Action::Collect(_) => panic!("{action:?}"),
        Action::EditClaim(..) | Action::EditPool(..) | Action::DeleteNode(_) | Action::DeletePod(..) => {
            panic!("{action:?}")
        }
        Action::CreateClaim { claim, pool } => {
            assert!(claim.finalizers.is_empty() && pool.stamp.is_some(), "{action:?}");
            assert!(Stamp::of(&claim.annotations).is_some_and(|stamp| !stamp.is_own()), "{action:?}");
        }
        Action::EditNode(_, edit) => {
            let mut taints = edit.add_taints.iter().chain(&edit.remove_taints);
            assert!(edit.finalizer.is_none() && taints.all(|taint| taint.key.starts_with("tenon.sh/")), "{action:?}");
        }
        _ => {}
    }
}

fn harm_of_evicting(pod: &Pod, now: Timestamp, cluster: &Cluster) -> Option<Harm> {
    if pod.shape.runs_once {
        return cluster.runs_to_completion(pod).then_some(Harm::CutShort);
    }
    let is_sibling = |other: &&Arc<Pod>| other.key != pod.key && other.labels.get("app") == pod.labels.get("app");
    let siblings = || cluster.pods().filter(is_sibling).filter(|other| other.is_active());
    if !pod.ready || siblings().any(|other| other.ready) {
        return None;
    }
    let is_starting =
        |other: &Arc<Pod>| other.node.is_some() && other.created_at > Some(now - SignedDuration::from_mins(15));
    let could_surge = pod.released_from().is_some() || cluster.surging_deployment(pod).is_some();
    siblings().any(is_starting).then_some(Harm::OutOfTurn).or(could_surge.then_some(Harm::NoSurge))
}
