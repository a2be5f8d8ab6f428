//! What a machine adds to the bill, where that is not its price.

use std::collections::BTreeMap;

use crate::{Burst, Catalog, Cluster, Machine, Money, Name, Node, Offering, Plan, Prepaid, Price, keys};

impl Catalog {
    /// Each node's part of the hourly bill. The nodes that draw on commitments share their whole cost.
    pub fn bills<'c>(&self, cluster: &'c Cluster) -> impl Iterator<Item = (&'c Node, Price)> {
        let paid = |node: &Node| self.paid_for.get(&node.name).copied().unwrap_or_default();
        let covered: Money = cluster.nodes().values().map(|node| paid(node)).sum();
        cluster.nodes().values().map(move |node| {
            let mut price = self.price_of(&node.labels, &node.capacity);
            price.hourly += self.committed.times(paid(node).0 as f64 / covered.0.max(1) as f64) - paid(node);
            let burst = self.type_of(&node.labels).and_then(|kind| kind.burst);
            let credits = burst.and_then(|it| Some(it.surcharge(cluster.machine(&node.name)?.busy_millicores())));
            price.hourly += credits.unwrap_or_default();
            (&**node, price)
        })
    }

    /// The part of a machine's `price` that is spent whether or not it runs.
    pub fn paid_part(&self, machine: &Machine, price: Money) -> Money {
        self.paid_for.get(machine.name).map_or(Money::ZERO, |paid| price.min(*paid))
    }

    /// The machine's terms, if it is burstable.
    pub fn burst_of(&self, machine: &Machine) -> Option<Burst> {
        self.offering_of(&machine.labels)?.0.burst
    }

    /// The part of a commitment that the machine leaves to its replacement. A reservation is not free in time for that.
    pub fn commitment_freed_by(&self, machine: &Machine) -> Option<Prepaid> {
        let paid = self.paid_for.get(machine.name)?;
        let (_, offering) = self.offering_of(&machine.labels)?;
        let Prepaid { quota, uses } = offering.prepaid.clone().filter(|_| !offering.needs_quota())?;
        let share = (paid.dollars() / offering.price.hourly.dollars()).min(1.0);
        Some(Prepaid { quota, uses: (uses as f64 * share) as i64 })
    }
}

impl Plan {
    /// Adds what is committed to its totals. The planner leaves that out, since no plan changes it.
    pub fn in_full(mut self, catalog: &Catalog) -> Self {
        for total in [&mut self.cost.before, &mut self.cost.after, &mut self.cost.lower_bound] {
            *total += catalog.committed;
        }
        if catalog.committed > Money::ZERO {
            let committed = catalog.committed.dollars();
            self.notes.push(format!("Totals include ${committed:.4}/h for reservations and commitments, used or not."));
        }
        self
    }

    /// Each pool's share of `floor`, by the price of the nodes that the plan leaves it. Nodes of no pool have an empty name.
    pub fn share_out(&self, floor: Money, cluster: &Cluster) -> BTreeMap<Name, Money> {
        let pool_of = |name: &Name| cluster.machine(name).and_then(|it| it.labels.get(keys::NODE_POOL).cloned());
        let kept = self.kept.iter().map(|kept| (pool_of(&kept.node).unwrap_or_default(), kept.price.hourly));
        let mut prices: BTreeMap<Name, Money> = BTreeMap::new();
        for (pool, price) in kept.chain(self.launches().map(|it| (it.pool.clone(), it.choice.price.hourly))) {
            *prices.entry(pool).or_default() += price;
        }
        let all: Money = prices.values().copied().sum();
        prices.values_mut().for_each(|price| *price = floor.times(price.0 as f64 / all.0.max(1) as f64));
        prices
    }
}

impl Offering {
    /// Whether it can be launched only while its quota lasts.
    pub fn needs_quota(&self) -> bool {
        self.prepaid.is_some() && &*self.capacity_type == "reserved"
    }
}

impl Machine<'_> {
    /// The millicores that its pods request. A placeholder burns none.
    pub fn busy_millicores(&self) -> i64 {
        self.pods.iter().filter(|pod| !pod.is_placeholder()).map(|pod| pod.shape.requests.cpu).sum()
    }
}
