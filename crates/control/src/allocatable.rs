//! What nodes turn out to have, where that is less than the catalog says.

use std::sync::Arc;

use tenon_model::{Catalog, Claim, Kind, Name, Node, NodePool, SignedDuration, keys};

use crate::Controller;
use crate::outbox::about;
use crate::state::{Lesson, Totals};

/// Others depend on a device plugin, which may be late.
const LEARNED: [&str; 4] = ["cpu", "memory", "pods", "ephemeral-storage"];
/// Images change without their node class doing so.
const MEMORY: SignedDuration = SignedDuration::from_hours(60 * 24);

impl Controller {
    pub(crate) fn learn_from_fleet(&mut self) {
        let initialized = self.cluster.claims().values().filter(|claim| claim.is("Initialized"));
        let fleet = initialized.filter_map(|claim| Some((claim.clone(), self.cluster.node_of(claim)?.clone())));
        fleet.collect::<Vec<_>>().iter().for_each(|(claim, node)| self.learn_from(claim, node));
    }

    /// A drifted node says nothing of those that would be launched now.
    pub(crate) fn learn_from(&mut self, claim: &Claim, node: &Node) {
        let pool = self.pool_of(claim).filter(|pool| pool.node_class == claim.node_class && !claim.is("Drifted"));
        let Some((pool, name)) = pool.cloned().zip(claim.labels.well_known(keys::INSTANCE_TYPE)) else { return };
        let Some(kind) = self.catalog.types_for(&pool).get(name) else { return };
        let found = LEARNED.into_iter().map(|resource| (resource, node.allocatable.get(resource)));
        let short = found.filter(|(resource, amount)| (1..kind.allocatable.get(resource)).contains(amount));
        let mut amounts: Totals = short.map(|(resource, amount)| (resource.into(), amount)).collect();
        if amounts.is_empty() {
            return;
        }
        let names: Vec<&str> = amounts.keys().map(|resource| &**resource).collect();
        let message = format!("{name} has less {} than the catalog says; plans now go by that", names.join(" and "));
        self.out.info("AllocatableLearned", about(Kind::Node, &node.name), message);
        let (class, at) = (self.class_version(&pool), self.now);
        let known = &mut self.pace(&pool.name).state.allocatable;
        known.retain(|_, lesson| lesson.class == class && lesson.at + MEMORY > at);
        for (resource, amount) in known.remove(name).into_iter().flat_map(|lesson| lesson.amounts) {
            amounts.entry(resource).or_insert(amount);
        }
        known.insert(name.clone(), Lesson { class, at, amounts });
        self.restock();
    }

    /// Applies to each pool what any pool of its class has learned.
    pub(crate) fn apply_lessons(&self, catalog: &mut Arc<Catalog>) {
        for pool in self.cluster.pools.values() {
            let class = self.class_version(pool);
            let lessons = self.paces.values().flat_map(|pace| &pace.state.allocatable);
            let holds = |lesson: &Lesson| lesson.class == class && lesson.at.duration_until(self.now) < MEMORY;
            let lessons: Vec<_> = lessons.filter(|(_, lesson)| holds(lesson)).collect();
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

    fn class_version(&self, pool: &NodePool) -> (Name, i64) {
        let name = &pool.node_class.name;
        (name.clone(), self.cluster.node_classes.get(name).map_or(0, |class| class.generation))
    }
}
