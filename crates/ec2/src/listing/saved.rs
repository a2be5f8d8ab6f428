//! The file that `tenon catalog` saves.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};
use tenon_model::{MAX_PRICE, Name};

use super::{Listed, Listing, Shape, Zone};

const FORMAT: &str = "tenon-ec2-catalog";
const VERSION: u64 = 1;
/// Offerings number types times zones.
const MAX_TYPES: usize = 10_000;
const MAX_ZONES: usize = 100;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    region: String,
    date: String,
    zones: Vec<Zone>,
    #[serde(default)]
    reservations: BTreeMap<Name, u32>,
    types: Vec<Value>,
}

impl Listing {
    /// The listing as a file, with each type on a line of its own so that a diff shows what changed.
    pub fn to_json(&self) -> String {
        let types: Vec<String> = self.types.iter().map(|listed| json!(listed).to_string()).collect();
        let (region, date, zones, reservations) =
            (json!(self.region), json!(self.date), json!(self.zones), json!(self.reservations));
        format!(
            "{{\"format\":\"{FORMAT}\",\"version\":{VERSION},\"region\":{region},\"date\":{date},\n\
             \"zones\":{zones},\n\"reservations\":{reservations},\n\"types\":[\n{}\n]}}\n",
            types.join(",\n")
        )
    }

    /// Reads such a file. The error is `type: field: cause`, without the parts that do not apply.
    pub fn from_json(mut fields: serde_json::Map<String, Value>) -> Result<Listing, String> {
        if fields.remove("format").is_none_or(|format| format != FORMAT) {
            return Err("expected a list of instance types, or a file from `tenon catalog`".to_owned());
        }
        let version = fields.remove("version").unwrap_or_default();
        if version != VERSION {
            return Err(format!("version: is {version:.20}, but this Tenon reads {VERSION}; save the catalog again"));
        }
        let file: File = convert(&Value::Object(fields))?;
        count("zones", file.zones.len(), MAX_ZONES)?;
        count("types", file.types.len(), MAX_TYPES)?;
        let zones = file.zones;
        let names: BTreeSet<&Name> = zones.iter().map(|zone| &zone.name).collect();
        if names.len() < zones.len() {
            return Err("zones: one is listed twice".to_owned());
        }
        let (mut types, mut seen) = (Vec::new(), BTreeSet::new());
        for (at, entry) in file.types.iter().enumerate() {
            let which = entry["shape"]["name"].as_str().map_or(format!("#{}", at + 1), |name| format!("{name:?}"));
            let refuse = |cause: String| format!("instance type {which}: {cause}");
            let listed: Listed = convert(entry).map_err(refuse)?;
            check_shape(&listed.shape).and_then(|()| check_offers(&listed, &names)).map_err(refuse)?;
            if !seen.insert(listed.shape.name.clone()) {
                return Err(refuse("is listed twice".to_owned()));
            }
            types.push(listed);
        }
        let reservations = file.reservations.into_iter().map(|(id, size)| (id, size.into())).collect();
        Ok(Listing { region: file.region, date: file.date, zones, types, reservations, shifted: BTreeSet::new() })
    }
}

fn convert<'a, T: Deserialize<'a>>(value: &'a Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| match error.path().to_string().as_str() {
        "." => error.inner().to_string(),
        path => format!("{path}: {}", error.inner()),
    })
}

fn count(field: &str, count: usize, most: usize) -> Result<(), String> {
    if (1..=most).contains(&count) { Ok(()) } else { Err(format!("{field}: has {count} entries, not 1 to {most}")) }
}

fn check_shape(shape: &Shape) -> Result<(), String> {
    if shape.name.is_empty() {
        return Err("shape.name: is missing".to_owned());
    }
    let gpus = shape.gpus.as_ref().map_or(0, |gpus| gpus.count);
    let (devices, cores) = shape.neuron.as_ref().map_or((0, 0), |neuron| (neuron.count, neuron.cores));
    let ranges = [
        ("vcpus", shape.vcpus, 1, 100_000),
        ("memoryMib", shape.memory_mib, 1, 1 << 30),
        ("networkInterfaces", shape.network_interfaces, 1, 10_000),
        ("addressesPerInterface", shape.addresses_per_interface, 1, 10_000),
        ("efaInterfaces", shape.efa_interfaces, 0, 10_000),
        ("gpus.count", gpus, 0, 10_000),
        ("neuron.count", devices, 0, 10_000),
        ("neuron.cores", cores, 0, 10_000),
    ];
    match ranges.into_iter().find(|(_, value, least, most)| !(least..=most).contains(&value)) {
        Some((field, value, least, most)) => Err(format!("shape.{field}: {value} is not from {least} to {most}")),
        None => Ok(()),
    }
}

fn check_offers(listed: &Listed, zones: &BTreeSet<&Name>) -> Result<(), String> {
    let mut named =
        listed.zones.iter().map(|zone| ("zones", zone)).chain(listed.spot.keys().map(|zone| ("spot", zone)));
    if let Some((field, zone)) = named.find(|(_, zone)| !zones.contains(zone)) {
        return Err(format!("{field}: {zone:?} is not among the file's zones"));
    }
    let mut prices =
        listed.on_demand.iter().map(|it| ("onDemand", it)).chain(listed.spot.values().map(|it| ("spot", it)));
    match prices.find(|(_, dollars)| !(0.0..=MAX_PRICE).contains(*dollars)) {
        Some((field, dollars)) => Err(format!("{field}: {dollars} is not dollars per hour, from 0 to {MAX_PRICE}")),
        None => Ok(()),
    }
}
