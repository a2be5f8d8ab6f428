//! Jobs.

use tenon_model::Job;

use super::Interner;
use super::metadata::{Condition, Metadata};
use crate::error::{At, Fault};
use crate::wire::{self, Raw, Text, objects};

/// How a container exits when it dies of an eviction's SIGKILL or SIGTERM.
const SIGNALLED: [i32; 2] = [137, 143];

objects! {
    struct WireJob<'a> {
        metadata: Metadata<'a>,
        spec: Spec<'a>,
    }

    struct Spec<'a> {
        pod_failure_policy: Raw<'a>,
    }

    struct FailurePolicy<'a> {
        rules: Vec<Rule<'a>>,
    }

    struct Rule<'a> {
        action: Text<'a>,
        on_exit_codes: Option<ExitCodes<'a>>,
        on_pod_conditions: Vec<Condition<'a>>,
    }

    struct ExitCodes<'a> {
        operator: Text<'a>,
        values: Vec<i32>,
    }
}

pub(super) fn job(json: &str, interner: &mut Interner, warnings: &mut Vec<Fault>) -> Result<Job, Fault> {
    let WireJob { metadata, spec } = wire::parse(json)?;
    let policy = spec.pod_failure_policy.parse().at("spec.podFailurePolicy").unwrap_or_else(|fault| {
        warnings.push(fault.so("its pods are left to finish"));
        FailurePolicy::default()
    });
    let owner = metadata.owner_references.iter().find(|owner| owner.controller);
    Ok(Job {
        key: metadata.key(interner)?,
        uid: (*metadata.uid).into(),
        owner_kind: owner.map(|owner| interner.name(&owner.kind)),
        ignores_disruption: policy.ignores_disruption(),
    })
}

impl FailurePolicy<'_> {
    /// The first rule that matches decides, so one on exit codes may fail the Job before the disruption is looked at.
    fn ignores_disruption(&self) -> bool {
        let decides = |rule: &&Rule| rule.is_on_disruption() || (rule.action != "Ignore" && rule.is_on_signal());
        self.rules.iter().find(decides).is_some_and(|rule| rule.action == "Ignore")
    }
}

impl Rule<'_> {
    fn is_on_disruption(&self) -> bool {
        let mut patterns = self.on_pod_conditions.iter();
        patterns.any(|it| it.r#type == "DisruptionTarget" && (it.status.is_empty() || it.truth() == Some(true)))
    }

    fn is_on_signal(&self) -> bool {
        let matches = |codes: &ExitCodes, code| codes.values.contains(code) == (codes.operator == "In");
        self.on_exit_codes.as_ref().is_some_and(|codes| SIGNALLED.iter().any(|code| matches(codes, code)))
    }
}
