//! The `status` of an EC2NodeClass, as Karpenter writes and reads it.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tenon_model::{Labels, Operator, Requirement, SignedDuration, Timestamp};

use crate::CheckError;

const READY: &str = "Ready";
/// This condition is no part of `Ready`, and is present only while it is false.
const PERMISSIONS: &str = "PermissionsGranted";
/// EC2 starts to terminate a capacity block's instances 30 minutes before its end.
const BLOCK_NOTICE: SignedDuration = SignedDuration::from_mins(40);

/// What a class selects, and whether it is usable.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// An instance type takes the first that suits it.
    pub amis: Vec<Ami>,
    /// Its subnets.
    pub subnets: Vec<Subnet>,
    /// Its security groups.
    pub security_groups: Vec<SecurityGroup>,
    /// Its capacity reservations.
    pub capacity_reservations: Vec<Reservation>,
    /// The instance profile of new nodes.
    pub instance_profile: Option<String>,
    conditions: Vec<Condition>,
}

/// An image, and the instance types that it is for.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Ami {
    /// Its ID.
    pub id: String,
    /// Its name.
    pub name: String,
    /// Whether its owner has deprecated it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub deprecated: bool,
    pub(crate) requirements: Vec<ImageRequirement>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct ImageRequirement {
    pub key: String,
    pub operator: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

/// A subnet.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(default)]
pub struct Subnet {
    /// Its zone's name.
    pub zone: String,
    /// Its zone's ID.
    #[serde(rename = "zoneID")]
    pub zone_id: String,
    /// Its ID.
    pub id: String,
}

/// A security group.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(default)]
pub struct SecurityGroup {
    /// Its ID.
    pub id: String,
    /// Its name.
    pub name: String,
}

/// A capacity reservation.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reservation {
    /// Its ID.
    pub id: String,
    /// Its zone.
    pub availability_zone: String,
    /// The type that it holds.
    pub instance_type: String,
    /// Its account.
    #[serde(rename = "ownerID")]
    pub owner_id: String,
    /// `open` or `targeted`.
    pub instance_match_criteria: String,
    /// When it ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_time: Option<Timestamp>,
    /// Whether its owner may take it back.
    pub interruptible: bool,
    /// `default` or `capacity-block`.
    pub reservation_type: String,
    /// `active` or `expiring`.
    pub state: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
    observed_generation: i64,
    last_transition_time: Timestamp,
}

/// One of the things that `Ready` stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    /// `AMIsReady`.
    Images,
    /// `SubnetsReady`.
    Subnets,
    /// `SecurityGroupsReady`.
    Groups,
    /// `InstanceProfileReady`.
    Profile,
    /// `PlacementGroupReady`.
    Placement,
    /// `CapacityReservationsReady`.
    Reservations,
    /// `ValidationSucceeded`.
    Validation,
}

impl Check {
    /// The checks that look something up. Validation comes after them.
    pub const LOOKUPS: [Self; 6] =
        [Self::Images, Self::Subnets, Self::Groups, Self::Profile, Self::Placement, Self::Reservations];

    fn name(self) -> &'static str {
        match self {
            Self::Images => "AMIsReady",
            Self::Subnets => "SubnetsReady",
            Self::Groups => "SecurityGroupsReady",
            Self::Profile => "InstanceProfileReady",
            Self::Placement => "PlacementGroupReady",
            Self::Reservations => "CapacityReservationsReady",
            Self::Validation => "ValidationSucceeded",
        }
    }
}

impl Status {
    /// Whether `Ready` is true for this generation.
    pub fn is_ready(&self, generation: i64) -> bool {
        self.current(READY, generation).is_some_and(|ready| ready.status == "True")
    }

    /// Whether the check has passed for this generation.
    pub fn has_passed(&self, check: Check, generation: i64) -> bool {
        self.current(check.name(), generation).is_some_and(|condition| condition.status == "True")
    }

    /// The message of `Ready`.
    pub fn ready_message(&self) -> &str {
        self.conditions.iter().find(|it| it.r#type == READY).map_or("it has not been checked yet", |it| &it.message)
    }

    /// Enters how a check ended. One that got no verdict changes nothing that is known of this generation.
    pub fn record(&mut self, check: Check, result: Result<(), CheckError>, generation: i64, now: Timestamp) {
        let name = check.name();
        let (status, reason, message) = match result {
            Ok(()) => ("True", name, String::new()),
            Err(CheckError::Lasting(problem)) => ("False", problem.reason, problem.to_string()),
            Err(CheckError::Passing(_)) if self.current(name, generation).is_some_and(|it| it.status != "Unknown") => {
                return;
            }
            Err(CheckError::Passing(message)) => ("Unknown", "AwaitingReconciliation", message),
        };
        self.set(name, (status, reason, message), generation, now);
    }

    /// Sets `Ready` from the checks, and names the actions that IAM has refused elsewhere.
    pub fn conclude(&mut self, denied: &[&str], generation: i64, now: Timestamp) {
        let checks = Check::LOOKUPS.into_iter().chain([Check::Validation]).map(Check::name);
        let results: Vec<Option<&Condition>> = checks.map(|name| self.current(name, generation)).collect();
        let having = |status: &str| {
            let found = results.iter().flatten().filter(|it| it.status == status);
            found.map(|it| format!("{}={status}: {}", it.r#type, it.message)).collect::<Vec<_>>().join("; ")
        };
        let ready = match (having("False"), having("Unknown")) {
            (failed, _) if !failed.is_empty() => ("False", "UnhealthyDependents", failed),
            (_, open) if !open.is_empty() || results.contains(&None) => ("Unknown", "ReconcilingDependents", open),
            _ => ("True", READY, String::new()),
        };
        self.set(READY, ready, generation, now);
        if denied.is_empty() {
            self.conditions.retain(|it| it.r#type != PERMISSIONS);
        } else {
            let message = format!("IAM does not allow {}", denied.join(", "));
            self.set(PERMISSIONS, ("False", "Unauthorized", message), generation, now);
        }
    }

    /// A merge patch that makes any stored status this one.
    pub fn patch(&self) -> Value {
        let mut status = serde_json::to_value(self).expect("a status is plain data");
        let fields = status.as_object_mut().into_iter().flat_map(|fields| fields.values_mut());
        fields.filter(|value| value.as_array().is_some_and(Vec::is_empty)).for_each(|value| *value = Value::Null);
        status
    }

    /// The image for an instance type with these labels.
    pub fn image_for(&self, labels: &Labels) -> Option<&Ami> {
        self.amis.iter().find(|ami| ami.requirements.iter().all(|need| need.is_met_by(labels)))
    }

    fn current(&self, name: &str, generation: i64) -> Option<&Condition> {
        self.conditions.iter().find(|it| it.r#type == name && it.observed_generation == generation)
    }

    fn set(&mut self, name: &str, (status, reason, message): (&str, &str, String), generation: i64, now: Timestamp) {
        let at = self.conditions.iter().position(|it| it.r#type == name).unwrap_or_else(|| {
            self.conditions.push(Condition { r#type: name.into(), ..Condition::default() });
            self.conditions.len() - 1
        });
        let condition = &mut self.conditions[at];
        if condition.status != status {
            condition.last_transition_time = Timestamp::from_second(now.as_second()).unwrap_or(now);
        }
        (condition.status, condition.reason) = (status.into(), reason.into());
        // The message is cut well within what the definition allows.
        (condition.message, condition.observed_generation) = (message.chars().take(4096).collect(), generation);
    }
}

impl Ami {
    /// Whether both are for the same instance types.
    pub(crate) fn stands_for(&self, other: &Ami) -> bool {
        self.requirements.len() == other.requirements.len()
            && self.requirements.iter().all(|need| other.requirements.contains(need))
    }
}

impl ImageRequirement {
    fn is_met_by(&self, labels: &Labels) -> bool {
        let operator = match self.operator.as_str() {
            "In" => Operator::In,
            "NotIn" => Operator::NotIn,
            "Exists" => Operator::Exists,
            "DoesNotExist" => Operator::DoesNotExist,
            _ => return false,
        };
        Requirement::new(self.key.as_str(), operator, self.values.iter().map(String::as_str)).matches(labels)
    }
}

impl Reservation {
    /// Whether it is a capacity block, whose instances end with it.
    pub fn is_block(&self) -> bool {
        self.reservation_type == "capacity-block"
    }

    /// Whether its nodes should go now, to be drained before EC2 ends them.
    pub fn is_expiring(&self, now: Timestamp) -> bool {
        self.is_block() && self.end_time.is_some_and(|end| now.duration_until(end) <= BLOCK_NOTICE)
    }
}
