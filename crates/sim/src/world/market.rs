//! What the cloud sells, at what price, and what the nodes cost.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use tenon_control::Event;
use tenon_model::{Catalog, Cluster, InstanceType, Money, Name, Node, Offering, OfferingId, SignedDuration, Timestamp};

use super::agenda::Task;
use super::{Chance, World};
use crate::{NewPrice, Offerings, Options};

const PRICE_INTERVAL: SignedDuration = SignedDuration::from_hours(1);

pub struct Market {
    /// With today's prices. It does not show stock-outs: only a launch finds them.
    pub catalog: Arc<Catalog>,
    /// The same under the cluster's overlays and discounts.
    billed: Catalog,
    /// What all nodes cost an hour.
    pub bill: Money,
    charges: BTreeMap<Name, Money>,
    /// What commitments cost, less the prices that they cover.
    prepayment: Money,
    original: Arc<Catalog>,
    /// For each offering, in the catalog's order.
    quotes: Vec<(OfferingId, Quote)>,
    stock_outs: Vec<(Offerings, Timestamp)>,
    rng: ChaCha8Rng,
}

struct Quote {
    original: Money,
    list: Money,
    /// What the wander multiplies it by.
    factor: f64,
}

impl Market {
    pub fn new(catalog: Catalog, cluster: &Cluster, options: &Options) -> Self {
        let (catalog, mut seen) = (Arc::new(catalog), BTreeSet::new());
        let quote = |(kind, offering): (&InstanceType, &Offering)| {
            (
                OfferingId::new(kind, offering),
                Quote { original: offering.price.hourly, list: offering.price.hourly, factor: 1.0 },
            )
        };
        Self {
            billed: catalog.in_force(cluster),
            bill: Money::ZERO,
            charges: BTreeMap::new(),
            prepayment: Money::ZERO,
            original: catalog.clone(),
            quotes: offerings(&catalog).map(quote).filter(|(id, _)| seen.insert(id.clone())).collect(),
            stock_outs: Vec::new(),
            rng: Chance::Prices.stream(options),
            catalog,
        }
    }

    pub fn sells(&self, wanted: &Offerings) -> bool {
        self.quotes.iter().any(|(id, _)| wanted.include(id))
    }

    pub fn run_out_of(&mut self, offerings: Offerings, now: Timestamp, length: SignedDuration) {
        self.stock_outs.retain(|(_, until)| *until > now);
        self.stock_outs.push((offerings, now.checked_add(length).unwrap_or(Timestamp::MAX)));
    }

    pub fn has_stock(&self, offering: &OfferingId, now: Timestamp) -> bool {
        !self.stock_outs.iter().any(|(out, until)| *until > now && out.include(offering))
    }

    pub fn leave_out_what_lacks_stock(&self, catalog: &mut Catalog, now: Timestamp) {
        for kind in catalog.views_mut().flat_map(|types| types.values_mut()) {
            let is_sold_out = |at: &usize| !self.has_stock(&OfferingId::new(kind, &kind.offerings[*at]), now);
            for at in (0..kind.offerings.len()).filter(is_sold_out).collect::<Vec<_>>() {
                Arc::make_mut(kind).offerings[at].available = false;
            }
        }
    }

    pub fn charge_for(&mut self, node: &Node) {
        let price = self.billed.price_of(&node.labels, &node.capacity).hourly;
        self.bill += price - self.charges.insert(node.name.clone(), price).unwrap_or_default();
    }

    /// Draws the commitments down anew, now that the nodes have changed.
    pub fn charge_for_commitments(&mut self, cluster: &Cluster) {
        if self.billed.committed > Money::ZERO {
            let terms = self.catalog.in_force(cluster);
            let covered = cluster.nodes().keys().filter_map(|node| terms.paid_for.get(node)).copied().sum();
            let prepayment = terms.committed - covered;
            self.bill += prepayment - std::mem::replace(&mut self.prepayment, prepayment);
        }
    }

    pub fn stop_charging_for(&mut self, node: &Name) {
        self.bill -= self.charges.remove(node).unwrap_or_default();
    }
}

impl World {
    pub(super) fn set_list_price(&mut self, which: &Offerings, price: NewPrice) {
        for (id, quote) in &mut self.market.quotes {
            if which.include(id) {
                quote.list = match price {
                    NewPrice::Hourly(hourly) => hourly,
                    NewPrice::Times(factor) => quote.original.times(factor),
                };
            }
        }
        self.announce_prices();
    }

    pub(super) fn move_prices_later(&mut self) {
        if self.options.price_wander > 0.0 {
            self.after(PRICE_INTERVAL, Task::MovePrices);
        }
    }

    /// A random walk that stays within the band, and can go from its middle to an edge in one step.
    pub(super) fn move_prices(&mut self) {
        let (band, market) = (self.options.price_wander, &mut self.market);
        for (offering, quote) in &mut market.quotes {
            if &*offering.capacity_type == "spot" {
                quote.factor = (quote.factor + market.rng.random_range(-band..=band)).clamp(1.0 - band, 1.0 + band);
            }
        }
        self.announce_prices();
        self.move_prices_later();
    }

    fn announce_prices(&mut self) {
        let mut catalog = Catalog::clone(&self.market.original);
        let quotes: BTreeMap<&OfferingId, &Quote> = self.market.quotes.iter().map(|(id, quote)| (id, quote)).collect();
        for kind in catalog.views_mut().flat_map(|types| types.values_mut()).map(Arc::make_mut) {
            for at in 0..kind.offerings.len() {
                let Quote { original, list, factor } = quotes[&OfferingId::new(kind, &kind.offerings[at])];
                // A node class may have its own price, as for Windows.
                let price = &mut kind.offerings[at].price.hourly;
                *price = (*price - *original + *list).times(*factor);
            }
        }
        (self.market.billed, self.market.catalog) = (catalog.in_force(&self.cluster), Arc::new(catalog));
        self.cluster.nodes().values().for_each(|node| self.market.charge_for(node));
        self.market.charge_for_commitments(&self.cluster);
        self.publish(Event::Catalog(self.market.catalog.clone()));
    }
}

/// Those of every view.
fn offerings(catalog: &Catalog) -> impl Iterator<Item = (&InstanceType, &Offering)> {
    let kinds = [&catalog.types].into_iter().chain(catalog.by_class.values()).chain(catalog.by_pool.values());
    kinds
        .flat_map(|types| types.values())
        .flat_map(|kind| kind.offerings.iter().map(move |offering| (&**kind, offering)))
}
