//! StatefulSets.

use std::sync::Arc;

use tenon_model::StatefulSet;

use super::Interner;
use super::metadata::Metadata;
use super::workload::Template;
use crate::error::Fault;
use crate::wire::{self, Raw, Text, objects};

objects! {
    struct WireStatefulSet<'a> {
        metadata: Metadata<'a>,
        spec: Spec<'a>,
        status: Status<'a>,
    }

    struct Spec<'a> {
        template: Raw<'a>,
        update_strategy: Strategy<'a>,
    }

    struct Strategy<'a> {
        rolling_update: Pace<'a>,
    }

    struct Pace<'a> {
        partition: Text<'a>,
    }

    struct Status<'a> {
        current_revision: Text<'a>,
        update_revision: Text<'a>,
    }
}

pub(super) fn stateful_set(json: &str, interner: &mut Interner) -> Result<StatefulSet, Fault> {
    let WireStatefulSet { metadata, spec, status } = wire::parse(json)?;
    let key = metadata.key(interner)?;
    // Its pods tell of any fault in the template.
    let template = spec.template.parse().and_then(|template: Template| template.pod("StatefulSet", &key, interner));
    let keeps_some = spec.update_strategy.rolling_update.partition.or("0") != "0"
        && status.current_revision != status.update_revision;
    Ok(StatefulSet {
        key,
        template: template.ok().map(Arc::new),
        kept_revision: interner.given(&status.current_revision).filter(|_| keeps_some),
    })
}
