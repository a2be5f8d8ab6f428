//! What EC2 sells in the region, from its APIs or else from the embedded catalog.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, ensure};
use tenon_ec2::{Listed, Listing, Query, Zone};
use tenon_model::{Name, Timestamp};

use crate::Sdk;

/// The time for all the pages of the types, or of one kind of price.
const TIME_LIMIT: Duration = Duration::from_secs(90);

/// The last answer of each API. What has never answered is `None`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Quotes {
    /// The zones, and the types without prices.
    pub types: Option<(Vec<Zone>, Vec<Listed>)>,
    pub on_demand: Option<BTreeMap<String, f64>>,
    pub spot: Option<BTreeMap<String, BTreeMap<Name, f64>>>,
}

/// The region's types and prices as AWS gives them now, and a warning for each kind of price that it would not give.
pub async fn fetch_listing(sdk: &Sdk) -> anyhow::Result<(Listing, Vec<String>)> {
    let (types, on_demand, spot) = tokio::join!(types(sdk), on_demand(sdk), spot(sdk));
    let failures = [("on-demand", on_demand.as_ref().err()), ("spot", spot.as_ref().err())];
    let warnings = failures
        .into_iter()
        .filter_map(|(kind, error)| Some(format!("{kind} prices are taken from the embedded catalog: {:#}", error?)));
    let warnings = warnings.collect();
    let quotes = Quotes { types: Some(types?), on_demand: on_demand.ok(), spot: spot.ok() };
    Ok((quotes.listing(&sdk.region, &[]), warnings))
}

pub(crate) async fn types(sdk: &Sdk) -> anyhow::Result<(Vec<Zone>, Vec<Listed>)> {
    let (shapes, mut offerings) = in_time(async { Ok(tokio::try_join!(sdk.shapes(), sdk.offerings())?) }).await?;
    ensure!(!shapes.is_empty() && !offerings.is_empty(), "EC2 lists no instance types in {}", sdk.region);
    // The stock policy has no call that lists zones. A zone without a subnet needs no ID.
    let subnets = sdk.subnets(&Query::default()).await.unwrap_or_default();
    let names: BTreeSet<&Name> = offerings.values().flatten().collect();
    let id_of = |name: &str| subnets.iter().find(|(it, _)| it.zone == name).map(|(it, _)| it.zone_id.as_str().into());
    let zones = names.into_iter().map(|name| Zone { name: name.clone(), id: id_of(name) }).collect();
    let listed = shapes.into_iter().map(|shape| {
        let zones = offerings.remove(&shape.name).unwrap_or_default();
        Listed { shape, zones, ..Listed::default() }
    });
    let mut listed: Vec<Listed> = listed.collect();
    listed.sort_by(|a, b| a.shape.name.cmp(&b.shape.name));
    Ok((zones, listed))
}

pub(crate) async fn on_demand(sdk: &Sdk) -> anyhow::Result<BTreeMap<String, f64>> {
    let prices = in_time(async { Ok(sdk.on_demand_prices().await?) }).await?;
    ensure!(!prices.is_empty(), "pricing:GetProducts has no prices for {}", sdk.region);
    Ok(prices)
}

pub(crate) async fn spot(sdk: &Sdk) -> anyhow::Result<BTreeMap<String, BTreeMap<Name, f64>>> {
    let prices = in_time(async { Ok(sdk.spot_prices().await?) }).await?;
    ensure!(!prices.is_empty(), "ec2:DescribeSpotPriceHistory has no prices for {}", sdk.region);
    Ok(prices)
}

async fn in_time<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::time::timeout(TIME_LIMIT, work).await.with_context(|| format!("no answer within {TIME_LIMIT:?}"))?
}

impl Quotes {
    /// Everything known, completed from the embedded catalog. `known` are the zones of the cluster's subnets.
    pub fn listing(&self, region: &str, known: &[Zone]) -> Listing {
        let mut listing = match self.types.clone() {
            Some((zones, types)) => Listing { region: region.to_owned(), zones, types, ..Listing::default() },
            None => Listing::embedded(region, known),
        };
        for zone in listing.zones.iter_mut().filter(|zone| zone.id.is_none()) {
            zone.id = known.iter().find(|known| known.name == zone.name).and_then(|known| known.id.clone());
        }
        // These partitions quote in their own currency, which the embedded prices do not compare with.
        let is_comparable = self.on_demand.is_some() || !(region.starts_with("cn-") || region.starts_with("eusc-"));
        let spot = self.spot.as_ref().filter(|_| is_comparable);
        for listed in &mut listing.types {
            if let Some(price) = self.on_demand.as_ref().and_then(|prices| prices.get(&listed.shape.name)) {
                (listed.on_demand, listed.estimated) = (Some(*price), false);
            }
            if let Some(prices) = spot.and_then(|prices| prices.get(&listed.shape.name)) {
                listed.spot = prices.clone();
            }
        }
        listing.date = Timestamp::now().strftime("%F").to_string();
        listing.fill_prices();
        listing
    }
}
