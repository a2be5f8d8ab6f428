//! Why a node stays, goes or comes.

use std::collections::BTreeSet;

use serde::Serialize;
use tenon_model::{Mode, Money, Move, Name, Step, Timestamp};

use crate::history::History;
use crate::what_if::plan_without;
use crate::{Decision, Effect, Fate, NodeSummary, NotFound, Rule, Study};

const MOST_ALTERNATIVES: usize = 5;

/// All that is known of a node.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeExplanation {
    /// Its name.
    pub name: Name,
    /// The node and its fate, unless it is gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeSummary>,
    /// When it expires.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
    /// The rules that hold it, each found by lifting the ones before.
    pub rules: Vec<Rule>,
    /// For a node that no rule holds, what removing it all the same would do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub removal: Option<Effect>,
    /// The change of the plan that launches or drains it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change: Option<ChangeSummary>,
    /// For a launch, the next cheapest instance types that hold its pods.
    pub alternatives: Vec<Name>,
    /// The pods that leave it or come to it.
    pub moves: Vec<PodMove>,
    /// The recorded steps that removed or launched it, the newest first.
    pub decisions: Vec<Decision>,
    /// What else the reader should know.
    pub notes: Vec<String>,
}

/// Connected drains and launches, which are judged together.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ChangeSummary {
    /// The nodes that go.
    pub remove: Vec<Name>,
    /// The nodes that come.
    pub launch: Vec<Name>,
    /// By how much the fleet's price changes.
    #[serde(serialize_with = "crate::dollars")]
    pub hourly_cost_change: Money,
    /// How many pods restart.
    pub evictions: usize,
    /// What restarts, launches and overlap cost, once.
    #[serde(serialize_with = "crate::dollars")]
    pub one_off_dollars: Money,
}

/// A pod's way in the plan.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PodMove {
    /// As `namespace/name`.
    pub pod: String,
    /// Its node, unless it is pending.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<Name>,
    /// Its next node.
    pub to: Name,
}

impl Study {
    /// Explains the node, claim or launch of this name, or one that only the history knows.
    pub fn node(&self, name: &str) -> Result<NodeExplanation, NotFound> {
        let history = &History::of(&self.case.cluster);
        let (machine, node) = (self.case.cluster.machine(name), self.summary(name));
        let name = node.as_ref().map_or_else(|| Name::from(name), |node| node.name.clone());
        let claim = machine.as_ref().and_then(|machine| machine.claim);
        let is_own = |other: &Name| *other == name || claim.is_some_and(|claim| claim.name == *other);
        let decisions = history.decisions(|decision| is_own(&decision.node) || decision.launches.iter().any(is_own));
        let Some(node) = node else {
            return match decisions.is_empty() {
                true => {
                    Err(NotFound::among("node", &name, self.case.cluster.nodes().keys()).noting(&history.unreadable))
                }
                false => Ok(NodeExplanation { name, decisions, ..NodeExplanation::default() }),
            };
        };
        let hold = self.plan.kept.iter().find(|kept| kept.node == name).map(|kept| &kept.hold);
        let concerns = |step: &&Step| {
            step.drain.as_ref().is_some_and(|drain| drain.node == name) || step.launches.iter().any(|l| l.name == name)
        };
        let moves = self.plan.moves().filter(|moved| moved.to == name || moved.from.as_ref() == Some(&name));
        Ok(NodeExplanation {
            expires: claim.and_then(|claim| claim.expires_at()),
            rules: hold.map_or_else(Vec::new, |hold| self.rules_holding(&name, hold)),
            removal: (node.fate == Fate::Kept).then(|| self.removal(&name)),
            change: self.plan.steps.iter().find(concerns).map(|step| self.change(step.change)),
            alternatives: self.alternatives(&name),
            moves: moves.map(PodMove::from).collect(),
            decisions,
            notes: self.notes_for(node.node_pool.as_deref(), history),
            node: Some(node),
            name,
        })
    }

    /// What keeps a plan from being carried out in this pool, then the plan's own notes.
    pub(crate) fn notes_for(&self, pool: Option<&str>, history: &History) -> Vec<String> {
        let mode = |pool: &str| self.case.cluster.settings(pool, &self.case.request.overrides).mode;
        let observed = pool.filter(|pool| mode(pool) == Mode::Observe);
        let observed = observed.map(|pool| format!("NodePool {pool} has mode: Observe, so drains are only reported."));
        observed.into_iter().chain(history.notes()).chain(self.plan.notes.iter().cloned()).collect()
    }

    fn removal(&self, node: &Name) -> Effect {
        self.effect_of(&plan_without(self.variant(&BTreeSet::new()), std::slice::from_ref(node)))
    }

    fn change(&self, position: usize) -> ChangeSummary {
        let change = &self.plan.changes[position];
        let steps = self.plan.steps.iter().filter(|step| step.change == position);
        ChangeSummary {
            remove: steps.clone().filter_map(|step| Some(step.drain.as_ref()?.node.clone())).collect(),
            launch: steps.flat_map(|step| &step.launches).map(|launch| launch.name.clone()).collect(),
            hourly_cost_change: change.launched - change.removed,
            evictions: change.evictions,
            one_off_dollars: change.one_off,
        }
    }

    fn alternatives(&self, name: &Name) -> Vec<Name> {
        let mut seen = BTreeSet::new();
        let options = self.plan.launches().filter(|launch| launch.name == *name).flat_map(|launch| launch.options());
        let types = options.map(|option| &option.instance_type).filter(|kind| seen.insert(*kind));
        types.skip(1).take(MOST_ALTERNATIVES).cloned().collect()
    }
}

impl From<&Move> for PodMove {
    fn from(moved: &Move) -> Self {
        Self { pod: moved.pod.to_string(), from: moved.from.clone(), to: moved.to.clone() }
    }
}
