//! Who uses what is already paid for, and what is left of it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::matching;
use crate::{
    Catalog, Cluster, Commitment, Coverage, InstanceType, Machine, Money, Name, ON_DEMAND, Offering, Prepaid, RESERVED,
    SPOT, Size, Types,
};

/// Bytes of memory that cost about as much as a millicore.
const BYTES_PER_MILLICORE: f64 = 8e6;

/// The reservations and commitments, drawn down by the machines that run.
#[derive(Default)]
pub(super) struct Ledger<'a> {
    accounts: Vec<Account<'a>>,
    reservations: BTreeMap<Name, i64>,
    /// The machines that are paid for, each with the share of its price.
    pub covered: Vec<(Machine<'a>, f64)>,
}

struct Account<'a> {
    commitment: &'a Commitment,
    /// The units of the family's largest size.
    largest: Option<i64>,
    total: i64,
    left: i64,
}

impl<'a> Ledger<'a> {
    pub fn draw_up(catalog: &Catalog, cluster: &'a Cluster) -> Self {
        let mut commitments: Vec<_> = cluster.agreements.values().flat_map(|it| &it.commitments).collect();
        if commitments.is_empty() && catalog.quotas.is_empty() {
            return Self::default();
        }
        // As on the bill, the narrowest applies first.
        commitments.sort_by_key(|commitment| match &commitment.coverage {
            Coverage::Instances { sizes, .. } => (0, sizes.is_some(), Reverse(commitment.requirements.len())),
            Coverage::Spend { family, .. } => (1, family.is_none(), Reverse(0)),
        });
        let accounts = commitments.into_iter().map(|commitment| Account::open(commitment, &catalog.types)).collect();
        let mut ledger = Self { accounts, reservations: catalog.quotas.clone(), covered: Vec::new() };

        let billed = |machine: Machine<'a>| {
            let (kind, at) = catalog.position_of(&machine.labels)?;
            let offering = &kind.offerings[at];
            (&*offering.capacity_type != SPOT).then(|| (load_per_dollar(&machine, offering), machine, kind, at))
        };
        let mut machines: Vec<_> = cluster.machines().into_iter().filter_map(billed).collect();
        // A commitment that cannot cover all goes to the machines that are best used. The others then show what
        // removing them really saves, which is their whole price.
        machines.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (_, machine, kind, at) in machines {
            // Its replacement will have the commitment, but cannot launch into the reservation until it is gone.
            let committed = if machine.is_deleting() { 0.0 } else { ledger.charge(kind, at) };
            let share = if ledger.reserve(&kind.offerings[at]) { 1.0 } else { committed };
            if share > 0.0 {
                ledger.covered.push((machine, share));
            }
        }
        ledger
    }

    /// Writes what is left into the quotas, and marks each offering with the commitment that covers most of it.
    pub fn offer_rest(&self, catalog: &mut Catalog) {
        catalog.quotas.extend(self.reservations.iter().map(|(name, left)| (name.clone(), *left)));
        catalog.quotas.extend(self.accounts.iter().map(|account| (account.commitment.name.clone(), account.left)));
        if self.accounts.is_empty() {
            return;
        }
        for kind in catalog.views_mut().flat_map(|types| types.values_mut()) {
            let listed = kind.clone();
            let mut best_shares = vec![-1.0; listed.offerings.len()];
            for account in &self.accounts {
                for (at, uses) in account.uses(&listed) {
                    let share = (account.left as f64 / uses as f64).min(1.0);
                    if share > best_shares[at] && &*listed.offerings[at].capacity_type == ON_DEMAND {
                        best_shares[at] = share;
                        let quota = account.commitment.name.clone();
                        Arc::make_mut(kind).offerings[at].prepaid = Some(Prepaid { quota, uses });
                    }
                }
            }
        }
    }

    /// What all of it costs an hour. No agreement gives the price of a Reserved Instance, so that on demand stands in.
    pub fn cost(&self, catalog: &Catalog) -> Money {
        let of_commitment = |account: &Account| match &account.commitment.coverage {
            Coverage::Spend { hourly, .. } => *hourly,
            Coverage::Instances { instance_type, count, .. } => {
                let offerings = catalog.types.get(instance_type).into_iter().flat_map(|kind| &kind.offerings);
                let prices = offerings.filter(|it| &*it.capacity_type == ON_DEMAND).map(|it| it.price.hourly);
                prices.min().unwrap_or_default().times((*count).into())
            }
        };
        let kinds = catalog.by_class.values().chain([&catalog.types]).flat_map(Types::values);
        let offerings = kinds.take_while(|_| !catalog.quotas.is_empty()).flat_map(|kind| &kind.offerings);
        let reservations: BTreeMap<&Name, Money> = offerings
            .filter_map(|offering| {
                let Prepaid { quota, uses } = offering.prepaid.as_ref()?;
                Some((quota, offering.price.hourly.times(*catalog.quotas.get(quota)? as f64 / *uses as f64)))
            })
            .collect();
        self.accounts.iter().map(of_commitment).chain(reservations.into_values()).sum()
    }

    pub fn notes(&self, catalog: &Catalog) -> Vec<String> {
        let (mut notes, mut used) = (Vec::new(), Vec::new());
        for account in &self.accounts {
            let name = &account.commitment.name;
            let mut types = catalog.by_class.values().chain([&catalog.types]).flat_map(Types::values);
            if types.any(|kind| account.uses(kind).next().is_some()) {
                let share = (account.total - account.left) as f64 / account.total.max(1) as f64;
                used.push(format!("{:.0}% of {name}", share * 100.0));
            } else {
                notes.push(format!("PriceAgreement {name} matches no instance type of the catalog."));
            }
        }
        if !used.is_empty() {
            notes.push(format!("Today's nodes use {}.", used.join(", ")));
        }
        notes
    }

    /// Takes a machine's usage from the commitments. Returns the share of it that they cover.
    fn charge(&mut self, kind: &InstanceType, offering: usize) -> f64 {
        let mut uncovered = 1.0;
        for account in self.accounts.iter_mut().filter(|account| account.left > 0) {
            let Some((_, uses)) = account.uses(kind).find(|(at, _)| *at == offering) else { continue };
            let wanted = (uses as f64 * uncovered).round() as i64;
            let taken = wanted.min(account.left);
            account.left -= taken;
            if taken == wanted {
                return 1.0;
            }
            uncovered -= taken as f64 / uses as f64;
        }
        1.0 - uncovered
    }

    /// Takes a machine from its reservation, if it has one.
    fn reserve(&mut self, offering: &Offering) -> bool {
        let Some(Prepaid { quota, uses }) = &offering.prepaid else { return false };
        let left = self.reservations.entry(quota.clone()).or_default();
        *left = (*left - uses).max(0);
        true
    }
}

impl<'a> Account<'a> {
    fn open(commitment: &'a Commitment, types: &Types) -> Self {
        let mut account = Self { commitment, largest: None, total: 0, left: 0 };
        account.total = match &commitment.coverage {
            Coverage::Spend { hourly, .. } => hourly.0,
            Coverage::Instances { instance_type, count, .. } => {
                let family = types.keys().filter(|name| family_of(name) == family_of(instance_type));
                account.largest = family.filter_map(|name| account.units(name)).max();
                i64::from(*count) * account.instance_units(instance_type).unwrap_or(1)
            }
        };
        Self { left: account.total, ..account }
    }

    /// The type's offerings that it covers, each with how much of it a node takes.
    fn uses(&self, kind: &InstanceType) -> impl Iterator<Item = (usize, i64)> {
        let uses = move |at: usize| match &self.commitment.coverage {
            Coverage::Instances { .. } => self.instance_units(&kind.name),
            Coverage::Spend { discount, .. } => Some(kind.offerings[at].price.hourly.times(1.0 - discount).0),
        };
        let is_of_family = match &self.commitment.coverage {
            Coverage::Instances { instance_type, .. } => family_of(instance_type) == family_of(&kind.name),
            Coverage::Spend { family, .. } => family.as_ref().is_none_or(|own| **own == *family_of(&kind.name)),
        };
        let offerings = is_of_family.then(|| matching(kind, &self.commitment.requirements, None)).into_iter().flatten();
        let billed = offerings.filter(|at| &*kind.offerings[*at].capacity_type != SPOT);
        billed.filter_map(move |at| Some((at, uses(at).filter(|uses| *uses > 0)?)))
    }

    /// How much of a Reserved Instance's account a node of its family takes, if it is covered.
    fn instance_units(&self, name: &str) -> Option<i64> {
        let Coverage::Instances { instance_type, .. } = &self.commitment.coverage else { return None };
        if self.units(instance_type).is_some() { self.units(name) } else { (**instance_type == *name).then_some(1) }
    }

    /// What a type counts as, if the commitment is for any size.
    fn units(&self, instance_type: &str) -> Option<i64> {
        let Coverage::Instances { sizes: Some(sizes), .. } = &self.commitment.coverage else { return None };
        match sizes.get(instance_type.split_once('.')?.1)? {
            Size::Units(units) => Some(*units),
            Size::Largest => self.largest,
        }
    }
}

/// What the machine carries for each dollar. One in a reservation is billed in any case, and comes first.
fn load_per_dollar(machine: &Machine, offering: &Offering) -> f64 {
    if &*offering.capacity_type == RESERVED {
        return f64::INFINITY;
    }
    let requests = machine.pods.iter().filter(|pod| pod.needs_home()).map(|pod| &pod.shape.requests);
    let load: f64 = requests.map(|requests| requests.cpu as f64 + requests.memory as f64 / BYTES_PER_MILLICORE).sum();
    load / offering.price.hourly.0.max(1) as f64
}

fn family_of(instance_type: &str) -> &str {
    instance_type.split_once('.').map_or(instance_type, |(family, _)| family)
}
