//! What the API server makes of Tenon's actions.

use std::sync::Arc;

use tenon_control::{Action, Answer, ClaimEdit, NodeEdit, Outcome, PoolEdit, Target};
use tenon_model::{Claim, Kind, Name, Node, Object, Phase, Pod, Stamp, Taint, Toleration, keys};

use super::World;
use super::cloud::provider_id;
use crate::{Departure, Record, RemovalCause};

impl World {
    pub(super) fn carry_out(&mut self, action: Action) -> Outcome<Answer> {
        let now = Some(self.now);
        match action {
            Action::Plan { cluster, catalog, request } => {
                Outcome::Done(Box::new(tenon_planner::plan(&cluster, &catalog, &request))).packed()
            }
            Action::CreateClaim { claim, .. } => self.create_claim(&claim).packed(),
            Action::TryClaim(..) => Outcome::Done(()).packed(),
            Action::EditClaim(target, edit) => self.change_claim(&target, |claim| edit_claim(claim, *edit)).packed(),
            Action::DeleteClaim(target) => {
                let node = self.cluster.claims().get(&target.key.name).and_then(|claim| self.cluster.node_of(claim));
                node.inspect(|node| self.cloud.blame(node, RemovalCause::Voluntary));
                self.change_claim(&target, |claim| claim.deleted_at = claim.deleted_at.or(now)).packed()
            }
            Action::EditNode(target, edit) => self.change_node(&target, |node| edit_node(node, *edit)).packed(),
            Action::DeleteNode(target) => {
                self.change_node(&target, |node| node.deleted_at = node.deleted_at.or(now)).packed()
            }
            Action::Launch(claim) => self.launch(&claim).packed(),
            Action::Terminate(claim) => self.terminate(&provider_id(&claim)).packed(),
            Action::Evict(target) => self.with_pod(&target, Self::evict).packed(),
            Action::Release(target, hash) => self.with_pod(&target, |world, pod| world.release(pod, hash)).packed(),
            Action::Readopt(target, hash) => self.with_pod(&target, |world, pod| world.readopt(pod, hash)).packed(),
            Action::CreatePlaceholder { pod, node, requests } => self.create_placeholder(pod, node, requests).packed(),
            Action::DeletePlaceholder(target) => self
                .with_pod(&target, |world, pod| {
                    world.erase(Kind::Pod, &pod.key);
                    Outcome::Done(())
                })
                .packed(),
            Action::Tolerate(target, Taint { key, value, effect }) => self
                .edit_pod(&target, |pod| {
                    let toleration = Toleration { key: Some(key), value: Some(value), effect: Some(effect) };
                    Arc::make_mut(&mut pod.shape).placement.tolerations.push(toleration);
                })
                .packed(),
            Action::Nominate(target, node) => self
                .edit_pod(&target, |pod| {
                    if pod.node.is_none() {
                        pod.nominated_node.get_or_insert(node);
                    }
                })
                .packed(),
            Action::Rank(target, rank) => {
                self.edit_pod(&target, |pod| pod.shedding_rank = rank.filter(|_| pod.deletion_cost.is_none())).packed()
            }
            Action::TryTolerating(target, _) => self.with_pod(&target, |_, _| Outcome::Done(())).packed(),
            Action::Withdraw(target, node) => {
                self.edit_pod(&target, |pod| drop(pod.nominated_node.take_if(|known| *known == node))).packed()
            }
            Action::DeleteGatedPod(target) => self
                .with_pod(&target, |world, pod| {
                    if pod.gates.iter().all(|gate| &**gate != keys::STEERING_GATE) {
                        return Outcome::Gone;
                    }
                    world.delete_pod(pod);
                    Outcome::Done(())
                })
                .packed(),
            Action::LiftGate(target) => {
                self.edit_pod(&target, |pod| pod.gates.retain(|gate| &**gate != keys::STEERING_GATE)).packed()
            }
            Action::ProbeWebhook if self.faults.webhook_is_unreachable => {
                Outcome::Failed("connection refused".to_owned())
            }
            Action::ProbeWebhook => Outcome::Done(()).packed(),
            Action::ListInstances => Outcome::Done(self.cloud.list()).packed(),
            Action::Collect(provider_id) => self.terminate(&provider_id).packed(),
            Action::ListPods(node) => {
                Outcome::Done(self.cluster.pods_on(&node).map(|pod| pod.uid.clone()).collect::<Vec<_>>()).packed()
            }
            Action::EditPool(target, edit) => self.edit_pool(&target.key.name, *edit).packed(),
            Action::DeletePod(target, grace) => self
                .with_pod(&target, |world, pod| {
                    if pod.is_active() {
                        world.note_departure(pod, Record::Evicted);
                    }
                    world.delete_pod_within(pod, grace);
                    Outcome::Done(())
                })
                .packed(),
            Action::SaveState(pool, state) => self.save_state(&pool.name, &state).packed(),
        }
    }

    pub(super) fn change_node(&mut self, target: &Target, change: impl FnOnce(&mut Node)) -> Outcome<Object> {
        let node = self.cluster.nodes().get(&target.key.name).filter(|node| node.uid == target.uid);
        let Some(mut node) = node.cloned() else { return Outcome::Gone };
        change(Arc::make_mut(&mut node));
        let is_released = node.deleted_at.is_some() && node.finalizers.is_empty();
        self.store_unless(is_released, Object::Node(node))
    }

    pub(super) fn note_departure(&mut self, pod: &Pod, record: fn(Departure) -> Record) {
        let Some(node) = pod.node.clone() else { return };
        let workload = self.workloads.key_of(pod).clone();
        self.note(|| record(Departure { pod: pod.key.clone(), workload, node }));
    }

    pub(super) fn create_claim(&mut self, claim: &Claim) -> Outcome<Object> {
        if let Some(known) = self.cluster.claims().get(&claim.name) {
            return Outcome::Done(Object::Claim(known.clone()));
        }
        let claim = Claim { uid: self.new_uid(), created_at: Some(self.now), ..claim.clone() };
        Outcome::Done(self.store(Object::Claim(Arc::new(claim))))
    }

    fn change_claim(&mut self, target: &Target, change: impl FnOnce(&mut Claim)) -> Outcome<Object> {
        let claim = self.cluster.claims().get(&target.key.name).filter(|claim| claim.uid == target.uid);
        let Some(mut claim) = claim.cloned() else { return Outcome::Gone };
        change(Arc::make_mut(&mut claim));
        let is_released = claim.deleted_at.is_some() && claim.finalizers.is_empty();
        self.store_unless(is_released, Object::Claim(claim))
    }

    fn edit_pool(&mut self, name: &Name, edit: PoolEdit) -> Outcome {
        let Some(mut stored) = self.cluster.pools.get(name).cloned() else { return Outcome::Gone };
        let pool = Arc::make_mut(&mut stored);
        pool.stamp = Stamp::of(&edit.annotations).or(pool.stamp.take());
        edit.status.into_iter().for_each(|status| pool.status = status);
        self.store(Object::Pool(stored));
        Outcome::Done(())
    }

    pub(super) fn store_unless(&mut self, is_released: bool, object: Object) -> Outcome<Object> {
        if !is_released {
            return Outcome::Done(self.store(object));
        }
        let (kind, key) = object.id();
        self.erase(kind, &key);
        Outcome::Gone
    }

    fn with_pod(&mut self, target: &Target, act: impl FnOnce(&mut Self, &Pod) -> Outcome) -> Outcome {
        self.find_pod(target).map_or(Outcome::Gone, |pod| act(self, &pod))
    }

    fn edit_pod(&mut self, target: &Target, change: impl FnOnce(&mut Pod)) -> Outcome {
        self.with_pod(target, |world, pod| {
            world.change_pod(pod, change);
            Outcome::Done(())
        })
    }

    fn evict(&mut self, pod: &Pod) -> Outcome {
        if !pod.is_active() {
            return Outcome::Done(());
        }
        if let Some(why) = self.budget_refusal(pod).filter(|_| pod.phase != Phase::Pending) {
            return Outcome::Blocked(why.to_owned());
        }
        self.note_departure(pod, Record::Evicted);
        self.delete_pod(pod);
        Outcome::Done(())
    }
}

fn edit_claim(claim: &mut Claim, edit: ClaimEdit) {
    claim.labels.merge(&edit.labels);
    claim.annotations.merge(&edit.annotations);
    set_finalizer(&mut claim.finalizers, edit.finalizer);
    if let Some(instance) = edit.instance {
        claim.provider_id = Some(instance.provider_id);
        (claim.capacity, claim.allocatable) = (instance.capacity, instance.allocatable);
    }
    claim.node_name = edit.node_name.or(claim.node_name.take());
    claim.last_pod_event = edit.last_pod_event.or(claim.last_pod_event);
    for (kind, condition) in edit.conditions {
        claim.conditions.remove(&kind);
        claim.conditions.extend(condition.map(|condition| (kind, condition)));
    }
}

fn edit_node(node: &mut Node, edit: NodeEdit) {
    node.labels.merge(&edit.labels);
    edit.remove_labels.iter().for_each(|key| node.labels.remove(key));
    node.do_not_disrupt |= edit.annotations.has(keys::DO_NOT_DISRUPT, "true");
    node.holds_off_karpenter = edit.holds_off_karpenter.unwrap_or(node.holds_off_karpenter) && !node.do_not_disrupt;
    set_finalizer(&mut node.finalizers, edit.finalizer);
    node.taints.retain(|taint| !edit.remove_taints.iter().any(|removed| removed.is_same(taint)));
    for taint in edit.add_taints {
        if !node.taints.iter().any(|known| known.is_same(&taint)) {
            node.taints.push(taint);
        }
    }
}

/// Other controllers' finalizers are not modelled: they would hold the object for ever.
fn set_finalizer(finalizers: &mut Vec<Name>, wanted: Option<bool>) {
    if let Some(wanted) = wanted {
        *finalizers = wanted.then(|| keys::TERMINATION.into()).into_iter().collect();
    }
}
