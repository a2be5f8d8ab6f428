//! The selector maps of an AWSNodeTemplate, as lists of terms.

use serde_json::{Value, json};

use super::Draft;
use super::fields::Fields;
use crate::error::Fault;

const MAX_TERMS: usize = 30;

/// A comma in a value meant "or", so there is a term for each combination of values.
pub(super) fn terms(mut selector: Fields, field: &str, draft: &mut Draft) -> Result<Vec<Value>, Fault> {
    let is_for_amis = field.ends_with("amiSelector");
    if let Some(ids) = selector.take_text("aws-ids")?.or(selector.take_text("aws::ids")?) {
        if !selector.is_empty() {
            draft.note(field, "an ID stands alone in v1, so the other keys are left out");
        }
        return Ok(choices(&ids).map(|id| json!({"id": id})).collect());
    }
    let mut terms = vec![json!({})];
    for key in selector.clone().names() {
        let values = selector.take_text(key)?.unwrap_or_default();
        if terms.len() * choices(&values).count() > MAX_TERMS {
            return Err(Fault::because(format_args!("its values combine to more than v1's {MAX_TERMS} terms")));
        }
        let with = |term: &Value, value: &str| {
            let mut term = term.clone();
            match key {
                "aws::name" if is_for_amis => term["name"] = value.into(),
                "aws::owners" if is_for_amis => term["owner"] = value.into(),
                _ => term["tags"][key] = value.into(),
            }
            term
        };
        terms = terms.iter().flat_map(|term| choices(&values).map(|value| with(term, value))).collect();
    }
    if is_for_amis {
        draft.note(field, "an AMI's own tags no longer restrict the instance types that it is used for");
        if terms.iter().any(|term| term.get("name").or(term.get("owner")).is_none()) {
            draft.note(field, "tags alone now match AMIs of any owner, not only yours and Amazon's");
        }
    }
    Ok(terms)
}

fn choices(values: &str) -> impl Iterator<Item = &str> {
    values.split(',').map(str::trim)
}
