//! What launches, interruptions and prices have shown of the provider's offerings. A restart forgets it.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{
    Catalog, Claim, Cluster, DisruptionRules, Kind, Labels, Money, Name, NodePool, OfferingId, Outlooks, RESERVED,
    SPOT, SignedDuration, Timestamp, Types, keys,
};

use crate::outbox::about;
use crate::prices::{Prices, decay};
use crate::{Controller, Instance};

/// An offering that had no capacity is not asked for again for this long,
const STOCK_OUT: SignedDuration = SignedDuration::from_mins(3);
/// and no launch that only saves money takes it, or one that was interrupted, for this long.
const SHUNNING: SignedDuration = SignedDuration::from_hours(1);
/// How long the provider's choice of a dearer offering is respected.
const PASSED_OVER: SignedDuration = SignedDuration::from_hours(6);
const PRICE_REVIEW: SignedDuration = SignedDuration::from_hours(1);
/// The time over which interruptions are averaged.
const INTERRUPTION_MEMORY: SignedDuration = SignedDuration::from_hours(24);
/// Every offering starts with so many node-hours without an interruption.
const PRIOR_NODE_HOURS: f64 = 100.0;

#[derive(Debug, Default)]
pub(crate) struct Market {
    /// The catalog as the provider gave it.
    listed: Arc<Catalog>,
    /// The same as nodes have corrected it, and without what is out of stock.
    offered: Arc<Catalog>,
    prices: Prices,
    next_price_review: Timestamp,
    /// Until when each is left out of the catalog.
    stock_outs: BTreeMap<OfferingId, Timestamp>,
    shunned: BTreeMap<OfferingId, Timestamp>,
    /// Until when a pool shuns an offering of which it got no working node. That may be the fault of its image or its class, so it says
    /// nothing of other pools.
    failed_starts: BTreeMap<(Name, OfferingId), Timestamp>,
    /// Until when each of those is left out of its pool's catalog.
    benched: BTreeMap<(Name, OfferingId), Timestamp>,
    /// What the provider chose instead, and until when that counts.
    passed_over: BTreeMap<OfferingId, (Money, Timestamp)>,
    /// A count that decays, and when it was that.
    interruptions: BTreeMap<OfferingId, (f64, Timestamp)>,
}

impl Market {
    fn interruptions(&self, offering: &OfferingId, now: Timestamp) -> f64 {
        self.interruptions.get(offering).map_or(0.0, |(count, at)| count * decay(*at, now, INTERRUPTION_MEMORY))
    }

    /// When a launch that is shunned now may next be worth planning.
    pub fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        let passed_over = self.passed_over.values().map(|(_, until)| until);
        self.shunned
            .values()
            .chain(self.failed_starts.values())
            .chain(passed_over)
            .copied()
            .filter(|until| *until > now)
            .min()
    }
}

impl Controller {
    pub(crate) fn observe_catalog(&mut self, catalog: Arc<Catalog>) {
        let is_alike = self.market.prices.observe(&self.market.listed, &catalog, self.now);
        self.market.listed = catalog;
        self.restock();
        if !is_alike {
            self.observe_new_terms();
        }
    }

    pub(crate) fn tend_market(&mut self) {
        if !self.market.prices.is_empty() && self.out.is_due(self.now, self.market.next_price_review) {
            self.market.next_price_review = self.now + PRICE_REVIEW;
            self.out.wake_at(self.market.next_price_review);
            self.consolidation.stale |= self.market.prices.take_notable_move(self.now);
        }
        let bars = self.market.stock_outs.values().chain(self.market.benched.values());
        if bars.min().is_some_and(|until| self.out.is_due(self.now, *until)) {
            self.restock();
            self.reconsider_hopeless_pods();
            self.out.wake_at(self.now);
        }
    }

    /// Makes the catalog that plans use.
    pub(crate) fn restock(&mut self) {
        let (now, market) = (self.now, &mut self.market);
        market.stock_outs.retain(|_, until| *until > now);
        market.shunned.retain(|_, until| *until > now);
        market.benched.retain(|_, until| *until > now);
        market.failed_starts.retain(|_, until| *until > now);
        market.passed_over.retain(|_, (_, until)| *until > now);
        let mut catalog = market.listed.clone();
        self.apply_lessons(&mut catalog);
        for id in self.market.stock_outs.keys() {
            Arc::make_mut(&mut catalog).views_mut().for_each(|types| bar(types, id));
        }
        self.market.benched.keys().for_each(|(pool, id)| self.bar_in_pool(&mut catalog, pool, id));
        if !self.config.gates.reserved_capacity {
            for kind in Arc::make_mut(&mut catalog).views_mut().flat_map(|types| types.values_mut()) {
                Arc::make_mut(kind).offerings.iter_mut().for_each(|it| it.available &= *it.capacity_type != *RESERVED);
            }
        }
        (self.catalog, self.market.offered) = (Arc::new(catalog.in_force(&self.cluster)), catalog);
    }

    /// Takes from a plan's catalog what has lately failed to start, except in pools that have a node to replace.
    pub(crate) fn shun_failed_starts(&self, catalog: &mut Arc<Catalog>) {
        let mut failed = self.market.failed_starts.iter().filter(|(_, until)| **until > self.now).peekable();
        if failed.peek().is_none() {
            return;
        }
        let rules = DisruptionRules::new(&self.cluster, self.now);
        let must_go =
            |claim: &Arc<Claim>| self.cluster.machine(&claim.name).and_then(|it| rules.retirement(&it)).is_some();
        for ((pool, id), _) in failed.filter(|((pool, _), _)| !self.claims_of(pool).any(must_go)) {
            self.bar_in_pool(catalog, pool, id);
        }
    }

    fn bar_in_pool(&self, catalog: &mut Arc<Catalog>, pool: &Name, offering: &OfferingId) {
        if let Some(mut types) = self.cluster.pools.get(pool).map(|pool| catalog.types_for(pool).clone()) {
            bar(&mut types, offering);
            Arc::make_mut(catalog).by_pool.insert(pool.clone(), types);
        }
    }

    /// The claim's instance never became a working node.
    pub(crate) fn note_failed_start(&mut self, claim: &Claim) {
        let Some(key) = claim.labels.get(keys::NODE_POOL).cloned().zip(OfferingId::of(&claim.labels)) else { return };
        self.market.benched.insert(key.clone(), self.now + STOCK_OUT);
        self.market.failed_starts.insert(key, self.now + SHUNNING);
        self.restock();
        self.reconsider_hopeless_pods();
    }

    /// The catalog with what is left of reservations and commitments in this future.
    pub(crate) fn catalog_for(&self, future: &Cluster) -> Arc<Catalog> {
        if self.catalog.quotas.is_empty() {
            self.catalog.clone()
        } else {
            Arc::new(self.market.offered.in_force(future))
        }
    }

    /// Adds to a launched instance what NodeOverlays say of it.
    pub(crate) fn overlay(&self, labels: &Labels, instance: &mut Instance) {
        let overlaid = self.catalog.offering_of(labels).filter(|_| !self.cluster.overlays.is_empty());
        let Some(((kind, offering), (plain_kind, plain))) = overlaid.zip(self.market.offered.offering_of(labels))
        else {
            return;
        };
        if offering.price != plain.price && self.cluster.overlays.values().any(|overlay| overlay.price.is_some()) {
            instance.annotations.insert("karpenter.sh/price-overlay-applied", "true");
        }
        if kind.capacity != plain_kind.capacity {
            instance.annotations.insert("karpenter.sh/capacity-overlay-applied", "true");
            (instance.capacity, instance.allocatable) = (kind.capacity.clone(), kind.allocatable.clone());
        }
    }

    /// The provider has none of the offerings that the claim allows. Returns whether plans now avoid them.
    pub(crate) fn observe_stock_out(&mut self, claim: &Name) -> bool {
        let offerings: Vec<OfferingId> = self.offerings_of(claim).into_iter().map(|(id, _)| id).collect();
        // Claims that were made together fail together, and the first has emptied the catalog for the others.
        let listed = self.offerings_in(&self.market.listed, claim);
        let is_avoided = !offerings.is_empty() || listed.iter().any(|(id, _)| self.market.stock_outs.contains_key(id));
        self.run_out_of(offerings);
        is_avoided
    }

    pub(crate) fn run_out_of(&mut self, offerings: Vec<OfferingId>) {
        for id in offerings {
            self.market.stock_outs.insert(id.clone(), self.now + STOCK_OUT);
            self.market.shunned.insert(id, self.now + SHUNNING);
        }
        self.restock();
        self.reconsider_hopeless_pods();
    }

    /// The provider has launched a node with these labels for the claim.
    pub(crate) fn observe_choice(&mut self, claim: &Name, labels: &Labels) {
        let (offerings, chosen) = (self.offerings_of(claim), OfferingId::of(labels));
        let Some(&(_, paid)) = offerings.iter().find(|(id, _)| Some(id) == chosen.as_ref()) else { return };
        for (id, _) in offerings.into_iter().filter(|(_, price)| *price < paid) {
            self.market.passed_over.insert(id, (paid, self.now + PASSED_OVER));
        }
    }

    /// Deletes the claim, which drains its node and has room found for the pods.
    pub(crate) fn observe_interruption(&mut self, provider_id: &Name) {
        let Some(claim) = self.claim_by_instance(provider_id).filter(|it| !self.is_leaving(&it.name)) else { return };
        if let Some(id) = OfferingId::of(&claim.labels) {
            let count = self.market.interruptions(&id, self.now) + 1.0;
            self.market.interruptions.insert(id.clone(), (count, self.now));
            self.market.shunned.insert(id.clone(), self.now + SHUNNING);
            self.market.stock_outs.insert(id, self.now + STOCK_OUT);
            self.restock();
        }
        self.out.warn("SpotInterrupted", about(Kind::Claim, &claim.name), "the provider takes it back".to_owned());
        self.interrupt(&claim.name, "spot_interrupted");
    }

    /// The heaviest pool above this one that an offering has failed within the hour.
    pub(crate) fn pool_out_of_stock(&self, lighter: &NodePool) -> Option<Name> {
        let is_shunned = |id: OfferingId| self.market.shunned.get(&id).is_some_and(|until| *until > self.now);
        let has_failed = |pool: &&Arc<NodePool>| {
            let templates = pool.templates(&self.market.listed, &Labels::default());
            self.market.failed_starts.iter().any(|((own, _), until)| *own == pool.name && *until > self.now)
                || templates.iter().any(|it| is_shunned(OfferingId::new(it.instance_type, it.offering)))
        };
        let heavier = self.cluster.pools.values().filter(|pool| pool.weight > lighter.weight);
        let is_troubled = !self.market.shunned.is_empty() || !self.market.failed_starts.is_empty();
        let failed = heavier.filter(|_| is_troubled).filter(has_failed);
        failed.max_by_key(|pool| pool.weight).map(|pool| pool.name.clone())
    }

    /// What a plan should know. A pending pod takes what it can get, so only `voluntary` launches shun anything.
    pub(crate) fn outlooks(&self, voluntary: bool) -> Outlooks {
        let (now, market, mut outlooks) = (self.now, &self.market, Outlooks::new());
        for (id, usual) in market.prices.usual(now) {
            outlooks.entry(id.clone()).or_default().usual_price = Some(usual);
        }
        let mut node_hours: BTreeMap<OfferingId, f64> = BTreeMap::new();
        for node in self.cluster.nodes().values().filter(|node| node.labels.has(keys::CAPACITY_TYPE, SPOT)) {
            let Some((id, born)) = OfferingId::of(&node.labels).zip(node.created_at) else { continue };
            let hours = INTERRUPTION_MEMORY.as_secs_f64() / 3600.0 * (1.0 - decay(born, now, INTERRUPTION_MEMORY));
            *node_hours.entry(id).or_default() += hours;
        }
        for id in market.interruptions.keys() {
            let hours = PRIOR_NODE_HOURS + node_hours.get(id).unwrap_or(&0.0);
            outlooks.entry(id.clone()).or_default().hazard = market.interruptions(id, now) / hours;
        }
        for (id, _) in market.shunned.iter().filter(|(_, until)| voluntary && **until > now) {
            outlooks.entry(id.clone()).or_default().is_shunned = true;
        }
        for (id, (paid, _)) in market.passed_over.iter().filter(|(_, (_, until))| voluntary && *until > now) {
            outlooks.entry(id.clone()).or_default().least_price = *paid;
        }
        outlooks
    }

    fn offerings_of(&self, claim: &Name) -> Vec<(OfferingId, Money)> {
        self.offerings_in(&self.catalog, claim)
    }

    /// What the provider could launch for the claim. It never tries a type that is too small for the requests.
    fn offerings_in(&self, catalog: &Catalog, claim: &Name) -> Vec<(OfferingId, Money)> {
        let Some(claim) = self.cluster.claims().get(claim) else { return Vec::new() };
        let templates = self.possible_nodes(catalog, claim).flatten();
        let roomy = templates.filter(|node| claim.requests.fits(&node.instance_type.allocatable));
        roomy.map(|node| (OfferingId::new(node.instance_type, node.offering), node.offering.price.hourly)).collect()
    }
}

fn bar(types: &mut Types, id: &OfferingId) {
    for offering in types.get_mut(&id.instance_type).into_iter().flat_map(|kind| &mut Arc::make_mut(kind).offerings) {
        offering.available &= (&offering.zone, &offering.capacity_type) != (&id.zone, &id.capacity_type);
    }
}
