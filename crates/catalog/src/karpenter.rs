//! The catalog beside a Karpenter: what is known without credentials, corrected by Karpenter's own metrics.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use regex_lite::Regex;
use tenon_model::{Catalog, Cluster, MAX_PRICE, Money, OfferingId, Price, RESERVED};

use crate::ec2::COMPUTE_TYPE;
use crate::observed::shown_types;

const SERIES: &str = "karpenter_cloudprovider_instance_type_offering_";

/// What Karpenter says of each offering.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Quotes(BTreeMap<OfferingId, Quote>);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Quote {
    price: Option<Money>,
    is_available: bool,
}

impl Quotes {
    /// Those on a page of Karpenter's metrics. A replica that does not lead has none.
    pub fn read(page: &str) -> Self {
        static SAMPLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^(\w+)\{(.*)\} (\S+)").expect("a pattern"));
        static LABEL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"(\w+)="([^"]*)""#).expect("a pattern"));
        let mut quotes: BTreeMap<OfferingId, Quote> = BTreeMap::new();
        for sample in page.lines().filter_map(|line| SAMPLE.captures(line.strip_prefix(SERIES)?)) {
            let (_, [series, labels, value]) = sample.extract();
            let labels: BTreeMap<_, _> = LABEL.captures_iter(labels).map(|it| it.extract().1.into()).collect();
            let named =
                ["instance_type", "zone", "capacity_type"].map(|key| labels.get(key).map(|it: &&str| (*it).into()));
            let ([Some(instance_type), Some(zone), Some(capacity_type)], Ok(value)) = (named, value.parse::<f64>())
            else {
                continue;
            };
            let quote = quotes.entry(OfferingId { instance_type, zone, capacity_type }).or_default();
            match series {
                "available" => quote.is_available = value > 0.0,
                // Karpenter writes 0 for a price that it lacks.
                "price_estimate" if value > 0.0 && value <= MAX_PRICE => quote.price = Some(Money::from_dollars(value)),
                _ => {}
            }
        }
        Self(quotes)
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Adds the types that only the cluster's nodes show, and takes Karpenter's word for prices and stock. The estimates
/// that remain are guesses.
pub fn beside_karpenter(mut catalog: Catalog, cluster: &Cluster, quotes: &Quotes) -> Catalog {
    for kind in shown_types(cluster, &catalog, |name| !catalog.types.contains_key(name)).into_iter().map(Arc::new) {
        catalog.views_mut().for_each(|types| drop(types.insert(kind.name.clone(), kind.clone())));
    }
    let kinds = catalog.views_mut().flat_map(|types| types.values_mut());
    // Auto Mode has a Karpenter of its own, and a fee that no metric includes.
    for kind in kinds.filter(|kind| !quotes.is_empty() && kind.labels.get(COMPUTE_TYPE).is_none()) {
        let ids: Vec<OfferingId> = kind.offerings.iter().map(|offering| OfferingId::new(kind, offering)).collect();
        for (offering, id) in Arc::make_mut(kind).offerings.iter_mut().zip(ids) {
            let quote = quotes.0.get(&id).copied().unwrap_or_default();
            if *offering.capacity_type != *RESERVED {
                offering.available &= quote.is_available;
                offering.price = quote.price.map_or(offering.price, |hourly| Price { hourly, estimated: false });
            }
        }
    }
    Catalog { has_guesses: true, ..catalog }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn karpenters_prices_and_stock_replace_the_listed_ones() {
        let page = [
            ("available", "us-east-1a", "1"),
            ("price_estimate", "us-east-1a", "3.25e-02"),
            ("available", "us-east-1b", "0"),
            ("available", "us-east-1c", "1"),
            ("price_estimate", "us-east-1c", "0"),
        ]
        .map(|(series, zone, value)| {
            format!(r#"{SERIES}{series}{{capacity_type="spot",instance_type="m5.large",zone="{zone}"}} {value}"#)
        });
        let (cluster, quotes) = (Cluster::default(), Quotes::read(&page.join("\r\n")));
        let catalog = beside_karpenter(crate::for_cluster(&cluster).0, &cluster, &quotes);

        let on_sale = catalog.types.values().flat_map(|kind| &kind.offerings).filter(|offering| offering.available);
        let [quoted, guessed] = on_sale.collect::<Vec<_>>()[..] else { panic!("expected the two that are in stock") };
        assert_eq!(quoted.price, Price { hourly: Money::from_dollars(0.0325), estimated: false });
        assert!(*guessed.zone == *"us-east-1c" && guessed.price.estimated && guessed.price.hourly > Money::ZERO);
        assert!(Quotes::read("# HELP karpenter_nodes_total\nkarpenter_nodes_total 3").is_empty());
    }
}
