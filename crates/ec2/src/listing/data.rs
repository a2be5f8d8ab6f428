//! The embedded files, which `scripts/ec2_*.py` write. Their rows are arrays, in the order of the fields.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::Shape;

const VALID: &str = "the tests read every embedded row";

/// Every region, still unread.
#[derive(Deserialize)]
pub(super) struct PriceList<'a> {
    pub date: &'a str,
    #[serde(borrow)]
    regions: BTreeMap<&'a str, &'a RawValue>,
}

#[derive(Deserialize)]
pub(super) struct Region<'a> {
    /// Each zone's ID, and its name in one sample account.
    #[serde(borrow)]
    pub zones: Vec<(&'a str, &'a str)>,
    pub offers: Vec<Offer<'a>>,
}

#[derive(Deserialize)]
pub(super) struct Offer<'a> {
    pub instance_type: &'a str,
    /// The hourly price on demand, unless the type is newer than the prices.
    pub dollars: Option<f64>,
    /// A bit for each of the region's zones.
    zones: u32,
    repaired: u8,
}

impl PriceList<'static> {
    pub fn embedded() -> Self {
        serde_json::from_str(include_str!("../../data/ec2-regions.json")).expect(VALID)
    }

    pub fn region_names(&self) -> impl Iterator<Item = &'static str> {
        self.regions.keys().copied()
    }

    pub fn region(&self, name: &str) -> Option<Region<'static>> {
        self.regions.get(name).map(|&json| serde_json::from_str(json.get()).expect(VALID))
    }
}

impl Offer<'_> {
    pub fn is_in(&self, zone: usize) -> bool {
        self.zones >> zone & 1 == 1
    }

    pub fn is_repaired(&self) -> bool {
        self.repaired == 1
    }
}

pub(super) fn shapes() -> BTreeMap<String, Shape> {
    let shapes: Vec<Shape> = serde_json::from_str(include_str!("../../data/ec2-shapes.json")).expect(VALID);
    shapes.into_iter().map(|shape| (shape.name.clone(), shape)).collect()
}

/// By type, the branch interfaces that pods with security groups can have.
pub(super) fn pod_interfaces() -> BTreeMap<String, i64> {
    let families: BTreeMap<&str, BTreeMap<&str, i64>> =
        serde_json::from_str(include_str!("../../data/ec2-pod-interfaces.json")).expect(VALID);
    let sizes = families.iter().flat_map(|(family, sizes)| sizes.iter().map(move |size| (family, size)));
    sizes.map(|(family, (size, count))| (format!("{family}.{size}"), *count)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_offer_has_a_shape_a_zone_and_a_plausible_price() {
        let (list, shapes) = (PriceList::embedded(), shapes());
        assert!(list.regions.len() >= 30);
        for name in list.region_names() {
            let region = list.region(name).unwrap();
            assert!(region.offers.len() > 100 && region.zones.iter().all(|(_, zone)| zone.starts_with(name)), "{name}");
            for offer in &region.offers {
                let vcpus = shapes[offer.instance_type].vcpus as f64;
                assert!(
                    offer.dollars.is_none_or(|dollars| (0.001..2.0).contains(&(dollars / vcpus))),
                    "{} in {name}",
                    offer.instance_type
                );
                assert!((1..1 << region.zones.len()).contains(&offer.zones), "{} in {name}", offer.instance_type);
            }
        }
    }
}
