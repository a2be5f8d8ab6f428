//! Which version of an object its conditions are about.

use crate::wire::{self, Text, objects};

objects! {
    struct Observed<'a> {
        status: Status<'a>,
    }

    struct Status<'a> {
        conditions: Vec<Condition<'a>>,
    }

    struct Condition<'a> {
        r#type: Text<'a>,
        observed_generation: Option<i64>,
    }
}

/// The generation that the condition `Ready` is about, if it says.
pub(super) fn ready_generation(json: &str) -> Option<i64> {
    let Observed { status } = wire::parse(json).ok()?;
    status.conditions.iter().find(|condition| condition.r#type == "Ready")?.observed_generation
}
