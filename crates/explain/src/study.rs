//! A case with its plan, and the two ways of planning it again.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use tenon_model::{Key, Name, Plan};

use crate::settle::settle;
use crate::{Case, Effect, Outcome, Risks};

/// Beyond this many machines, two searches of one cluster differ by about as much as a node can save.
const SMALL_FLEET: usize = 30;

/// A case and its plan, to ask questions of.
#[derive(Debug)]
pub struct Study {
    pub(crate) case: Case,
    pub(crate) plan: Plan,
    settled: OnceLock<Case>,
    outlook: OnceLock<Option<Plan>>,
}

impl Study {
    /// Plans the case.
    pub fn new(case: Case) -> Self {
        let plan = case.plan();
        Self::of(case, plan)
    }

    pub(crate) fn of(case: Case, plan: Plan) -> Self {
        Self { case, plan, settled: OnceLock::new(), outlook: OnceLock::new() }
    }

    /// The case.
    pub fn case(&self) -> &Case {
        &self.case
    }

    /// Its plan.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The plan once waits have passed. In mid-wave most nodes wait, and its own plan would take them all for the floor.
    pub fn outlook(&self) -> &Plan {
        use tenon_model::KeptReason::{Budget, ConsolidateAfter, MinNodeLifetime, PodDisruptionBudget};
        let replan = || {
            let is_mid_wave = self.case.cluster.machines().iter().any(|machine| machine.is_deleting());
            let waits = self.plan.kept.iter().any(|kept| match kept.hold.reason {
                Budget | PodDisruptionBudget => is_mid_wave,
                reason => matches!(reason, ConsolidateAfter | MinNodeLifetime),
            });
            let mut case = waits.then(|| self.case.clone())?;
            case.end_waits();
            Some(case.plan())
        };
        self.outlook.get_or_init(replan).as_ref().unwrap_or(&self.plan)
    }

    /// What its plan does to availability.
    pub fn risks(&self) -> Risks {
        Risks::of(&self.case.cluster, &self.plan, &self.case.request)
    }

    /// Puts what was assumed about the input ahead of the plan's own notes.
    pub fn with_notes(mut self, notes: Vec<String>) -> Self {
        self.plan.notes.splice(0..0, notes);
        self
    }

    /// Whether a replan for some nodes is a whole new plan. If not, it begins where the plan ends, and may drain only
    /// those nodes. That is quicker, and owes none of its saving to a luckier search elsewhere.
    pub fn is_small(&self) -> bool {
        self.plan.kept.len() + self.plan.steps.iter().filter(|step| step.drain.is_some()).count() <= SMALL_FLEET
    }

    /// The case as the plan leaves it.
    pub(crate) fn settled(&self) -> &Case {
        self.settled.get_or_init(|| settle(&self.case, &self.plan))
    }

    /// A case to change and then plan for [`Self::effect_of`], in which the nodes of `scope` may be drained.
    pub(crate) fn variant(&self, scope: &BTreeSet<Name>) -> Case {
        let mut case = if self.is_small() { &self.case } else { self.settled() }.clone();
        case.request.crowding = false;
        if !self.is_small() {
            let kept = self.plan.kept.iter().map(|kept| &kept.node);
            let machines = kept.chain(self.plan.launches().map(|launch| &launch.name));
            case.request.busy.extend(machines.filter(|name| !scope.contains(*name)).cloned());
            case.request.is_routine = true;
        }
        case
    }

    /// What a variant's plan adds to the study's own.
    pub(crate) fn effect_of(&self, replan: &Plan) -> Effect {
        if self.is_small() {
            return Outcome::of(replan).since(Outcome::of(&self.plan));
        }
        // A pod that the plan moves anyway would go straight to its last node.
        let moved: BTreeSet<&Key> = self.plan.moves().map(|moved| &moved.pod).collect();
        let evictions = replan.moves().filter(|it| it.from.is_some() && !moved.contains(&it.pod)).count();
        let start = Outcome { hourly_cost: replan.cost.before, evictions: 0, pending: 0, ..Outcome::of(&self.plan) };
        Outcome { evictions, ..Outcome::of(replan) }.since(start)
    }
}
