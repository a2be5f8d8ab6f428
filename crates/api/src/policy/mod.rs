//! NodePoolPolicies: which spec is in force, and the status that says so.

mod spec;
mod status;
mod workloads;

use serde_json::{Value, json};
use tenon_model::{Name, Policy};

#[cfg(test)]
pub(crate) use self::{
    status::Status,
    workloads::{MAX_RULES, Rule},
};
use crate::error::{At, Fault};
use crate::{InputError, resource, wire};

/// One version of a NodePoolPolicy. If its spec is invalid, the last valid one stays in force.
#[derive(Clone, Debug)]
pub struct StoredPolicy {
    object: Value,
    /// What is wrong with its own spec.
    fault: Option<Fault>,
    /// The spec in force; `None` if none was ever valid.
    valid_spec: Option<Value>,
    in_force: Policy,
    unknown_fields: Vec<Fault>,
}

impl StoredPolicy {
    /// Reads a policy. `earlier`, its previous version, may know of a valid spec that no status has recorded yet.
    pub fn read(json: &str, earlier: Option<&Self>) -> Result<Self, InputError> {
        let locate = |fault| InputError::in_object(resource::describe("NodePoolPolicy", json, false), fault);
        let name = wire::parse::<wire::Named>(json).map_err(locate)?.metadata.name;
        Self::named((*name).into(), json, earlier).map_err(locate)
    }

    /// What it does. A policy that was never valid states nothing.
    pub fn in_force(&self) -> &Policy {
        &self.in_force
    }

    /// Its UID; empty if it has not been applied to a cluster.
    pub fn uid(&self) -> &str {
        self.object["metadata"]["uid"].as_str().unwrap_or_default()
    }

    /// What is wrong with it and what follows, each as `field: cause`.
    pub fn warnings(&self) -> Vec<String> {
        self.faults().map(|fault| fault.to_string()).collect()
    }

    /// A fault is an error only in a manifest, which its author can mend before anything depends on it.
    pub(crate) fn named(name: Name, json: &str, earlier: Option<&Self>) -> Result<Self, Fault> {
        let mut policy = Self {
            object: wire::parse(json)?,
            fault: None,
            valid_spec: None,
            in_force: Policy { name: name.clone(), ..Policy::default() },
            unknown_fields: spec::unknown_fields(json).collect(),
        };
        let own = Some(&policy.object["spec"]).filter(|spec| !spec.is_null()).cloned().unwrap_or_else(|| json!({}));
        let remembered = earlier.filter(|earlier| earlier.uid() == policy.uid()).and_then(|it| it.valid_spec.as_ref());
        let recorded = policy.object.pointer("/status/lastValidSpec");
        let valid = match spec::read(&name, &own).at("spec") {
            Ok(in_force) => Some((own, in_force)),
            Err(fault) if policy.uid().is_empty() && recorded.is_none() => return Err(fault),
            Err(fault) => {
                policy.fault = Some(fault);
                remembered.or(recorded).and_then(|spec| Some((spec.clone(), spec::read(&name, spec).ok()?)))
            }
        };
        if let Some((spec, in_force)) = valid {
            (policy.valid_spec, policy.in_force) = (Some(spec), in_force);
        }
        Ok(policy)
    }

    pub(crate) fn faults(&self) -> impl Iterator<Item = Fault> {
        self.invalidity().into_iter().chain(self.unknown_fields.iter().cloned())
    }

    fn invalidity(&self) -> Option<Fault> {
        let effect = match self.valid_spec {
            Some(_) => "the last valid spec stays in force",
            None => "the policy has no effect",
        };
        self.fault.clone().map(|fault| fault.so(effect))
    }
}
