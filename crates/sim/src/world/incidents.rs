//! Checks and applies the timeline.

use tenon_model::{Key, Kind, Object};

use super::World;
use crate::{Error, Incident, RemovalCause, Timeline, Victims};

impl World {
    pub fn check(&self, incident: &Incident) -> Result<(), Error> {
        incident.check_numbers()?;
        match incident {
            Incident::Scale { workload, .. } => self.workloads.named(workload).map(drop),
            Incident::Rollout { deployment, .. } => self.workloads.deployments(deployment.as_ref()).map(drop),
            Incident::Interruption(Victims::Node(node)) if !self.cluster.nodes().contains_key(node) => {
                Err(Error::UnknownNode(node.clone()))
            }
            Incident::Interruption(Victims::Spot(offerings, _))
            | Incident::StockOut { offerings, .. }
            | Incident::Price { offerings, .. }
                if !self.market.sells(offerings) =>
            {
                Err(Error::UnknownOffering(offerings.clone()))
            }
            _ => Ok(()),
        }
    }

    pub fn follow(&mut self, timeline: Timeline) {
        let incidents = timeline.into_incidents().into_iter().take_while(|(at, _)| *at < self.options.length);
        self.timeline = incidents.map(|(at, incident)| (self.options.start + at, incident)).collect();
    }

    pub fn undergo(&mut self, incident: Incident) {
        match incident {
            Incident::Scale { workload, replicas } => {
                self.workloads.named(&workload).into_iter().for_each(|id| self.scale(id, replicas));
            }
            Incident::Rollout { deployment, cpu, memory } => {
                let ids = self.workloads.deployments(deployment.as_ref()).unwrap_or_default();
                ids.into_iter().for_each(|id| self.roll_out(id, cpu, memory));
            }
            Incident::Job(job) => self.create_job(*job),
            Incident::StockOut { offerings, length } => self.market.run_out_of(offerings, self.now, length),
            Incident::Interruption(victims) => self.interrupt(&victims),
            Incident::Price { offerings, price } => self.set_list_price(&offerings, price),
            Incident::Restart { loses_requests } => self.start_tenon(loses_requests),
            Incident::Crash(node) => self.crash(&node),
            Incident::Pause(is_paused) => self.set_paused(is_paused),
            Incident::WatchOutage(length) => self.break_watch(length),
            Incident::Tell(event) => self.publish(*event),
            Incident::StoreState(pool, state) => drop(self.save_state(&pool, &state)),
            Incident::Apply(object) => self.apply(object),
            Incident::Remove(kind, key) => self.remove(kind, &key),
        }
        self.publish_budgets();
    }

    /// Stores an object that comes from outside the world, and has the world look after it.
    pub(super) fn apply(&mut self, object: Object) {
        let object = self.complete(object);
        match &object {
            Object::Pod(pod) if self.cluster.pod(&pod.key).is_none() => self.enlist(pod),
            Object::Node(node) => self.cloud.adopt(node),
            Object::Claim(claim) => {
                self.cloud.tag(claim, self.now);
                let deleted = self.cluster.node_of(claim).filter(|_| claim.deleted_at.is_some());
                deleted.inspect(|node| self.cloud.blame(node, RemovalCause::Deleted));
            }
            Object::Pdb(pdb) => self.set_budget(&pdb.key, Some(pdb)),
            Object::Deployment(deployment) => self.declare(deployment),
            _ => {}
        }
        let (kind, _) = self.store(object).id();
        self.follow_outside_change(kind);
    }

    fn remove(&mut self, kind: Kind, key: &Key) {
        match kind {
            Kind::Pod => self.dismiss(key),
            Kind::Pdb => self.set_budget(key, None),
            Kind::Deployment => self.workloads.deployment(key).into_iter().for_each(|id| self.scale(id, 0)),
            _ => {}
        }
        self.erase(kind, key);
        self.follow_outside_change(kind);
    }

    fn follow_outside_change(&mut self, kind: Kind) {
        if kind == Kind::DaemonSet {
            self.daemons = self.cluster.daemons();
            self.cluster.keys(Kind::Node).iter().for_each(|node| self.run_daemons_soon(&node.name));
        } else if kind != Kind::Pod {
            self.retry_parked_pods();
        }
    }
}
