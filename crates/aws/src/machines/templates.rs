//! The launch templates that this process knows to exist.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tenon_ec2::{CallError, Template};
use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::batch::Pace;
use crate::{Sdk, lock};

/// Launches that need a template at once wait for one call.
type Creation = Arc<OnceCell<()>>;

pub(crate) struct Templates {
    sdk: Arc<Sdk>,
    creations: Pace,
    deletions: Pace,
    /// Each template's creation by name, and when it was last needed.
    known: Mutex<BTreeMap<String, (Creation, Instant)>>,
}

impl Templates {
    pub fn new(sdk: Arc<Sdk>) -> Self {
        Self { sdk, creations: Pace::mutating(), deletions: Pace::mutating(), known: Mutex::default() }
    }

    /// Creates the template unless that has been done, and gives its name.
    pub async fn ensure(&self, template: &Template) -> Result<String, CallError> {
        let name = template.name();
        let creation = {
            let mut known = lock(&self.known);
            let (creation, needed_at) = known.entry(name.clone()).or_insert_with(|| (Arc::default(), Instant::now()));
            *needed_at = Instant::now();
            creation.clone()
        };
        let create = async || {
            self.creations.wait().await;
            self.sdk.create_template(&name, template).await
        };
        creation.get_or_try_init(create).await?;
        Ok(name)
    }

    pub fn is_needed_since(&self, name: &str, since: Instant) -> bool {
        lock(&self.known).get(name).is_some_and(|(_, needed_at)| *needed_at >= since)
    }

    pub fn forget(&self, name: &str) {
        lock(&self.known).remove(name);
    }

    /// A launch that needs it meanwhile is told that it is missing, and creates it anew.
    pub async fn delete(&self, name: &str) -> Result<(), CallError> {
        self.deletions.wait().await;
        self.forget(name);
        self.sdk.delete_template(name).await?;
        tracing::debug!(template = name, "deleted a launch template");
        Ok(())
    }
}
