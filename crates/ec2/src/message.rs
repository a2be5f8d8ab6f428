//! The EventBridge events that arrive in the interruption queue.

use serde::Deserialize;
use serde_json::Value;
use tenon_model::Timestamp;

/// A message that concerns instances.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// What it says.
    pub notice: Notice,
    /// Their IDs.
    pub instances: Vec<String>,
    /// When it was sent.
    pub time: Option<Timestamp>,
}

/// What AWS has to say of an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    /// Spot takes it back in two minutes.
    SpotInterrupted,
    /// Spot is likely to take it back.
    Rebalance,
    /// It is stopping, or has stopped.
    Stopped,
    /// It is shutting down, or has terminated.
    Terminated,
    /// Its reservation's owner takes it back.
    ReservationInterrupted,
    /// AWS Health has scheduled maintenance for it.
    ScheduledChange,
    /// Its own status check has failed for some time.
    InstanceImpaired,
    /// Its host's status check has failed for some time.
    SystemImpaired,
    /// Its status lists a scheduled event.
    ScheduledEvent,
    /// Its capacity block is about to end.
    BlockExpiring,
}

impl Notice {
    /// Its label in metrics, and the reason of its event.
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::SpotInterrupted => ("spot_interrupted", "SpotInterrupted"),
            Self::Rebalance => ("rebalance_recommendation", "SpotRebalanceRecommendation"),
            Self::Stopped => ("instance_stopped", "InstanceStopping"),
            Self::Terminated => ("instance_terminated", "InstanceTerminating"),
            Self::ReservationInterrupted => {
                ("capacity_reservation_interrupted", "CapacityReservationInstanceInterrupted")
            }
            Self::ScheduledChange => ("scheduled_change", "InstanceUnhealthy"),
            Self::InstanceImpaired => ("instance_status", "InstanceUnhealthy"),
            Self::SystemImpaired => ("system_status", "InstanceUnhealthy"),
            Self::ScheduledEvent => ("event_status", "InstanceUnhealthy"),
            Self::BlockExpiring => ("capacity_block_expiring", "CapacityBlockExpiring"),
        }
    }
}

#[derive(Deserialize)]
struct Envelope {
    version: String,
    source: String,
    #[serde(rename = "detail-type")]
    detail_type: String,
    #[serde(default)]
    time: Value,
    detail: Value,
}

impl Message {
    /// Reads a message's body. `None` is one that calls for nothing: of another kind, or not an event at all.
    pub fn read(body: &str) -> Option<Self> {
        let Envelope { version, source, detail_type, time, detail } = serde_json::from_str(body).ok()?;
        let notice = match (version.as_str(), source.as_str(), detail_type.as_str()) {
            ("0", "aws.ec2", "EC2 Spot Instance Interruption Warning") => Notice::SpotInterrupted,
            ("0", "aws.ec2", "EC2 Instance Rebalance Recommendation") => Notice::Rebalance,
            ("0", "aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning") => {
                Notice::ReservationInterrupted
            }
            ("0", "aws.ec2", "EC2 Instance State-change Notification") => match detail["state"].as_str()? {
                "stopping" | "stopped" => Notice::Stopped,
                "shutting-down" | "terminated" => Notice::Terminated,
                _ => return None,
            },
            ("0", "aws.health", "AWS Health Event")
                if detail["service"] == "EC2" && detail["eventTypeCategory"] == "scheduledChange" =>
            {
                Notice::ScheduledChange
            }
            _ => return None,
        };
        let affected = detail["affectedEntities"].as_array().into_iter().flatten().map(|it| &it["entityValue"]);
        let instances = affected.chain([&detail["instance-id"]]).filter_map(Value::as_str).map(str::to_owned).collect();
        Some(Self { notice, instances, time: time.as_str().and_then(|time| time.parse().ok()) })
    }
}
