//! NodePoolPolicies.

use tenon_model::Policy;

use super::Interner;
use super::metadata::Bare;
use crate::error::Fault;
use crate::{StoredPolicy, wire};

pub(super) fn policy(json: &str, interner: &mut Interner, warnings: &mut Vec<Fault>) -> Result<Policy, Fault> {
    let Bare { metadata } = wire::parse(json)?;
    let policy = StoredPolicy::named(metadata.name(interner)?, json, None)?;
    warnings.extend(policy.faults());
    Ok(policy.in_force().clone())
}
