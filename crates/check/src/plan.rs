//! A whole plan: its steps in order, and that it accounts for every pod and node.

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{Catalog, Cluster, Key, Name, Plan, Pod, Request};

use crate::Fault;
use crate::checker::Checker;

/// Checks a plan against the cluster, catalog and request that it was made for.
pub fn check_plan(cluster: &Cluster, catalog: &Catalog, request: &Request, plan: &Plan) -> Result<(), Fault> {
    let cluster = request.subject(cluster);
    let mut checker = Checker::new(&cluster, catalog, request, None);
    let waiting = checker.waiting_pods();
    plan.steps.iter().try_for_each(|step| checker.run(step))?;
    plan.launches().try_for_each(|launch| checker.check_alternatives(launch))?;
    checker.check_waves(plan)?;
    checker.check_pods(plan, &waiting)?;
    checker.check_nodes(plan)?;
    checker.check_buffers(plan)?;
    checker.check_costs(plan)
}

impl<'a> Checker<'a> {
    /// The pods that are pending or about to be, each with whether a plan must deal with it.
    fn waiting_pods(&self) -> BTreeMap<&'a Key, bool> {
        let is_due = |pod: &Pod| pod.gates.is_empty() && self.replay.nominee(pod).is_none();
        let pending = self.cluster.unbound_pods().filter(|pod| pod.is_pending()).map(|pod| (&pod.key, is_due(pod)));
        let deleting = self.machines.values().filter(|machine| machine.is_deleting());
        let displaced = deleting.flat_map(|machine| &machine.pods).filter(|pod| pod.needs_home());
        pending.chain(displaced.map(|pod| (&pod.key, self.rules.pod_hold(pod).is_none()))).collect()
    }

    fn check_pods(&self, plan: &Plan, waiting: &BTreeMap<&Key, bool>) -> Result<(), Fault> {
        let mut listed = BTreeSet::new();
        for pod in plan.unschedulable.iter().map(|entry| &entry.pod) {
            if !waiting.contains_key(pod) || self.moved.contains(pod) || !listed.insert(pod) {
                return Err(Fault::WronglyListed(pod.clone()));
            }
        }
        let mut due = waiting.iter().filter(|(_, is_due)| **is_due).map(|(pod, _)| *pod);
        let forgotten = due.find(|pod| !self.moved.contains(pod) && !listed.contains(pod));
        forgotten.map_or(Ok(()), |pod| Err(Fault::PodUnaccounted(pod.clone())))
    }

    fn check_nodes(&self, plan: &Plan) -> Result<(), Fault> {
        let mut mentions: BTreeMap<&Name, usize> = self.machines.keys().map(|name| (*name, 0)).collect();
        let drained = plan.steps.iter().flat_map(|step| &step.drain).map(|drain| &drain.node);
        let leaving = plan.leaving.iter().map(|leaving| &leaving.node);
        for node in drained.chain(leaving.clone()).chain(plan.kept.iter().map(|kept| &kept.node)) {
            *mentions.get_mut(node).ok_or_else(|| Fault::UnknownNode(node.clone()))? += 1;
        }
        if let Some((node, times)) = mentions.into_iter().find(|(_, times)| *times != 1) {
            return Err(Fault::NodeUnaccounted { node: node.clone(), times });
        }
        let staying = leaving.into_iter().find(|node| !self.machines[node].is_deleting());
        staying.map_or(Ok(()), |node| Err(Fault::Misstated { subject: node.to_string(), field: "deletion" }))
    }
}
