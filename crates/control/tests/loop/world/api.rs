//! The API server and the provider.

use std::sync::Arc;

use tenon_control::{Action, ClaimEdit, Instance, NodeEdit, Outcome, Target};
use tenon_model::{Claim, Effect, Key, Kind, Labels, Name, Node, Object, Taint, keys};

use super::{World, seconds};

const BOOT_SECONDS: i64 = 30;

impl World {
    pub(super) fn perform(&mut self, action: Action) -> Outcome {
        let now = Some(self.now);
        match action {
            Action::Plan { cluster, catalog, request } => {
                Outcome::Planned(Box::new(tenon_planner::plan(&cluster, &catalog, &request)))
            }
            Action::CreateClaim { claim, .. } => {
                let fresh = || Claim { uid: format!("uid-{}", claim.name).into(), ..Claim::clone(&claim) };
                let claim = self.cluster.claims().get(&claim.name).cloned().unwrap_or_else(|| Arc::new(fresh()));
                Outcome::Stored(self.store(Object::Claim(claim)))
            }
            Action::EditClaim(target, edit) => self.change_claim(&target.key.name, |claim| edit_claim(claim, *edit)),
            Action::DeleteClaim(target) => self.change_claim(&target.key.name, |claim| claim.deleted_at = now),
            Action::EditNode(target, edit) => self.change_node(&target.key.name, |node| edit_node(node, *edit)),
            Action::DeleteNode(target) => self.change_node(&target.key.name, |node| node.deleted_at = now),
            Action::Launch(claim) => self.launch(&claim),
            Action::Terminate(claim) => self.terminate(&claim),
            Action::Evict(target) => self.evict(&target),
            Action::Tolerate(target, taint) => {
                self.tolerations.insert(target.key.clone(), taint);
                self.change_pod(&target.key, |_| {})
            }
            Action::Nominate(target, node) => self.change_pod(&target.key, |pod| pod.nominated_node = Some(node)),
            Action::LiftGate(Target { key, .. }) => self.change_pod(&key, |pod| pod.gates.clear()),
            Action::ProbeWebhook if self.webhook_is_reachable => Outcome::Done,
            Action::ProbeWebhook => Outcome::Failed("connection refused".to_owned()),
            Action::SaveState(pool, state) => {
                self.states.insert(pool.name.clone(), serde_json::to_string(&state).expect("JSON"));
                Outcome::Done
            }
        }
    }

    pub fn change_claim(&mut self, name: &str, change: impl FnOnce(&mut Claim)) -> Outcome {
        let Some(mut claim) = self.cluster.claims().get(name).cloned() else { return Outcome::Gone };
        change(Arc::make_mut(&mut claim));
        if claim.deleted_at.is_none() || !claim.finalizers.is_empty() {
            return Outcome::Stored(self.store(Object::Claim(claim)));
        }
        assert!(claim.provider_id.is_none() || self.stopped_instances.contains(name), "{name} leaks its instance");
        self.remove(Kind::Claim, Key::new("", name));
        Outcome::Gone
    }

    pub fn change_node(&mut self, name: &str, change: impl FnOnce(&mut Node)) -> Outcome {
        let Some(mut node) = self.cluster.nodes().get(name).cloned() else { return Outcome::Gone };
        change(Arc::make_mut(&mut node));
        if node.deleted_at.is_none() || !node.finalizers.is_empty() {
            return Outcome::Stored(self.store(Object::Node(node)));
        }
        assert!(self.cluster.pods_on(&node.name).all(|pod| !pod.is_evicted_by_drain()), "{name} takes pods with it");
        self.remove(Kind::Node, Key::new("", name));
        Outcome::Gone
    }

    fn launch(&mut self, claim: &Claim) -> Outcome {
        let (pool, catalog) = (self.cluster.pools["default"].clone(), self.catalog.clone());
        let mut templates = pool.templates(&catalog, &Labels::default());
        templates
            .retain(|template| claim.requirements.iter().all(|wanted| wanted.requirement.matches(&template.labels)));
        let template = templates.iter().min_by_key(|template| template.offering.price.hourly).expect("an offering");
        let (mut node, provider_id) = (template.node(&claim.name), Name::from(format!("test://{}", claim.name)));
        [keys::REGISTERED, keys::INITIALIZED].into_iter().for_each(|key| node.labels.remove(key));
        let (labels, capacity, allocatable) = (node.labels.clone(), node.capacity.clone(), node.allocatable.clone());
        if !self.cluster.nodes().contains_key(&claim.name) {
            let not_ready = Taint::new("node.kubernetes.io/not-ready", Effect::NoSchedule);
            node.taints.extend([Taint::new(keys::UNREGISTERED, Effect::NoExecute), not_ready.clone()]);
            node.taints.extend(claim.startup_taints.iter().cloned());
            let (uid, name) = (format!("uid-node-{}", claim.name).into(), claim.name.clone());
            self.store(Object::Node(Arc::new(Node {
                uid,
                provider_id: Some(provider_id.clone()),
                ready: false,
                ..node
            })));
            self.after(seconds(BOOT_SECONDS), move |world| {
                world.change_node(&name, |node| {
                    node.ready = true;
                    node.taints.retain(|taint| *taint != not_ready);
                });
            });
        }
        Outcome::Launched(Instance { provider_id, labels, capacity, allocatable })
    }

    fn terminate(&mut self, claim: &Claim) -> Outcome {
        if !self.stopped_instances.insert(claim.name.clone()) {
            return Outcome::Gone;
        }
        let (name, now) = (claim.node_name.as_ref().unwrap_or(&claim.name), self.now);
        self.change_node(name, |node| node.deleted_at = node.deleted_at.or(Some(now)));
        Outcome::Done
    }
}

fn edit_claim(claim: &mut Claim, edit: ClaimEdit) {
    claim.labels.merge(&edit.labels);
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
    set_finalizer(&mut node.finalizers, edit.finalizer);
    node.taints.retain(|taint| !edit.remove_taints.iter().chain(&edit.add_taints).any(|other| other.is_same(taint)));
    node.taints.extend(edit.add_taints);
}

fn set_finalizer(finalizers: &mut Vec<Name>, wanted: Option<bool>) {
    if let Some(wanted) = wanted {
        *finalizers = wanted.then(|| keys::TERMINATION.into()).into_iter().collect();
    }
}
