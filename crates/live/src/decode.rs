//! One decoder for the watches, the replies to writes and the webhook, so that all share names and pod shapes.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tenon_api::{Decoder, InputError};
use tenon_model::{Kind, Object};

use crate::paths;

/// How often unused names are freed, and a warning may be repeated.
const TIDY_INTERVAL: Duration = Duration::from_mins(5);

#[derive(Clone)]
pub(crate) struct SharedDecoder(Arc<Mutex<Shared>>);

struct Shared {
    decoder: Decoder,
    warned: BTreeSet<String>,
    tidied: Instant,
}

impl SharedDecoder {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Mutex::new(Shared {
            decoder: Decoder::default(),
            warned: BTreeSet::new(),
            tidied: Instant::now(),
        })))
    }

    pub(crate) fn decode(&self, kind: Kind, json: &str) -> Result<Object, InputError> {
        let mut shared = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if shared.tidied.elapsed() > TIDY_INTERVAL {
            shared.decoder.forget_unused();
            shared.warned.clear();
            shared.tidied = Instant::now();
        }
        let decoded = shared.decoder.decode(paths::resource(kind), json)?;
        for warning in decoded.warnings {
            if shared.warned.insert(warning.clone()) {
                tracing::warn!("{warning}");
            }
        }
        Ok(decoded.object)
    }
}
