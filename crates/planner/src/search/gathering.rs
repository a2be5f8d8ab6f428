//! What the search pays for gathering workloads on one node or in one zone.

use tenon_model::Money;

use crate::problem::{ClassId, Distribution, Problem, WorkloadId};
use crate::tally::Location;

/// Where the pods of each workload are.
pub struct Gathering<'t> {
    problem: &'t Problem<'t>,
    workloads: Vec<Distribution>,
}

impl<'t> Gathering<'t> {
    /// The workloads as they lie today, when none costs anything.
    pub fn new(problem: &'t Problem<'t>) -> Self {
        Self { problem, workloads: problem.workloads.clone() }
    }

    /// Adds (`sign` 1) or removes (-1) a pod on a node. Returns what that adds to the cost.
    pub fn count(&mut self, class: ClassId, location: Location, sign: i32) -> Money {
        let zone = self.problem.zones[location.host];
        self.edit(class, |distribution| distribution.count([location.bin, zone], sign))
    }

    /// The same for a pod that has no place.
    pub fn count_waiting(&mut self, class: ClassId, sign: i32) -> Money {
        self.edit(class, |distribution| distribution.waiting += sign)
    }

    /// Whether a waiting pod would complete its workload's gathering there.
    pub fn would_gather(&self, class: ClassId, location: Location) -> bool {
        let distribution = self.problem.classes[class].workload.map(|workload| &self.workloads[workload]);
        distribution.filter(|distribution| distribution.waiting == 1).is_some_and(|&(mut distribution)| {
            distribution.waiting = 0;
            distribution.count([location.bin, self.problem.zones[location.host]], 1);
            distribution.cost() > Money::ZERO
        })
    }

    pub fn cost_of(&self, workload: WorkloadId) -> Money {
        self.workloads[workload].cost()
    }

    fn edit(&mut self, class: ClassId, change: impl FnOnce(&mut Distribution)) -> Money {
        let Some(workload) = self.problem.classes[class].workload else { return Money::ZERO };
        let distribution = &mut self.workloads[workload];
        let before = distribution.cost();
        change(distribution);
        distribution.cost() - before
    }
}
