//! The rules that hold a node, found by lifting one after another until it goes or nothing holds it.

use std::collections::BTreeSet;

use serde::Serialize;
use tenon_model::{DisruptionRules, Hold, KeptReason, Name, Timestamp};

use crate::lift::{is_shared, lifts};
use crate::{Case, Effect, Study};

const MOST_REPLANS: usize = 6;

/// A rule that holds a node.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rule {
    /// Its name, as in a plan.
    pub reason: String,
    /// The rule applied to the node, or to each pod that it concerns.
    pub messages: Vec<String>,
    /// When it ends by itself, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// What takes it away, if anything was found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lift: Option<String>,
    /// The plan with this rule and the earlier ones lifted. There is none if the next rule plainly holds the node too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replan: Option<Replan>,
}

/// What a plan does once rules are lifted.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Replan {
    /// Why the node stays all the same, unless it goes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub still_kept: Option<String>,
    /// How that plan differs, for every node that the lift frees.
    pub effect: Effect,
}

/// A lift that took its rule away.
struct Lifted {
    case: Case,
    how: String,
    next: Option<Hold>,
    replan: Option<Replan>,
}

impl Study {
    /// `first` is the plan's own reason.
    pub(crate) fn rules_holding(&self, node: &Name, first: &Hold) -> Vec<Rule> {
        let alike = self.plan.kept.iter().filter(|kept| kept.hold.reason == first.reason && is_shared(first.reason));
        let scope: BTreeSet<Name> = alike.map(|kept| &kept.node).chain([node]).cloned().collect();
        let (mut case, mut next) = (self.variant(&scope), Some(first.clone()));
        let (mut rules, mut replans) = (Vec::new(), MOST_REPLANS);
        while let Some(hold) = next.take().filter(|hold| hold.reason.is_blocker()) {
            let mut rule = rule(&case, node, &hold);
            if let Some(lifted) = self.lift(&case, node, &hold, &mut replans) {
                (case, next, rule.lift, rule.replan) = (lifted.case, lifted.next, Some(lifted.how), lifted.replan);
            }
            rules.push(rule);
        }
        rules
    }

    fn lift(&self, held: &Case, node: &Name, hold: &Hold, replans: &mut usize) -> Option<Lifted> {
        lifts(hold.reason).iter().find_map(|lift| {
            let mut case = held.clone();
            let how = lift(&mut case, std::slice::from_ref(node))?;
            let (mut next, mut replan) = (case.rule_hold(node), None);
            if next.is_none() {
                *replans = replans.checked_sub(1)?;
                let plan = case.plan();
                next = plan.kept.iter().find(|kept| kept.node == *node).map(|kept| kept.hold.clone());
                let still_kept = next.as_ref().map(|hold| hold.message.clone());
                replan = Some(Replan { still_kept, effect: self.effect_of(&plan) });
            }
            next.as_ref().is_none_or(|next| next.reason != hold.reason).then_some(Lifted { case, how, next, replan })
        })
    }
}

/// A plan names one pod. The rule ends when it has ended for all of them.
fn rule(case: &Case, node: &Name, first: &Hold) -> Rule {
    let rules = DisruptionRules::new(&case.cluster, case.request.now);
    let of_pods = case.cluster.pods_on(node).filter_map(|pod| rules.pod_hold(pod));
    let others = of_pods.filter(|hold| hold.reason == first.reason && hold.message != first.message);
    // A replacement waits for all unfinished work alike, and its pods' own holds do not know until when.
    let others = others.filter(|_| first.reason != KeptReason::RunsToCompletion || first.until.is_none());
    let holds: Vec<Hold> = [first.clone()].into_iter().chain(others).collect();
    let ends: Option<Vec<Timestamp>> = holds.iter().map(|hold| hold.until).collect();
    Rule {
        reason: first.reason.name(),
        until: ends.and_then(|ends| ends.into_iter().max()),
        messages: holds.into_iter().map(|hold| hold.message).collect(),
        lift: None,
        replan: None,
    }
}
