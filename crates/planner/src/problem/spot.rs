//! What keeps a spot fleet from racing to the cheapest and most interrupted offering, before the search.

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{Money, OfferingId, Outlook, Pod, Resources, SPOT, Settings, keys};

use super::{Host, Problem};

/// An interruption costs this many times what a drain does.
const INTERRUPTION_LOSS: f64 = 3.0;
/// An interruption costs at least this many hours of the node's price.
const LEAST_LOSS_HOURS: f64 = 1.0;
/// No voluntary launch takes one offering past this share of a NodePool's spot CPUs.
const MOST_SHARE: f64 = 0.25;
/// That share holds once the pool has this many spot nodes, and this many offerings to choose from.
const DIVERSE_FROM: (usize, usize) = (8, 4);

/// The share of its price that draining a machine must save because it is spot. Room that it leaves idle can be saved
/// by shrinking, which lasts whatever prices do.
pub fn swap_margin(host: &Host, one_off: Money, settings: &Settings) -> f64 {
    if !host.is_spot() {
        return 0.0;
    }
    let pods = host.pods().filter(|pod| !pod.is_placeholder());
    let mut used: Resources = pods.map(|pod| &pod.shape.requests).sum();
    used += &settings.headroom.on(host.allocatable());
    let share = |name| used.get(name) as f64 / host.allocatable().get(name).max(1) as f64;
    let idle = 1.0 - share("cpu").max(share("memory")).min(1.0);
    (tenon_model::swap_margin(one_off + settings.launch_cost, host.price.hourly) - idle).max(0.0)
}

impl Host<'_> {
    pub fn is_spot(&self) -> bool {
        self.labels().has(keys::CAPACITY_TYPE, SPOT)
    }
}

impl<'a> Problem<'a> {
    /// Whether a barred offer would hold all pods of a spot machine for less.
    pub fn has_barred_replacement(&self, host: &Host) -> bool {
        if !host.is_spot() || self.barred.is_empty() {
            return false;
        }
        let requests: Resources = host.pods().map(|pod| &pod.shape.requests).sum();
        self.barred.iter().any(|offer| {
            let admits = |pod: &Pod| pod.shape.placement.admits(offer.name(), offer.labels(), offer.taints());
            offer.cost + host.hurdle < host.cost
                && requests.fits(offer.allocatable())
                && host.movables.iter().all(|movable| admits(movable.pod))
        })
    }

    /// Values machines and offers at their expected cost, and drops the offers that a launch must not take.
    pub(super) fn weigh_outlooks(&mut self, offers: &mut Vec<Host<'a>>) {
        let (request, machines) = (self.request, &self.hosts[..self.machines]);
        let outlook = |host: &Host| -> Option<Outlook> {
            (!request.outlooks.is_empty()).then(|| request.outlooks.get(&OfferingId::of(host.labels())?).copied())?
        };
        let total = |of: fn(&Host) -> Money| machines.iter().map(of).sum::<Money>().dollars();
        let drain_hours = total(|host| host.one_off) / total(|host| host.price.hourly).max(1e-9);
        let loss_hours = (INTERRUPTION_LOSS * drain_hours).max(LEAST_LOSS_HOURS);
        let reprice = |host: &mut Host, price: fn(&Outlook, Money) -> Money| {
            if let Some(outlook) = outlook(host).filter(|_| host.paid == Money::ZERO) {
                let expected = price(&outlook, host.price.hourly).times(1.0 + outlook.hazard * loss_hours);
                host.cost += expected - host.price.hourly;
            }
        };

        offers.retain(|offer| outlook(offer).is_none_or(|outlook| !outlook.is_shunned));
        let has_homeless = self.unbound_pods().any(|pod| pod.is_pending()) || machines.iter().any(Host::is_deleting);
        if request.consolidate && !has_homeless && self.overdue().next().is_none() {
            let replaces_only_spot = self.drainable().all(|host| machines[host].is_spot());
            let shares = SpotShares::new(machines, offers.iter());
            let is_crowded = |offer: &Host| request.spot_rules && shares.is_crowded(offer);
            let is_barred = |offer: &Host| (replaces_only_spot && !request.spot_to_spot) || is_crowded(offer);
            self.barred = offers.extract_if(.., |offer| offer.is_spot() && is_barred(offer)).collect();
        }
        offers.iter_mut().for_each(|offer| reprice(offer, Outlook::launch_price));
        self.hosts.iter_mut().for_each(|machine| reprice(machine, Outlook::running_price));
    }
}

/// How the spot CPUs of each NodePool that is large enough are spread over offerings.
pub struct SpotShares(BTreeMap<usize, Spread>);

#[derive(Default)]
struct Spread {
    nodes: usize,
    total: i64,
    by_offering: BTreeMap<OfferingId, i64>,
}

impl SpotShares {
    pub fn new<'s, 'a: 's>(
        fleet: impl IntoIterator<Item = &'s Host<'a>>,
        offers: impl Iterator<Item = &'s Host<'a>> + Clone,
    ) -> Self {
        let mut shares = Self(BTreeMap::new());
        for (host, pool) in fleet.into_iter().filter(|host| host.is_spot()).filter_map(|host| Some((host, host.pool?)))
        {
            shares.0.entry(pool).or_default();
            shares.count(host, 1);
        }
        shares.0.retain(|&pool, spread| {
            let own = offers.clone().filter(|offer| offer.pool == Some(pool) && offer.is_spot());
            let mut known = BTreeSet::new();
            let mut distinct = own.filter(|offer| known.insert(OfferingId::of(offer.labels())));
            spread.nodes >= DIVERSE_FROM.0 && distinct.nth(DIVERSE_FROM.1 - 1).is_some()
        });
        shares
    }

    /// Adds a node (`sign` 1) or takes it off (-1).
    pub fn count(&mut self, host: &Host, sign: i64) {
        let Some(spread) = host.pool.filter(|_| host.is_spot()).and_then(|pool| self.0.get_mut(&pool)) else { return };
        let cpu = sign * host.allocatable().cpu;
        spread.nodes = spread.nodes.saturating_add_signed(sign as isize);
        spread.total += cpu;
        if let Some(offering) = OfferingId::of(host.labels()) {
            *spread.by_offering.entry(offering).or_default() += cpu;
        }
    }

    /// Whether one more such node would take its offering past its share. The first one never does.
    pub fn is_crowded(&self, offer: &Host) -> bool {
        let Some(spread) = offer.pool.and_then(|pool| self.0.get(&pool)) else { return false };
        let held = OfferingId::of(offer.labels()).and_then(|id| spread.by_offering.get(&id).copied()).unwrap_or(0);
        let cpu = offer.allocatable().cpu;
        held > 0 && (held + cpu) as f64 > MOST_SHARE * (spread.total + cpu) as f64
    }
}
