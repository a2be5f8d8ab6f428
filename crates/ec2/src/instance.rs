//! An instance as EC2 describes it.

use std::collections::BTreeSet;

use tenon_model::{Name, Timestamp};

use crate::Tags;

/// An instance.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Instance {
    /// Its ID.
    pub id: String,
    /// How far its termination has come.
    pub state: State,
    /// Its type.
    pub instance_type: String,
    /// Its zone.
    pub zone: String,
    /// Its subnet.
    pub subnet: String,
    /// The security groups of its primary interface.
    pub groups: BTreeSet<String>,
    /// Its AMI.
    pub image: String,
    /// Whether it is a spot instance.
    pub is_spot: bool,
    /// The capacity reservation that it runs in.
    pub reservation: Option<String>,
    /// The partition of its placement group.
    pub partition: Option<i32>,
    /// The name of its instance profile.
    pub profile: Option<String>,
    /// Its tags.
    pub tags: Tags,
    /// When it was last started.
    pub launched_at: Timestamp,
}

/// How far an instance's termination has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    /// It has not begun. The instance may be starting, running or stopped.
    #[default]
    Alive,
    /// It has begun.
    ShuttingDown,
    /// It is over.
    Terminated,
}

/// What the instance's Node has as `spec.providerID`.
pub fn provider_id(zone: &str, instance: &str) -> Name {
    format!("aws:///{zone}/{instance}").into()
}

/// The instance that a provider ID names.
pub fn instance_id(provider_id: &str) -> Option<&str> {
    let id = provider_id.strip_prefix("aws://")?.rsplit('/').next()?;
    // It goes into filters, where `*` would match every instance.
    id.strip_prefix("i-").filter(|rest| !rest.is_empty() && rest.bytes().all(|b| b.is_ascii_alphanumeric())).map(|_| id)
}
