//! VerticalPodAutoscalers, as their admission controller applies them.

use tenon_model::{Resources, Vpa};

use super::Interner;
use super::amounts::resources;
use super::metadata::Metadata;
use crate::error::{At, Fault};
use crate::wire::{self, Raw, Text, each, objects};

objects! {
    struct WireVpa<'a> {
        metadata: Metadata<'a>,
        spec: Spec<'a>,
        status: Status<'a>,
    }

    struct Spec<'a> {
        target_ref: Target<'a>,
        update_policy: UpdatePolicy<'a>,
        resource_policy: ResourcePolicy<'a>,
    }

    struct Target<'a> {
        kind: Text<'a>,
        name: Text<'a>,
    }

    struct UpdatePolicy<'a> {
        update_mode: Text<'a>,
    }

    struct ResourcePolicy<'a> {
        container_policies: Vec<Policy<'a>>,
    }

    struct Policy<'a> {
        container_name: Text<'a>,
        mode: Text<'a>,
        min_allowed: Raw<'a>,
        max_allowed: Raw<'a>,
        controlled_resources: Option<Vec<Text<'a>>>,
    }

    struct Status<'a> {
        recommendation: Recommendation<'a>,
    }

    struct Recommendation<'a> {
        container_recommendations: Vec<Recommended<'a>>,
    }

    struct Recommended<'a> {
        container_name: Text<'a>,
        target: Raw<'a>,
    }
}

pub(super) fn vpa(json: &str, interner: &mut Interner) -> Result<Vpa, Fault> {
    let WireVpa { metadata, spec, status } = wire::parse(json)?;
    let policies = each("spec.resourcePolicy.containerPolicies", &spec.resource_policy.container_policies, |it| {
        Ok((it, resources(it.min_allowed).at("minAllowed")?, resources(it.max_allowed).at("maxAllowed")?))
    })?;
    let policy_for = |name: &str| policies.iter().find(|(policy, ..)| *policy.container_name == *name);
    let recommended = &status.recommendation.container_recommendations;
    let mut containers = each("status.recommendation.containerRecommendations", recommended, |it| {
        let mut target = resources(it.target).at("target")?;
        if let Some((policy, least, most)) = policy_for(&it.container_name).or_else(|| policy_for("*")) {
            target = policy.bound(&target, least, most);
        }
        Ok((interner.name(&it.container_name), target))
    })?;
    containers.retain(|_| !is_off(&spec.update_policy.update_mode));
    Ok(Vpa {
        key: metadata.key(interner)?,
        target_kind: interner.name(&spec.target_ref.kind),
        target_name: interner.name(&spec.target_ref.name),
        containers,
    })
}

/// YAML reads an unquoted `Off` as false.
fn is_off(mode: &str) -> bool {
    matches!(mode, "Off" | "false")
}

impl Policy<'_> {
    /// The part of the target that the policy lets the VPA set, between its bounds. A maximum of zero is none.
    fn bound(&self, target: &Resources, least: &Resources, most: &Resources) -> Resources {
        let controls = |name| self.controlled_resources.as_ref().is_none_or(|all| all.iter().any(|it| &**it == name));
        let most = |name| Some(most.get(name)).filter(|most| *most > 0).unwrap_or(i64::MAX);
        let controlled = target.iter().filter(|(name, _)| !is_off(&self.mode) && controls(*name));
        controlled.map(|(name, amount)| (name, amount.max(least.get(name)).min(most(name)))).collect()
    }
}
