//! The cluster as a plan leaves it.

use std::sync::Arc;

use tenon_model::{Kind, Money, Object, Phase, Plan};

use crate::Case;

/// Carries the plan out at a stroke. The pods that it leaves pending are left out.
pub(crate) fn settle(before: &Case, plan: &Plan) -> Case {
    let mut after = before.clone();
    let daemons = before.cluster.daemons();
    for launch in plan.launches() {
        let Some(template) = launch.template(&launch.choice, &before.cluster, &before.catalog) else { continue };
        let node = template.node(&launch.name);
        let running = daemons.iter().filter(|set| set.runs_on(&node.name, &node.labels, &node.taints));
        running.for_each(|set| after.cluster.apply(Object::Pod(Arc::new(set.pod(&node.name)))));
        after.cluster.apply(Object::Node(Arc::new(node)));
        if let Some(prepaid) = &template.offering.prepaid {
            let quotas = &mut Arc::make_mut(&mut after.catalog).quotas;
            quotas.entry(prepaid.quota.clone()).and_modify(|left| *left = (*left - prepaid.uses).max(0));
        }
    }
    for moved in plan.moves() {
        after.edit_pods([moved.pod.clone()], |pod| {
            (pod.node, pod.nominated_node, pod.deleted_at) = (Some(moved.to.clone()), None, None);
            (pod.phase, pod.ready, pod.unschedulable) = (Phase::Running, true, false);
            // The plan has paid for this restart.
            pod.eviction_cost = Some(Money::ZERO);
        });
    }
    let drained = plan.steps.iter().filter_map(|step| step.drain.as_ref()).map(|drain| &drain.node);
    drained.chain(plan.leaving.iter().map(|leaving| &leaving.node)).for_each(|node| after.remove_machine(node));
    for waiting in &plan.unschedulable {
        after.cluster.remove(Kind::Pod, &waiting.pod);
    }
    after
}
