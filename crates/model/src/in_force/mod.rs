//! From what a provider lists to what plans go by.

mod commitments;
mod observed;
mod overlays;
mod topology;

use std::sync::Arc;

use self::commitments::Ledger;
use crate::catalog::standard_key;
use crate::{Catalog, Cluster, InstanceType, Name, NodePool, Requirement, keys};

impl Catalog {
    /// This catalog under the cluster's overlays, discounts and commitments, with the memory and the topology labels
    /// that its nodes show, and with what they use taken from the quotas.
    ///
    /// It is for a provider's catalog: a second call would discount twice.
    pub fn in_force(&self, cluster: &Cluster) -> Catalog {
        let mut catalog = self.clone();
        // Commitments are measured in list prices, so they go first.
        let ledger = Ledger::draw_up(&catalog, cluster);
        catalog.committed = ledger.cost(&catalog);
        ledger.offer_rest(&mut catalog);
        catalog.discount(cluster);
        catalog.overlay(cluster);
        catalog.raise_memory(cluster);
        catalog.learn_topology(cluster);
        for (machine, share) in &ledger.covered {
            let price = catalog.price_of(&machine.labels, &machine.capacity).hourly;
            catalog.paid_for.insert(machine.name.clone(), price.times(*share));
        }
        catalog
    }

    /// What the reader of a plan should know of the cluster's overlays and commitments.
    pub fn notes_on_terms(&self, cluster: &Cluster) -> Vec<String> {
        let conflicts = self.overlay_conflicts(cluster).into_iter().map(|(loser, winner)| {
            format!("NodeOverlay {loser} has no effect: {winner} has the same weight and sets the same thing.")
        });
        conflicts.chain(Ledger::draw_up(self, cluster).notes(self)).collect()
    }

    fn discount(&mut self, cluster: &Cluster) {
        let mut discounts: Vec<_> = cluster.agreements.values().flat_map(|agreement| &agreement.discounts).collect();
        if discounts.is_empty() {
            return;
        }
        discounts.sort_by(|a, b| a.share.total_cmp(&b.share));
        for kind in self.views_mut().flat_map(|types| types.values_mut()) {
            let listed = kind.clone();
            for discount in &discounts {
                for at in matching(&listed, &discount.requirements, None) {
                    let price = listed.offerings[at].price.hourly.times(1.0 - discount.share);
                    Arc::make_mut(kind).offerings[at].price.hourly = price;
                }
            }
        }
    }
}

/// The positions of the type's offerings whose nodes would meet the requirements, in this pool or in none.
fn matching(kind: &InstanceType, requirements: &[Requirement], pool: Option<&NodePool>) -> impl Iterator<Item = usize> {
    // The type's own labels rule out most, without a look at each offering.
    let is_candidate = requirements
        .iter()
        .all(|wanted| kind.labels.get(standard_key(&wanted.key)).is_none_or(|value| wanted.accepts(Some(value))));
    (0..if is_candidate { kind.offerings.len() } else { 0 }).filter(move |at| {
        requirements.iter().all(|wanted| {
            let value = kind.label(&kind.offerings[*at], &wanted.key).or_else(|| pool_label(pool?, &wanted.key));
            wanted.accepts(value.map(|value| &**value))
        })
    })
}

fn pool_label<'a>(pool: &'a NodePool, key: &str) -> Option<&'a Name> {
    if key == keys::NODE_POOL { Some(&pool.name) } else { pool.labels.get(key) }
}
