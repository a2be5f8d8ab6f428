//! Node affinity, inter-pod affinity and topology spread.

use tenon_model::{AffinityTerm, Labels, NodeSelectorTerm, Operator, PodShape, Requirement, Spread, Weighted, keys};

use super::Interner;
use super::selector::{NodeTerm, NodeTerms, Selector, label_selector};
use crate::error::{At, Fault};
use crate::wire::{Raw, Text, each, objects};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

objects! {
    struct Affinity<'a> {
        node_affinity: NodeAffinity<'a>,
        pod_affinity: PodAffinity<'a>,
        pod_anti_affinity: PodAffinity<'a>,
    }

    struct NodeAffinity<'a> {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Option<NodeTerms<'a>>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        preferred: Vec<PreferredNodes<'a>>,
    }

    struct PreferredNodes<'a> {
        weight: i32,
        preference: NodeTerm<'a>,
    }

    struct PodAffinity<'a> {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Vec<PodTerm<'a>>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        preferred: Vec<PreferredPods<'a>>,
    }

    struct PreferredPods<'a> {
        weight: i32,
        pod_affinity_term: PodTerm<'a>,
    }

    struct PodTerm<'a> {
        topology_key: Text<'a>,
        label_selector: Option<Selector<'a>>,
        match_label_keys: Vec<Text<'a>>,
        mismatch_label_keys: Vec<Text<'a>>,
        namespaces: Vec<Text<'a>>,
        namespace_selector: Option<Selector<'a>>,
    }

    struct Constraint<'a> {
        topology_key: Text<'a>,
        max_skew: u32,
        min_domains: Option<u32>,
        when_unsatisfiable: Text<'a>,
        label_selector: Option<Selector<'a>>,
        match_label_keys: Vec<Text<'a>>,
        node_affinity_policy: Text<'a>,
        node_taints_policy: Text<'a>,
    }
}

/// The pod whose terms are converted. They may refer to its namespace and labels.
#[derive(Hash)]
pub(super) struct Subject<'s> {
    pub(super) namespace: &'s str,
    pub(super) labels: &'s Labels,
}

impl Subject<'_> {
    /// Adds `spec.affinity` to the shape.
    pub(super) fn add_affinity(&self, raw: Raw, shape: &mut PodShape, interner: &mut Interner) -> Result<(), Fault> {
        let Affinity { node_affinity, pod_affinity, pod_anti_affinity } = raw.parse()?;
        let required = node_affinity.required.map(|terms| terms.convert(interner));
        shape.placement.node_affinity = required.transpose().at(REQUIRED).at("nodeAffinity")?;
        shape.preferences.nodes = preferred_nodes(&node_affinity.preferred, interner).at("nodeAffinity")?;
        (shape.affinity, shape.preferences.affinity) = self.terms(&pod_affinity, interner).at("podAffinity")?;
        (shape.anti_affinity, shape.preferences.anti_affinity) =
            self.terms(&pod_anti_affinity, interner).at("podAntiAffinity")?;
        Ok(())
    }

    /// Adds `spec.topologySpreadConstraints` to the shape.
    pub(super) fn add_spreads(&self, raw: Raw, shape: &mut PodShape, interner: &mut Interner) -> Result<(), Fault> {
        each("", &raw.parse::<Vec<Constraint>>()?, |constraint| {
            let strengths = [("DoNotSchedule", true), ("ScheduleAnyway", false)];
            let is_hard = constraint.when_unsatisfiable.one_of(&strengths).at("whenUnsatisfiable")?;
            let spreads = if is_hard { &mut shape.spreads } else { &mut shape.preferences.spreads };
            spreads.push(self.spread(constraint, interner)?);
            Ok(())
        })
        .map(drop)
    }

    fn spread(&self, constraint: &Constraint, interner: &mut Interner) -> Result<Spread, Fault> {
        if constraint.max_skew == 0 {
            return Err(Fault::new("maxSkew", "must be at least 1"));
        }
        let honors = |policy: &Text, default| policy.one_of(&[("", default), ("Honor", true), ("Ignore", false)]);
        let own = self.own_values(&constraint.match_label_keys, Operator::In, interner);
        let mut selector = label_selector(constraint.label_selector.as_ref(), own, interner).at("labelSelector")?;
        // The webhook adds this to a replacement, which stays a sibling like any other.
        selector.iter_mut().for_each(|selector| selector.0.retain(|wanted| &*wanted.key != keys::RELEASED));
        Ok(Spread {
            topology_key: interner.name(constraint.topology_key.required().at("topologyKey")?),
            max_skew: constraint.max_skew,
            min_domains: constraint.min_domains.unwrap_or(1).max(1),
            selector,
            honors_affinity: honors(&constraint.node_affinity_policy, true).at("nodeAffinityPolicy")?,
            honors_taints: honors(&constraint.node_taints_policy, false).at("nodeTaintsPolicy")?,
        })
    }

    fn terms(
        &self,
        affinity: &PodAffinity,
        interner: &mut Interner,
    ) -> Result<(Vec<AffinityTerm>, Vec<Weighted<AffinityTerm>>), Fault> {
        let required = each(REQUIRED, &affinity.required, |term| self.term(term, interner))?;
        let preferred = each(PREFERRED, &affinity.preferred, |preferred| {
            weighted(preferred.weight, self.term(&preferred.pod_affinity_term, interner).at("podAffinityTerm")?)
        })?;
        Ok((required, preferred))
    }

    fn term(&self, term: &PodTerm, interner: &mut Interner) -> Result<AffinityTerm, Fault> {
        let mut own = self.own_values(&term.match_label_keys, Operator::In, interner);
        own.extend(self.own_values(&term.mismatch_label_keys, Operator::NotIn, interner));
        let mut namespaces = interner.names(&term.namespaces);
        if namespaces.is_empty() && term.namespace_selector.is_none() {
            namespaces.push(interner.name(self.namespace));
        }
        Ok(AffinityTerm {
            topology_key: interner.name(term.topology_key.required().at("topologyKey")?),
            selector: label_selector(term.label_selector.as_ref(), own, interner).at("labelSelector")?,
            namespaces,
            namespace_selector: label_selector(term.namespace_selector.as_ref(), Vec::new(), interner)
                .at("namespaceSelector")?,
        })
    }

    /// A comparison with the pod's own value, for each of these keys that it has.
    fn own_values(&self, keys: &[Text], operator: Operator, interner: &mut Interner) -> Vec<Requirement> {
        let present = keys.iter().filter_map(|key| Some((key, self.labels.get(key)?.clone())));
        present.map(|(key, value)| Requirement::new(interner.name(key), operator, [value])).collect()
    }
}

fn preferred_nodes(
    preferred: &[PreferredNodes],
    interner: &mut Interner,
) -> Result<Vec<Weighted<NodeSelectorTerm>>, Fault> {
    let mut terms = each(PREFERRED, preferred, |preferred| {
        weighted(preferred.weight, preferred.preference.convert(interner).at("preference")?)
    })?;
    terms.retain(|weighted| weighted.term.labels.iter().all(|label| &*label.key != keys::STEERING_TARGET));
    Ok(terms)
}

fn weighted<T>(weight: i32, term: T) -> Result<Weighted<T>, Fault> {
    match weight {
        1..=100 => Ok(Weighted { weight, term }),
        _ => Err(Fault::new("weight", format_args!("{weight} is not from 1 to 100"))),
    }
}
