//! The plan for a changed case, beside that for the case as it is.

use std::collections::BTreeMap;
use std::{panic, thread};

use serde::Serialize;
use tenon_model::{Key, Kind, Leaving, Name, Phase, Plan, SettingsPatch};

use crate::names::{list, resolve};
use crate::{Allowance, Case, Effect, NotFound, Outcome, Study};

/// Something to suppose.
#[derive(Clone, Debug)]
pub enum Change {
    /// The objects of this file, which the changed case has already.
    Add(String),
    /// This node goes, whatever holds it.
    RemoveNode(String),
    /// This pool, or every pool, allows this.
    Allow(Allowance, Option<Name>),
    /// This PodDisruptionBudget is not there.
    IgnorePdb(String),
    /// These settings, as typed and as read, beat all others.
    Set(String, Box<SettingsPatch>),
}

/// Two plans compared.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WhatIf {
    /// Each change, in words.
    pub changes: Vec<String>,
    /// The plan without them.
    pub as_is: Outcome,
    /// The plan with them all.
    pub changed: Outcome,
    /// The second less the first.
    pub difference: Effect,
}

/// Makes the changes to `changed`, plans that and `as_is`, and returns the study of the former.
pub fn what_if(as_is: &Case, mut changed: Case, changes: &[Change]) -> Result<(Study, WhatIf), NotFound> {
    let mut removed = Vec::new();
    let described = changes.iter().map(|change| change.apply(&mut changed, &mut removed));
    let changes = described.collect::<Result<_, _>>()?;
    let replan = || plan_without(changed.clone(), &removed);
    let (base, plan) = match as_is.request.threads {
        0 | 1 => (as_is.plan(), replan()),
        _ => thread::scope(|scope| {
            let base = scope.spawn(|| as_is.plan());
            let plan = replan();
            (base.join().unwrap_or_else(|cause| panic::resume_unwind(cause)), plan)
        }),
    };
    let (as_is, outcome) = (Outcome::of(&base), Outcome::of(&plan));
    Ok((Study::of(changed, plan), WhatIf { changes, as_is, changed: outcome, difference: outcome.since(as_is) }))
}

impl Change {
    fn apply(&self, case: &mut Case, removed: &mut Vec<Name>) -> Result<String, NotFound> {
        Ok(match self {
            Self::Add(file) => format!("Add {file}"),
            Self::RemoveNode(name) => {
                let unknown = || NotFound::among("node", name, case.cluster.nodes().keys());
                let machine = case.cluster.machine(name).ok_or_else(unknown)?;
                if !removed.contains(machine.name) {
                    removed.push(machine.name.clone());
                }
                let unowned = machine.pods.iter().filter(|pod| pod.needs_home() && pod.owner.is_none());
                match unowned.map(|pod| &pod.key).collect::<Vec<_>>().as_slice() {
                    [] => format!("Remove node {}", machine.name),
                    lost => format!("Remove node {}, and lose {}, which nothing recreates", machine.name, list(lost)),
                }
            }
            Self::Allow(_, Some(pool)) if !case.cluster.pools.contains_key(pool) => {
                return Err(NotFound::among("NodePool", pool, case.cluster.pools.keys()));
            }
            Self::Allow(allowance, pool) => allowance.grant(case, pool.as_ref()).unwrap_or_else(|| {
                let pools = pool.as_ref().map_or_else(|| "every pool".to_owned(), |pool| format!("NodePool {pool}"));
                format!("Allow {}, as {pools} does", allowance.as_str())
            }),
            Self::IgnorePdb(name) => {
                let key = resolve("PodDisruptionBudget", name, case.cluster.pdbs.keys())?.clone();
                case.cluster.remove(Kind::Pdb, &key);
                format!("Ignore PodDisruptionBudget {key}")
            }
            Self::Set(text, patch) => {
                case.request.overrides = patch.or(&case.request.overrides);
                format!("Set {text}")
            }
        })
    }
}

/// The plan in which these machines go first. Unlike a deletion, that uses up no budget and heeds no protection.
pub(crate) fn plan_without(mut case: Case, nodes: &[Name]) -> Plan {
    let (mut leaving, mut homes) = (Vec::new(), BTreeMap::<Key, Name>::new());
    for node in nodes {
        let Some(machine) = case.cluster.machine(node) else { continue };
        leaving.push(Leaving { node: node.clone(), price: case.catalog.price_of(&machine.labels, &machine.capacity) });
        let returning = machine.pods.iter().filter(|pod| pod.needs_home() && pod.owner.is_some());
        let returning: Vec<Key> = returning.map(|pod| pod.key.clone()).collect();
        let unbound = case.edit_pods(returning, |pod| {
            (pod.node, pod.deleted_at) = (None, None);
            (pod.phase, pod.ready, pod.unschedulable) = (Phase::Pending, false, true);
        });
        homes.extend(unbound.into_iter().map(|pod| (pod, node.clone())));
        case.remove_machine(node);
    }
    let mut plan = case.plan();
    for moved in plan.steps.iter_mut().flat_map(|step| &mut step.moves).filter(|moved| moved.from.is_none()) {
        moved.from = homes.remove(&moved.pod);
    }
    for gone in leaving {
        plan.cost.before += gone.price.hourly - case.catalog.paid_for.get(&gone.node).copied().unwrap_or_default();
        plan.cost.estimated |= gone.price.estimated;
        plan.leaving.push(gone);
    }
    plan
}
