//! The provider's instance-types file.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;
use tenon_api::{Fault, InputError, format_bytes, parse_millis, parse_units};
use tenon_model::{
    Catalog, InstanceType, Labels, MAX_PRICE, Money, Name, ON_DEMAND, Offering, Prepaid, Price, RESERVED, Resources,
    SPOT, keys, standard_key,
};

use super::field::Field;

const DEFAULT_PODS: i64 = 110;

type Quotas = BTreeMap<Name, i64>;

pub(crate) fn from_json(file: &str, json: &Value) -> Result<Catalog, InputError> {
    let entries = json.as_array().filter(|entries| !entries.is_empty());
    let mut catalog = Catalog::default();
    for (at, entry) in
        entries.ok_or_else(|| InputError::in_file(file, "expected a list of instance types"))?.iter().enumerate()
    {
        let entry = Field::root(entry);
        let refuse = |which: String, fault| InputError::in_file(file, format!("instance type {which}: {fault}"));
        let name = entry.get("name").and_then(|name| name.text()).map_err(|f| refuse(format!("#{}", at + 1), f))?;
        let kind =
            instance_type(name, &entry, &mut catalog.quotas).map_err(|fault| refuse(format!("{name:?}"), fault))?;
        if catalog.types.insert(kind.name.clone(), Arc::new(kind)).is_some() {
            return Err(refuse(format!("{name:?}"), entry.fault("is listed twice")));
        }
    }
    Ok(catalog)
}

fn instance_type(name: &str, entry: &Field, quotas: &mut Quotas) -> Result<InstanceType, Fault> {
    let mut platform = Labels::default();
    platform.insert(keys::ARCH, entry.get("architecture")?.text()?);
    let listed = entry.get("operatingSystems")?;
    let systems = listed.texts()?;
    // A node has one system, and the catalog one entry per name.
    let system = systems.iter().find(|system| **system == "linux").or(systems.first());
    platform.insert(keys::OS, *system.ok_or_else(|| listed.fault("names no system, such as \"linux\""))?);

    let (capacity, memory) = capacity(&entry.get("resources")?)?;
    let (mut offerings, mut seen) = (Vec::new(), BTreeSet::new());
    for offer in entry.get("offerings")?.items()? {
        for mut offering in expand(&offer)? {
            if &*offering.capacity_type == RESERVED {
                reserve(name, &offer, &mut offering, quotas)?;
            }
            let Offering { zone, capacity_type, labels, .. } = &offering;
            if !seen.insert((zone.clone(), capacity_type.clone(), labels.clone())) {
                return Err(offer.fault(format!("{capacity_type} in {zone:?} is listed twice")));
            }
            offerings.push(offering);
        }
    }
    Ok(super::instance_type(name, platform, capacity, &memory, offerings))
}

/// The capacity, and its memory as Kubernetes spells it.
fn capacity(resources: &Field) -> Result<(Resources, String), Fault> {
    let mut capacity = Resources::new(0, 0, DEFAULT_PODS);
    let mut memory = String::new();
    for (name, amount) in resources.entries()? {
        let text = match amount.value {
            Value::String(text) => text.trim().to_owned(),
            Value::Number(number) => number.to_string(),
            _ => return Err(amount.expected("a quantity")),
        };
        let standard = ["cpu", "memory", "pods"].into_iter().find(|known| known.eq_ignore_ascii_case(name));
        let name = standard.unwrap_or(name);
        let parsed = if name == "cpu" { parse_millis(&text) } else { parse_units(&text) };
        capacity.set(name, parsed.map_err(|cause| amount.fault(cause))?);
        if name == "memory" {
            memory = if text.ends_with('i') { format_bytes(capacity.memory) } else { text };
        }
    }
    match ["cpu", "memory"].into_iter().find(|name| capacity.get(name) == 0) {
        Some(name) => Err(resources.get(name)?.expected("a quantity above zero")),
        None => Ok((capacity, memory)),
    }
}

/// One offering for each zone and capacity type that the entry names.
fn expand(offer: &Field) -> Result<Vec<Offering>, Fault> {
    let price = offer.get("Price")?;
    let dollars = price.value.as_f64().filter(|dollars| (0.0..=MAX_PRICE).contains(dollars));
    let dollars = dollars.ok_or_else(|| price.expected(&format!("dollars per hour, from 0 to {MAX_PRICE}")))?;
    let available = match offer.get("Available")?.optional() {
        Some(flag) => flag.value.as_bool().ok_or_else(|| flag.expected("true or false"))?,
        None => true,
    };
    let Terms { zones, capacity_types, labels } = terms(&offer.get("Requirements")?)?;
    let pairs = zones.iter().flat_map(|zone| capacity_types.iter().map(move |capacity_type| (*zone, *capacity_type)));
    let offering = |(zone, capacity_type): (&str, &str)| Offering {
        zone: zone.into(),
        capacity_type: capacity_type.into(),
        labels: labels.clone(),
        price: Price { hourly: Money::from_dollars(dollars), estimated: false },
        prepaid: None,
        available,
    };
    Ok(pairs.map(offering).collect())
}

/// Gives a reserved offering its quota, which those with the same reservation ID share.
fn reserve(instance_type: &str, offer: &Field, offering: &mut Offering, quotas: &mut Quotas) -> Result<(), Fault> {
    let size = match offer.get("ReservationCapacity")?.optional() {
        Some(size) => {
            size.value.as_i64().filter(|size| *size >= 0).ok_or_else(|| size.expected("a number of nodes"))?
        }
        None => 0,
    };
    let id = offering.labels.iter().find(|(key, _)| key.ends_with("reservation-id")).map(|(_, id)| id.clone());
    let quota = id.unwrap_or_else(|| format!("{instance_type} in {}", offering.zone).into());
    quotas.entry(quota.clone()).and_modify(|known| *known = size.min(*known)).or_insert(size);
    offering.available &= size > 0;
    offering.prepaid = Some(Prepaid { quota, uses: 1 });
    Ok(())
}

#[derive(Default)]
struct Terms<'a> {
    zones: Vec<&'a str>,
    capacity_types: Vec<&'a str>,
    labels: Labels,
}

fn terms<'a>(requirements: &Field<'a>) -> Result<Terms<'a>, Fault> {
    let mut terms = Terms::default();
    for requirement in requirements.items()? {
        let (key, operator) = (standard_key(requirement.get("key")?.text()?), requirement.get("operator")?);
        match operator.text()? {
            "In" => {}
            "DoesNotExist" => continue,
            _ => return Err(operator.expected("\"In\" or \"DoesNotExist\"")),
        }
        let listed = requirement.get("values")?;
        let values = listed.texts()?;
        match (key, values.as_slice()) {
            (keys::ZONE, _) => terms.zones = values,
            (keys::CAPACITY_TYPE, _) => {
                match values.iter().find(|value| ![ON_DEMAND, SPOT, RESERVED].contains(value)) {
                    Some(value) => return Err(listed.fault(format!("{value:?} is not on-demand, spot or reserved"))),
                    None => terms.capacity_types = values,
                }
            }
            (_, [value]) => terms.labels.insert(key, *value),
            _ => {}
        }
    }
    let needed = [(keys::ZONE, &terms.zones), (keys::CAPACITY_TYPE, &terms.capacity_types)];
    match needed.iter().find(|(_, values)| values.is_empty()) {
        Some((key, _)) => Err(requirements.fault(format!("has no value for {key}"))),
        None => Ok(terms),
    }
}
