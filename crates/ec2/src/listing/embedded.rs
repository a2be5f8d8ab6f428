//! Listings and prices from the embedded data.

use std::collections::BTreeMap;

use tenon_model::{Catalog, Labels, Name, Price};

use super::data::{self, PriceList, Region};
use super::{DEFAULT_REGION, Listed, Listing, Overhead, Zone};

/// The median by which the types released since the embedded prices cost more than older ones of their shape. Without
/// it, a type would be launched because its price is not known.
const NEW_TYPE_PREMIUM: f64 = 1.3;
const NEW_DEVICE_PREMIUM: f64 = 2.0;

impl Listing {
    /// The regions that have embedded prices.
    pub fn embedded_regions() -> Vec<&'static str> {
        PriceList::embedded().region_names().collect()
    }

    /// The embedded listing of a region, with the zones under the names that `known` gives them. A region that is not
    /// embedded borrows the types and prices of the default one, and is taken to sell them all in each known zone.
    pub fn embedded(region: &str, known: &[Zone]) -> Listing {
        let mut listing = Self::as_embedded(region, known);
        listing.fill_prices();
        listing
    }

    fn as_embedded(region: &str, known: &[Zone]) -> Listing {
        let list = PriceList::embedded();
        let (source, is_own) = source(&list, region);
        let is_borrowed = !is_own && !known.is_empty();
        let mut zones = if is_borrowed { known.to_vec() } else { named(&source.zones, known) };
        let mut shapes = data::shapes();
        let listed = source.offers.iter().filter_map(|offer| {
            let selling = zones.iter().enumerate().filter(|(at, _)| is_borrowed || offer.is_in(*at));
            Some(Listed {
                shape: shapes.remove(offer.instance_type)?,
                zones: selling.map(|(_, zone)| zone.name.clone()).collect(),
                on_demand: offer.dollars,
                estimated: offer.is_repaired() || !is_own,
                spot: BTreeMap::new(),
            })
        });
        let types = listed.collect();
        zones.sort();
        Listing { region: region.to_owned(), date: list.date.to_owned(), zones, types, ..Listing::default() }
    }

    /// Gives each type without an on-demand price the embedded one or, failing that, an estimate from the types of the
    /// nearest shape. Left without, it could not be launched, and its nodes would seem to have left the catalog.
    pub fn fill_prices(&mut self) {
        if self.types.iter().all(|listed| listed.on_demand.is_some()) {
            return;
        }
        // Another partition may quote in another currency, so its own prices are the better guide.
        let is_quoted =
            !Self::embedded_regions().contains(&&*self.region) && self.types.iter().any(|it| it.on_demand.is_some());
        let mut reference = if is_quoted { self.clone() } else { Listing::as_embedded(&self.region, &[]) };
        reference.types.retain(|listed| listed.on_demand.is_some());
        reference.zones.truncate(1);
        reference.types.iter_mut().for_each(|listed| listed.shape.spot = false);
        let overhead = Overhead::default();
        let reference: Catalog = reference.catalog([], &overhead);
        for listed in self.types.iter_mut().filter(|listed| listed.on_demand.is_none()) {
            let own = reference.types.get(&Name::from(&*listed.shape.name)).and_then(|kind| kind.offerings.first());
            let price = own.map(|offering| offering.price).unwrap_or_else(|| {
                let shape = &listed.shape;
                let alike = reference.price_of(&Labels::default(), &shape.capacity(&Default::default(), &overhead));
                let premium =
                    if shape.gpus.is_some() || shape.neuron.is_some() { NEW_DEVICE_PREMIUM } else { NEW_TYPE_PREMIUM };
                Price { hourly: alike.hourly.times(premium), estimated: true }
            });
            (listed.on_demand, listed.estimated) = (Some(price.hourly.dollars()), price.estimated);
        }
    }
}

/// The region's data and true, or else the default region's and false.
fn source(list: &PriceList<'static>, region: &str) -> (Region<'static>, bool) {
    match list.region(region) {
        Some(own) => (own, true),
        None => (list.region(DEFAULT_REGION).expect("the default region is embedded"), false),
    }
}

/// The zones under the names that this account gives them. `listed` has IDs and another account's names.
fn named(listed: &[(&str, &str)], known: &[Zone]) -> Vec<Zone> {
    let by_id = |id: &str| known.iter().find(|zone| zone.id.as_deref() == Some(id));
    let is_free = |name: &str| !listed.iter().any(|(id, _)| by_id(id).is_some_and(|taken| *taken.name == *name));
    let mut displaced = listed.iter().filter(|(id, name)| by_id(id).is_some() && is_free(name)).map(|(_, name)| *name);
    let name = |&(id, usual): &(&str, &str)| match by_id(id) {
        Some(zone) => zone.clone(),
        None if is_free(usual) => Zone { name: usual.into(), id: Some(id.into()) },
        None => Zone { name: displaced.next().unwrap_or(usual).into(), id: Some(id.into()) },
    };
    listed.iter().map(name).collect()
}
