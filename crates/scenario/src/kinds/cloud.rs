//! What the cloud does: stock-outs, interruptions and price changes.

use tenon_api::setting;
use tenon_model::{Catalog, Name, SignedDuration};
use tenon_sim::{Incident, NewPrice, Offerings, Victims};

use crate::compiler::Compiler;
use crate::entry::Entry;
use crate::fault::Fault;
use crate::value;

pub(super) const OFFERINGS: [&str; 3] = ["instanceType", "zone", "capacityType"];

pub(super) fn stock_out(entry: &Entry, at: SignedDuration, compiler: &mut Compiler) -> Result<(), Fault> {
    let (offerings, length) = (offerings(entry, compiler.context.catalog)?, entry.required("for", value::duration)?);
    compiler.add(entry, at, Incident::StockOut { offerings, length })
}

pub(super) fn interruption(entry: &Entry, at: SignedDuration, compiler: &mut Compiler) -> Result<(), Fault> {
    let victims = match entry.text("node") {
        Some(node) if compiler.context.cluster.nodes().contains_key(node) => {
            entry.without(&["count", "instanceType", "zone"], "cannot go with node")?;
            Victims::Node(node.into())
        }
        Some(node) => return Err(entry.fault("node", format_args!("the inputs have no node {node:?}"))),
        None => Victims::Spot(
            offerings(entry, compiler.context.catalog)?,
            entry.optional("count", value::count)?.unwrap_or(1),
        ),
    };
    compiler.add(entry, at, Incident::Interruption(victims))
}

pub(super) fn price(entry: &Entry, at: SignedDuration, compiler: &mut Compiler) -> Result<(), Fault> {
    let price = match (entry.optional("hourly", setting::dollars)?, entry.optional("times", value::factor)?) {
        (Some(hourly), None) => NewPrice::Hourly(hourly),
        (None, Some(factor)) => NewPrice::Times(factor),
        _ => return Err(entry.fault("times", "give either this or hourly")),
    };
    compiler.add(entry, at, Incident::Price { offerings: offerings(entry, compiler.context.catalog)?, price })
}

/// A misspelt name would match nothing and change nothing, so it is refused.
fn offerings(entry: &Entry, catalog: &Catalog) -> Result<Offerings, Fault> {
    let [instance_type, zone, capacity_type] = OFFERINGS.map(|field| entry.text(field));
    let fits = |wanted: Option<&str>, name: &Name| wanted.is_none_or(|wanted| *wanted == **name);
    let of_type =
        catalog.types.values().filter(|kind| fits(instance_type, &kind.name)).flat_map(|kind| &kind.offerings);
    let in_zone = of_type.clone().filter(|offering| fits(zone, &offering.zone));
    let matches = [
        of_type.clone().next(),
        in_zone.clone().next(),
        in_zone.clone().find(|offering| fits(capacity_type, &offering.capacity_type)),
    ];
    for (field, found) in OFFERINGS.into_iter().zip(matches) {
        if let (Some(text), None) = (entry.text(field), found) {
            return Err(entry.fault(field, format_args!("{text:?} leaves none of the catalog's offerings")));
        }
    }
    Ok(Offerings {
        instance_type: instance_type.map(Name::from),
        zone: zone.map(Name::from),
        capacity_type: capacity_type.map(Name::from),
    })
}
