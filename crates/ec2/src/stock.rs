//! What EC2 has left: capacity, reservations and addresses.

use std::collections::BTreeMap;

use tenon_model::{Name, OfferingId, SignedDuration, Timestamp};

use crate::{CallError, Choice, ErrorKind, Order, Status};

/// How long a lack is taken to last.
const MEMORY: SignedDuration = SignedDuration::from_mins(3);
const NO_CAPACITY: [&str; 8] = [
    "InvalidFleetConfiguration",
    "InsufficientInstanceCapacity",
    "MaxSpotInstanceCountExceeded",
    "VcpuLimitExceeded",
    "UnfulfillableCapacity",
    "Unsupported",
    "MaxFleetCountExceeded",
    "ReservationCapacityExceeded",
];
const NO_ADDRESSES: &str = "InsufficientFreeAddressesInSubnet";
const NO_SPOT_ROLE: &str = "AuthFailure.ServiceLinkedRoleCreationNotPermitted";

/// One of the errors in a fleet's reply, which may come beside instances.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FleetError {
    /// Its code.
    pub code: String,
    /// Its words.
    pub message: String,
    /// The type that it is about.
    pub instance_type: Option<String>,
    /// The subnet that it is about.
    pub subnet: Option<String>,
}

impl From<&CallError> for FleetError {
    fn from(error: &CallError) -> Self {
        Self { code: error.code.clone(), message: error.message.clone(), ..Self::default() }
    }
}

impl FleetError {
    /// Whether another offering, or the same one later, might succeed.
    pub fn is_shortage(&self) -> bool {
        NO_CAPACITY.iter().chain(&[NO_ADDRESSES, NO_SPOT_ROLE]).any(|code| *code == self.code)
    }

    /// Whether EC2 refuses this class one type in one subnet, as by an IAM condition. Others might succeed.
    pub fn is_refusal(&self) -> bool {
        let kind = CallError::new("", Some(400), Some(&self.code), "").kind;
        // A new template or profile takes a while to be known everywhere.
        let may_pass = self.code.starts_with("InvalidLaunchTemplate")
            || self.code.starts_with("Internal")
            || self.is_about_profile();
        (self.instance_type.is_some() && self.subnet.is_some() && !self.is_shortage() && !may_pass)
            && kind != ErrorKind::Deferred
    }

    /// Whether it says that the account lacks the service-linked role for spot.
    pub fn lacks_spot_role(&self) -> bool {
        self.code == NO_SPOT_ROLE
    }

    /// Whether it says that EC2 does not know the instance profile.
    pub fn is_about_profile(&self) -> bool {
        self.code == "InvalidParameterValue" && self.message.to_ascii_lowercase().contains("instance profile")
    }
}

/// What EC2 was last seen to have left.
#[derive(Clone, Debug, Default)]
pub struct Stock {
    /// Free addresses by subnet.
    pub addresses: BTreeMap<String, i64>,
    /// Free instances by reservation.
    pub reservations: BTreeMap<String, i64>,
    held: BTreeMap<String, i64>,
    /// Until when each offering is taken to be out, for all or in one placement group or tenancy.
    offerings: BTreeMap<(OfferingId, Option<String>), Timestamp>,
    /// Until when each is not asked for by a class that it was refused to, and why.
    refusals: BTreeMap<(OfferingId, Name), (Timestamp, String)>,
    subnets: BTreeMap<String, Timestamp>,
    spot: Timestamp,
}

impl Stock {
    /// Whether the offering is worth asking for.
    pub fn has(&self, choice: &Choice, status: &Status, now: Timestamp) -> bool {
        let is_left = match choice.reservation() {
            Some(id) => self.reservations.get(id).is_some_and(|left| *left > 0),
            None => self.offerings.get(&(choice.id(), choice.seclusion())).is_none_or(|until| *until <= now),
        };
        is_left
            && self.refusal(choice, now).is_none()
            && (&*choice.offering.capacity_type != tenon_model::SPOT || self.spot <= now)
            && self.subnet_in(&choice.offering.zone, status, now).is_some()
    }

    /// Why EC2 has lately refused it.
    pub fn refusal(&self, choice: &Choice, now: Timestamp) -> Option<&str> {
        self.refusals.get(&(choice.id(), choice.class.clone())).filter(|(until, _)| *until > now).map(|(_, why)| &**why)
    }

    /// The class's subnet in this zone that has the most addresses left.
    pub fn subnet_in<'a>(&self, zone: &str, status: &'a Status, now: Timestamp) -> Option<&'a str> {
        let is_open = |id: &&String| self.subnets.get(*id).is_none_or(|until| *until <= now);
        let open = status.subnets.iter().filter(|subnet| subnet.zone == zone).map(|it| &it.id).filter(is_open);
        open.max_by_key(|id| self.addresses.get(*id).unwrap_or(&0) - self.held.get(*id).unwrap_or(&0))
            .map(String::as_str)
    }

    /// Sets addresses of a subnet aside for a fleet that is under way or, if negative, releases them.
    pub fn hold_addresses(&mut self, subnet: &str, count: i64) {
        *self.held.entry(subnet.to_owned()).or_default() += count;
    }

    /// Takes off what a new instance uses, until EC2 is next asked.
    pub fn use_up(&mut self, choice: &Choice, subnet: &str) {
        *self.addresses.entry(subnet.to_owned()).or_default() -= choice.kind.capacity.pods;
        if let Some(left) = choice.reservation().and_then(|id| self.reservations.get_mut(id)) {
            *left = (*left - 1).max(0);
        }
    }

    /// Learns from the errors of a fleet, and returns the offerings of the order that are now out for every pool.
    pub fn learn(&mut self, order: &Order, errors: &[FleetError], status: &Status, now: Timestamp) -> Vec<OfferingId> {
        let until = now + MEMORY;
        self.offerings.retain(|_, until| *until > now);
        self.subnets.retain(|_, until| *until > now);
        self.refusals.retain(|_, (until, _)| *until > now);
        for error in errors.iter().filter(|error| error.is_shortage() || error.is_refusal()) {
            let subnet = status.subnets.iter().find(|subnet| Some(&subnet.id) == error.subnet.as_ref());
            let is_meant = |choice: &&Choice| {
                error.instance_type.as_ref().is_none_or(|name| **name == *choice.kind.name)
                    && subnet.is_none_or(|subnet| *subnet.zone == *choice.offering.zone)
            };
            match (error.code.as_str(), subnet) {
                (NO_SPOT_ROLE, _) => self.spot = until,
                (NO_ADDRESSES, Some(subnet)) => drop(self.subnets.insert(subnet.id.clone(), until)),
                (code, _) if error.is_refusal() => {
                    let refusal =
                        (until, CallError::new("ec2:CreateFleet", Some(400), Some(code), &error.message).to_string());
                    let refused = order.choices.iter().filter(is_meant);
                    self.refusals.extend(refused.map(|it| ((it.id(), it.class.clone()), refusal.clone())));
                }
                _ => order.choices.iter().filter(is_meant).for_each(|choice| match choice.reservation() {
                    Some(id) => drop(self.reservations.insert(id.to_owned(), 0)),
                    None => drop(self.offerings.insert((choice.id(), choice.seclusion()), until)),
                }),
            }
        }
        let shared = order.choices.iter().filter(|it| it.seclusion().is_none() && self.refusal(it, now).is_none());
        shared.filter(|choice| !self.has(choice, status, now)).map(Choice::id).collect()
    }
}
