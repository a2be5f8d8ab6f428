//! What the search pays for gathering workloads on one node or in one zone.

use tenon_model::Money;

use crate::problem::{ClassId, Problem, Scatter, WorkloadId};
use crate::tally::Spot;

/// Where the pods of each workload are.
pub struct Gathering<'t> {
    problem: &'t Problem<'t>,
    workloads: Vec<Scatter>,
}

impl<'t> Gathering<'t> {
    /// The workloads as they lie today, when none costs anything.
    pub fn new(problem: &'t Problem<'t>) -> Self {
        Self { problem, workloads: problem.workloads.clone() }
    }

    /// Adds (`sign` 1) or removes (-1) a pod on a node. Returns what that adds to the cost.
    pub fn count(&mut self, class: ClassId, spot: Spot, sign: i32) -> Money {
        let zone = self.problem.zones[spot.site];
        self.edit(class, |scatter| scatter.count([spot.bin, zone], sign))
    }

    /// The same for a pod that has no place.
    pub fn count_waiting(&mut self, class: ClassId, sign: i32) -> Money {
        self.edit(class, |scatter| scatter.waiting += sign)
    }

    /// Whether a waiting pod would complete its workload's gathering there.
    pub fn would_gather(&self, class: ClassId, spot: Spot) -> bool {
        let scatter = self.problem.classes[class].workload.map(|workload| &self.workloads[workload]);
        scatter.filter(|scatter| scatter.waiting == 1).is_some_and(|&(mut scatter)| {
            scatter.waiting = 0;
            scatter.count([spot.bin, self.problem.zones[spot.site]], 1);
            scatter.cost() > Money::ZERO
        })
    }

    pub fn cost_of(&self, workload: WorkloadId) -> Money {
        self.workloads[workload].cost()
    }

    fn edit(&mut self, class: ClassId, change: impl FnOnce(&mut Scatter)) -> Money {
        let Some(workload) = self.problem.classes[class].workload else { return Money::ZERO };
        let scatter = &mut self.workloads[workload];
        let before = scatter.cost();
        change(scatter);
        scatter.cost() - before
    }
}
