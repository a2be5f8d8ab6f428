//! What nodes turn out to have, where that is less than the catalog says.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{Catalog, Claim, Name, Node, NodePool, SignedDuration, keys};

use crate::NodePoolState;
use crate::ids::{PoolName, about_node};
use crate::outbox::Outbox;
use crate::state::{Lesson, Totals};
use crate::view::View;

/// Other resources depend on a device plugin, which may be late.
const LEARNED: [&str; 4] = ["cpu", "memory", "pods", "ephemeral-storage"];
/// Images change without their node class doing so.
const MEMORY: SignedDuration = SignedDuration::from_hours(60 * 24);

/// What each pool has learned of each instance type.
#[derive(Debug, Default)]
pub(super) struct Lessons(BTreeMap<PoolName, BTreeMap<Name, Lesson>>);

impl Lessons {
    /// Returns whether the node had less than the catalog says. A drifted one says nothing of the next launch.
    pub fn learn(&mut self, view: &View, out: &mut Outbox, catalog: &Catalog, claim: &Claim, node: &Node) -> bool {
        let pool = view.pool_of(claim).filter(|pool| pool.node_class == claim.node_class && !claim.is("Drifted"));
        let Some((pool, name)) = pool.zip(claim.labels.well_known(keys::INSTANCE_TYPE)) else { return false };
        let Some(kind) = catalog.types_for(pool).get(name) else { return false };
        let found = LEARNED.into_iter().map(|resource| (resource, node.allocatable.get(resource)));
        let short = found.filter(|(resource, amount)| (1..kind.allocatable.get(resource)).contains(amount));
        let mut amounts: Totals = short.map(|(resource, amount)| (resource.into(), amount)).collect();
        if amounts.is_empty() {
            return false;
        }
        let names: Vec<&str> = amounts.keys().map(|resource| &**resource).collect();
        let message = format!("{name} has less {} than the catalog says; plans now go by that", names.join(" and "));
        out.info("AllocatableLearned", about_node(&node.name), message);
        let (class, at) = (class_version(view, pool), view.now());
        let known = self.0.entry(PoolName::of(pool)).or_default();
        known.retain(|_, lesson| lesson.class == class && lesson.at + MEMORY > at);
        for (resource, amount) in known.remove(name).into_iter().flat_map(|lesson| lesson.amounts) {
            amounts.entry(resource).or_insert(amount);
        }
        known.insert(name.clone(), Lesson { class, at, amounts });
        true
    }

    /// Applies to each pool what any pool of its class has learned.
    pub fn apply(&self, view: &View, catalog: &mut Arc<Catalog>) {
        for pool in view.cluster().pools.values() {
            let class = class_version(view, pool);
            let holds = |lesson: &Lesson| lesson.class == class && lesson.at.duration_until(view.now()) < MEMORY;
            let lessons: Vec<_> = self.0.values().flatten().filter(|(_, lesson)| holds(lesson)).collect();
            if lessons.is_empty() {
                continue;
            }
            let mut types = catalog.types_for(pool).clone();
            for (name, lesson) in lessons {
                let Some(kind) = types.get_mut(name).map(Arc::make_mut) else { continue };
                for (resource, amount) in &lesson.amounts {
                    kind.allocatable.set(resource, kind.allocatable.get(resource).min(*amount));
                }
            }
            Arc::make_mut(catalog).by_pool.insert(pool.name.clone(), types);
        }
    }

    pub fn restore(&mut self, pool: &PoolName, state: &NodePoolState) {
        self.0.insert(pool.clone(), state.allocatable.clone());
    }

    pub fn save_into(&self, pool: &PoolName, state: &mut NodePoolState) {
        state.allocatable = self.0.get(pool).cloned().unwrap_or_default();
    }

    pub fn forget_lost_pools(&mut self, view: &View) {
        self.0.retain(|pool, _| view.pool(pool).is_some());
    }
}

fn class_version(view: &View, pool: &NodePool) -> (Name, i64) {
    let name = &pool.node_class.name;
    (name.clone(), view.cluster().node_classes.get(name).map_or(0, |class| class.generation))
}
