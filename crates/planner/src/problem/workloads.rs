//! The workloads that run on several nodes or in several zones, and what gathering them would cost.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};
use tenon_model::{Money, Name, Owner, Pod, keys};

use super::Problem;

/// Position in [`Problem::workloads`].
pub type WorkloadId = usize;

/// The ID of each such workload, by namespace and owner.
pub(super) type WorkloadIds<'a> = FxHashMap<(&'a Name, &'a Owner), WorkloadId>;

/// Where a workload's pods are, by node and by zone.
#[derive(Clone, Copy, Default)]
pub struct Distribution {
    pods: i64,
    /// The sums of the domains' numbers and of their squares. Only pods in one domain have no variance.
    sums: [(i64, i64); 2],
    /// Its pods that have no place.
    pub waiting: i32,
    /// Dollars per hour if all are on one node, and if all are in one zone. Zero where they are today.
    pub prices: [Money; 2],
}

impl Distribution {
    /// Adds (`sign` 1) or removes (-1) a pod, given its node and zone.
    pub fn count(&mut self, domains: [usize; 2], sign: i32) {
        self.pods += i64::from(sign);
        for ((sum, squares), domain) in self.sums.iter_mut().zip(domains.map(|domain| domain as i64)) {
            *sum += i64::from(sign) * domain;
            *squares += i64::from(sign) * domain * domain;
        }
    }

    /// Dollars per hour that it costs as it lies, once no pod of it waits.
    pub fn cost(&self) -> Money {
        let gathered = (0..2).filter(|&at| self.waiting == 0 && self.is_gathered(at));
        gathered.map(|at| self.prices[at]).sum()
    }

    fn is_gathered(&self, at: usize) -> bool {
        let (sum, squares) = self.sums[at];
        i128::from(self.pods) * i128::from(squares) == i128::from(sum) * i128::from(sum)
    }
}

impl<'a> Problem<'a> {
    /// Numbers the hosts' zones, and finds the workloads that a plan could gather.
    pub(super) fn add_workloads(&mut self) -> WorkloadIds<'a> {
        let mut zones: IndexSet<Option<&Name>, FxBuildHasher> = IndexSet::default();
        let numbers = self.hosts.iter().map(|host| zones.insert_full(host.labels().well_known(keys::ZONE)).0);
        self.zones = numbers.collect();

        let mut found: IndexMap<(&Name, &Owner), Distribution, FxBuildHasher> = IndexMap::default();
        let machines = &self.hosts[..self.machines];
        let any_moves = machines.iter().any(|host| host.may_move_pods());
        for (at, host) in machines.iter().enumerate().filter(|_| any_moves) {
            let price = host.pool.filter(|_| host.may_move_pods()).map(|pool| self.pools[pool].settings.spread_cost);
            let pods = host.machine().into_iter().flat_map(|machine| machine.pods.iter().copied());
            for workload in pods.filter_map(workload_of) {
                let distribution = found.entry(workload).or_default();
                distribution.count([at, self.zones[at]], 1);
                distribution.prices = distribution.prices.map(|known| known.max(price.unwrap_or_default()));
            }
        }
        let mut ids = WorkloadIds::default();
        for (workload, mut distribution) in found {
            distribution.prices =
                [0, 1].map(|at| if distribution.is_gathered(at) { Money::ZERO } else { distribution.prices[at] });
            if distribution.prices != [Money::ZERO; 2] {
                ids.insert(workload, self.workloads.len());
                self.workloads.push(distribution);
            }
        }
        ids
    }

    /// Whether some workload's price depends on the zone of a launch.
    pub fn prices_zones(&self) -> bool {
        self.workloads.iter().any(|distribution| distribution.prices[1] > Money::ZERO)
    }

    /// Whether the price of the class's workload depends on the zone of its pods.
    pub fn is_spread_over_zones(&self, class: super::ClassId) -> bool {
        self.classes[class].workload.is_some_and(|workload| self.workloads[workload].prices[1] > Money::ZERO)
    }
}

pub(super) fn workload_of(pod: &Pod) -> Option<(&Name, &Owner)> {
    Some((&pod.key.namespace, pod.owner.as_ref().filter(|_| pod.serves())?))
}
