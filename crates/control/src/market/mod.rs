//! The catalog that plans use, and what launches, interruptions and prices have shown of the provider's offerings.

mod allocatable;
pub(crate) mod devices;
mod launches;
pub(crate) mod prices;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{
    Catalog, Claim, Cluster, Labels, Money, Node, NodePool, NodeTemplate, OfferingId, Operator, Outlooks, RESERVED,
    SPOT, SignedDuration, Timestamp, Types, keys,
};

use self::allocatable::Lessons;
use self::devices::Devices;
use self::launches::Launches;
use self::prices::{Prices, decay};
use crate::ids::{MachineId, PoolName};
use crate::outbox::Outbox;
use crate::pending::Pending;
use crate::replanner::Replanner;
use crate::view::View;
use crate::{Instance, NodePoolState};

/// An offering that had no capacity is not asked for again for this long.
const STOCK_OUT: SignedDuration = SignedDuration::from_mins(3);
/// No launch that only saves money takes an offering for this long after it had no capacity, or was interrupted.
const SHUNNING: SignedDuration = SignedDuration::from_hours(1);
/// How long the provider's choice of a dearer offering is respected.
const PASSED_OVER: SignedDuration = SignedDuration::from_hours(6);
const PRICE_REVIEW: SignedDuration = SignedDuration::from_hours(1);
/// The time over which interruptions are averaged.
const INTERRUPTION_MEMORY: SignedDuration = SignedDuration::from_hours(24);
/// Every offering starts with so many node-hours without an interruption.
const PRIOR_NODE_HOURS: f64 = 100.0;

/// A restart forgets all but the lessons, and the pauses in launching.
#[derive(Debug, Default)]
pub(crate) struct Market {
    /// The catalog as the provider gave it.
    listed: Arc<Catalog>,
    /// The catalog as nodes have corrected it, and without what is out of stock.
    offered: Arc<Catalog>,
    /// The catalog on offer, with the cluster's overlays and agreements.
    without_devices: Arc<Catalog>,
    /// That catalog with the devices that each pool's nodes will have.
    in_force: Arc<Catalog>,
    devices: Devices,
    prices: Prices,
    lessons: Lessons,
    launches: Launches,
    next_price_review: Timestamp,
    /// Until when each offering is left out of the catalog.
    stock_outs: BTreeMap<OfferingId, Timestamp>,
    shunned: BTreeMap<OfferingId, Timestamp>,
    /// When a pool last got no working node of an offering. That may be the fault of its image or its class, so it says
    /// nothing of other pools.
    failed_starts: BTreeMap<(PoolName, OfferingId), Timestamp>,
    /// Until when each failed start is left out of its pool's catalog.
    barred: BTreeMap<(PoolName, OfferingId), Timestamp>,
    /// What the provider chose instead of each offering, and until when that counts.
    passed_over: BTreeMap<OfferingId, (Money, Timestamp)>,
    /// A count that decays, and when it was that.
    interruptions: BTreeMap<OfferingId, (f64, Timestamp)>,
}

impl Market {
    /// Takes in the provider's catalog. Returns whether more than spot prices have changed.
    pub fn observe_catalog(&mut self, view: &View, catalog: Arc<Catalog>) -> bool {
        let is_alike = self.prices.observe(&self.listed, &catalog, view.now());
        self.listed = catalog;
        self.restock(view);
        !is_alike
    }

    /// Ends the stock-outs that are over, and has plans follow prices that have moved.
    pub fn tend(&mut self, view: &View, out: &mut Outbox, replanner: &mut Replanner, pending: &mut Pending) {
        let now = view.now();
        if !self.prices.is_empty() && out.poll(now, self.next_price_review) {
            self.next_price_review = now + PRICE_REVIEW;
            out.wake_at(self.next_price_review);
            if self.prices.take_notable_move(now) {
                replanner.invalidate();
            }
        }
        if self.stock_outs.values().chain(self.barred.values()).min().is_some_and(|until| out.poll(now, *until)) {
            self.restock(view);
            pending.reconsider(view);
            out.wake_at(now);
        }
    }

    /// Makes the catalog that plans use.
    pub fn restock(&mut self, view: &View) {
        let now = view.now();
        self.stock_outs.retain(|_, until| *until > now);
        self.shunned.retain(|_, until| *until > now);
        self.barred.retain(|_, until| *until > now);
        self.failed_starts.retain(|_, at| *at + SHUNNING > now);
        self.passed_over.retain(|_, (_, until)| *until > now);
        let mut catalog = self.listed.clone();
        self.lessons.apply(view, &mut catalog);
        for id in self.stock_outs.keys() {
            Arc::make_mut(&mut catalog).views_mut().for_each(|types| bar(types, id));
        }
        self.barred.keys().for_each(|(pool, id)| bar_in_pool(view, &mut catalog, pool, id));
        if !view.config().gates.reserved_capacity {
            for kind in Arc::make_mut(&mut catalog).views_mut().flat_map(|types| types.values_mut()) {
                Arc::make_mut(kind).offerings.iter_mut().for_each(|it| it.available &= *it.capacity_type != *RESERVED);
            }
        }
        (self.without_devices, self.offered) = (Arc::new(catalog.in_force(view.cluster())), catalog);
        self.in_force = self.with_devices(view.cluster(), self.without_devices.clone());
        self.devices.outdate(view);
    }

    /// Counts the devices again if that is due. Returns whether that changes what can be launched.
    pub fn recount_devices(&mut self, view: &View) -> Option<bool> {
        let has_new_offers = self.devices.recount(view, &self.without_devices)?;
        if has_new_offers {
            self.in_force = self.with_devices(view.cluster(), self.without_devices.clone());
        }
        Some(has_new_offers)
    }

    pub fn devices(&self) -> &Devices {
        &self.devices
    }

    pub fn devices_mut(&mut self) -> &mut Devices {
        &mut self.devices
    }

    /// The provider has none of these offerings.
    pub fn run_out_of(&mut self, view: &View, offerings: impl IntoIterator<Item = OfferingId>) {
        for id in offerings {
            self.stock_outs.insert(id.clone(), view.now() + STOCK_OUT);
            self.shunned.insert(id, view.now() + SHUNNING);
        }
        self.restock(view);
    }

    /// The provider has none of the offerings that the claim allows. Returns whether plans now avoid them.
    pub fn note_stock_out(&mut self, view: &View, claim: &Claim) -> bool {
        let offerings = offerings_for(view, &self.in_force, claim);
        // Claims that were made together fail together, and the first has emptied the catalog for the others.
        let listed = offerings_for(view, &self.listed, claim);
        let is_out = |id| self.stock_outs.contains_key(id) || self.barred.keys().any(|(_, barred)| barred == id);
        let is_avoided = !offerings.is_empty() || listed.iter().any(|(id, _)| is_out(id));
        match PoolName::among(&claim.labels).filter(|pool| self.listed.secluded_pools.contains(&pool.0)) {
            Some(pool) => self.bar_from(view, &pool, listed.iter().map(|(id, _)| id.clone())),
            None => self.run_out_of(view, offerings.into_iter().map(|(id, _)| id)),
        }
        is_avoided
    }

    /// The provider has launched a node with these labels for the claim.
    pub fn note_choice(&mut self, view: &View, claim: &Claim, labels: &Labels) {
        let (offerings, chosen) = (offerings_for(view, &self.in_force, claim), OfferingId::of(labels));
        let Some(&(_, paid)) = offerings.iter().find(|(id, _)| Some(id) == chosen.as_ref()) else { return };
        for (id, _) in offerings.into_iter().filter(|(_, price)| *price < paid) {
            self.passed_over.insert(id, (paid, view.now() + PASSED_OVER));
        }
    }

    /// The claim never got an instance, or that never became a working node.
    pub fn note_failed_start(&mut self, view: &View, pending: &mut Pending, claim: &Claim) {
        let Some(pool) = view.pool_of(claim) else { return };
        let silent = devices::unpublished(view, claim);
        if view.cluster().node_of(claim).is_some_and(|node| node.ready) {
            silent.iter().for_each(|driver| self.devices.expectations_mut().note_silence(view.cluster(), pool, driver));
        }
        let asked = || offerings_for(view, &self.in_force, claim).into_iter().map(|(id, _)| id).collect();
        let launched = OfferingId::of(&claim.labels).filter(|_| claim.provider_id.is_some());
        self.bar_from(view, &PoolName::of(pool), launched.map_or_else(asked, |id| vec![id]));
        pending.reconsider(view);
    }

    /// The provider takes back the claim's instance.
    pub fn note_interruption(&mut self, view: &View, claim: &Claim) {
        let Some(id) = OfferingId::of(&claim.labels) else { return };
        self.interruptions.insert(id.clone(), (self.interruptions(&id, view.now()) + 1.0, view.now()));
        self.run_out_of(view, [id]);
    }

    /// Corrects the catalog by what an initialized node has.
    pub fn learn_from(&mut self, view: &View, out: &mut Outbox, claim: &Claim, node: &Node) {
        if self.lessons.learn(view, out, &self.in_force, claim, node) {
            self.restock(view);
        }
    }

    pub fn launches(&self) -> &Launches {
        &self.launches
    }

    pub fn launches_mut(&mut self) -> &mut Launches {
        &mut self.launches
    }

    pub fn restore(&mut self, pool: &PoolName, state: &NodePoolState) {
        self.lessons.restore(pool, state);
        self.launches.restore(pool, state);
        self.devices.expectations_mut().restore(&pool.0, &state.devices);
    }

    pub fn save_into(&self, pool: &PoolName, state: &mut NodePoolState) {
        self.lessons.save_into(pool, state);
        self.launches.save_into(pool, state);
        state.devices = self.devices.expectations().save(&pool.0);
    }

    pub fn forget_lost_pools(&mut self, view: &View) {
        self.lessons.forget_lost_pools(view);
        self.launches.forget_lost_pools(view);
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.in_force
    }

    /// The catalog with what is left of reservations and commitments in this future.
    pub fn catalog_for(&self, future: &Cluster) -> Arc<Catalog> {
        match self.in_force.quotas.is_empty() {
            true => self.in_force.clone(),
            false => self.with_devices(future, Arc::new(self.offered.in_force(future))),
        }
    }

    /// That future's catalog without what has lately failed to start, except in pools that have a node to replace.
    pub fn voluntary_catalog_for(&self, view: &View, future: &Cluster) -> Arc<Catalog> {
        let (mut catalog, rules) = (self.catalog_for(future), view.rules());
        let must_go = |claim: &Arc<Claim>| {
            view.machine(&MachineId::of(claim)).is_some_and(|machine| rules.retirement(&machine).is_some())
        };
        for (pool, id) in self.failed_starts(view.now()).filter(|(pool, _)| !view.claims_of(pool).any(must_go)) {
            bar_in_pool(view, &mut catalog, pool, id);
        }
        catalog
    }

    /// The hourly price of a machine that has launched.
    pub fn price_of(&self, view: &View, id: &MachineId) -> Option<Money> {
        let claim = view.claim(id).filter(|claim| claim.provider_id.is_some())?;
        Some(self.in_force.price_of(&claim.labels, &claim.capacity).hourly)
    }

    /// The node that a claim which has not launched yet is likely to get: its first type's cheapest offering.
    pub fn expected_node<'a>(&'a self, view: &'a View, claim: &Claim) -> Option<NodeTemplate<'a>> {
        let cheapest = |nodes: Vec<_>| nodes.into_iter().min_by_key(|node: &NodeTemplate| node.offering.price.hourly);
        possible_nodes(view, &self.in_force, claim).find_map(cheapest)
    }

    /// Adds to a launched instance what NodeOverlays say of it.
    pub fn overlay(&self, view: &View, labels: &Labels, instance: &mut Instance) {
        let overlays = &view.cluster().overlays;
        let overlaid = self.in_force.offering_of(labels).filter(|_| !overlays.is_empty());
        let Some(((kind, offering), (plain_kind, plain))) = overlaid.zip(self.offered.offering_of(labels)) else {
            return;
        };
        if offering.price != plain.price && overlays.values().any(|overlay| overlay.price.is_some()) {
            instance.annotations.insert("karpenter.sh/price-overlay-applied", "true");
        }
        if kind.capacity != plain_kind.capacity {
            instance.annotations.insert("karpenter.sh/capacity-overlay-applied", "true");
            (instance.capacity, instance.allocatable) = (kind.capacity.clone(), kind.allocatable.without_devices());
        }
    }

    /// The heaviest pool above this one that an offering has failed within the hour.
    pub fn pool_out_of_stock(&self, view: &View, lighter: &NodePool) -> Option<PoolName> {
        let is_shunned = |id: OfferingId| self.shunned.get(&id).is_some_and(|until| *until > view.now());
        let has_failed = |pool: &&Arc<NodePool>| {
            let templates = pool.templates(&self.listed, &Labels::default());
            self.failed_starts(view.now()).any(|(own, _)| own.0 == pool.name)
                || templates.iter().any(|it| is_shunned(OfferingId::new(it.instance_type, it.offering)))
        };
        let heavier = view.cluster().pools.values().filter(|pool| pool.weight > lighter.weight);
        let is_troubled = !self.shunned.is_empty() || !self.failed_starts.is_empty();
        let failed = heavier.filter(|_| is_troubled).filter(has_failed);
        failed.max_by_key(|pool| pool.weight).map(|pool| PoolName::of(pool))
    }

    /// What a plan should know. A pending pod takes what it can get, so only `voluntary` launches shun anything.
    pub fn outlooks(&self, view: &View, voluntary: bool) -> Outlooks {
        let (now, mut outlooks) = (view.now(), Outlooks::new());
        for (id, usual) in self.prices.usual(now) {
            outlooks.entry(id.clone()).or_default().usual_price = Some(usual);
        }
        let mut node_hours: BTreeMap<OfferingId, f64> = BTreeMap::new();
        for node in view.cluster().nodes().values().filter(|node| node.labels.has(keys::CAPACITY_TYPE, SPOT)) {
            let Some((id, born)) = OfferingId::of(&node.labels).zip(node.created_at) else { continue };
            let hours = INTERRUPTION_MEMORY.as_secs_f64() / 3600.0 * (1.0 - decay(born, now, INTERRUPTION_MEMORY));
            *node_hours.entry(id).or_default() += hours;
        }
        for id in self.interruptions.keys() {
            let hours = PRIOR_NODE_HOURS + node_hours.get(id).unwrap_or(&0.0);
            outlooks.entry(id.clone()).or_default().hazard = self.interruptions(id, now) / hours;
        }
        for (id, _) in self.shunned.iter().filter(|(_, until)| voluntary && **until > now) {
            outlooks.entry(id.clone()).or_default().is_shunned = true;
        }
        for (id, (paid, _)) in self.passed_over.iter().filter(|(_, (_, until))| voluntary && *until > now) {
            outlooks.entry(id.clone()).or_default().least_price = *paid;
        }
        outlooks
    }

    /// When a launch that is shunned now may next be worth planning.
    pub fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        let passed_over = self.passed_over.values().map(|(_, until)| *until);
        let failed = self.failed_starts.values().map(|at| *at + SHUNNING);
        self.shunned.values().copied().chain(failed).chain(passed_over).filter(|until| *until > now).min()
    }

    fn with_devices(&self, cluster: &Cluster, mut catalog: Arc<Catalog>) -> Arc<Catalog> {
        if !self.devices.tally().is_empty() {
            self.devices.tally().offer(cluster, Arc::make_mut(&mut catalog));
        }
        catalog
    }

    /// The offerings have failed this pool, which says nothing of others.
    fn bar_from(&mut self, view: &View, pool: &PoolName, offerings: impl IntoIterator<Item = OfferingId>) {
        for key in offerings.into_iter().map(|id| (pool.clone(), id)) {
            self.barred.insert(key.clone(), view.now() + STOCK_OUT);
            self.failed_starts.insert(key, view.now());
        }
        self.restock(view);
    }

    fn failed_starts(&self, now: Timestamp) -> impl Iterator<Item = &(PoolName, OfferingId)> {
        self.failed_starts.iter().filter(move |(_, at)| **at + SHUNNING > now).map(|(key, _)| key)
    }

    fn interruptions(&self, offering: &OfferingId, now: Timestamp) -> f64 {
        self.interruptions.get(offering).map_or(0.0, |(count, at)| count * decay(*at, now, INTERRUPTION_MEMORY))
    }
}

/// The nodes that the provider could make of a claim, for each of its types in turn.
fn possible_nodes<'a>(
    view: &'a View,
    catalog: &'a Catalog,
    claim: &Claim,
) -> impl Iterator<Item = Vec<NodeTemplate<'a>>> {
    let pool = view.pool_of(claim);
    let wanted = || claim.requirements.iter().map(|wanted| &wanted.requirement);
    let types = wanted().rfind(|wanted| &*wanted.key == keys::INSTANCE_TYPE && wanted.operator == Operator::In);
    types.into_iter().flat_map(|types| &types.values).filter_map(move |name| {
        let (pool, kind) = (pool?, catalog.types_for(pool?).get(name)?);
        let available = kind.offerings.iter().filter(|offering| offering.available);
        let templates = available.filter_map(|offering| NodeTemplate::new(pool, kind, offering, &claim.labels));
        Some(templates.filter(|template| wanted().all(|wanted| wanted.matches(&template.labels))).collect())
    })
}

/// What the provider could launch for the claim. It never tries a type that is too small for the requests.
fn offerings_for(view: &View, catalog: &Catalog, claim: &Claim) -> Vec<(OfferingId, Money)> {
    let templates = possible_nodes(view, catalog, claim).flatten();
    let roomy = templates.filter(|node| claim.requests.fits(&node.instance_type.allocatable));
    roomy.map(|node| (OfferingId::new(node.instance_type, node.offering), node.offering.price.hourly)).collect()
}

fn bar_in_pool(view: &View, catalog: &mut Arc<Catalog>, pool: &PoolName, offering: &OfferingId) {
    if let Some(mut types) = view.pool(pool).map(|pool| catalog.types_for(pool).clone()) {
        bar(&mut types, offering);
        Arc::make_mut(catalog).by_pool.insert(pool.0.clone(), types);
    }
}

fn bar(types: &mut Types, id: &OfferingId) {
    for offering in types.get_mut(&id.instance_type).into_iter().flat_map(|kind| &mut Arc::make_mut(kind).offerings) {
        offering.available &= (&offering.zone, &offering.capacity_type) != (&id.zone, &id.capacity_type);
    }
}
