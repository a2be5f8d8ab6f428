//! Hosts whose prices compare even if both are guessed.

use tenon_model::{Name, Resources, capacity_type_of, family_of, keys};

use super::{Host, HostId, Origin, Problem};

/// An instance type without its size, and a capacity type.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Family(String, Name);

impl Host<'_> {
    pub fn family(&self) -> Family {
        let kind = self.labels().well_known(keys::INSTANCE_TYPE).map_or("", |name| name);
        Family(family_of(kind, self.capacity().cpu / 1000), capacity_type_of(self.labels()).into())
    }

    pub fn capacity(&self) -> &Resources {
        match &self.origin {
            Origin::Machine(machine) => &machine.capacity,
            Origin::Offer(template, _) => &template.instance_type.capacity,
        }
    }
}

impl Problem<'_> {
    /// Whether only a guess says how the two hosts' prices compare.
    pub fn differ_by_a_guess(&self, one: HostId, other: HostId) -> bool {
        let (one, other) = (&self.hosts[one], &self.hosts[other]);
        self.has_guesses
            && (one.price.estimated || other.price.estimated)
            && (one.family(), one.capacity().cpu) != (other.family(), other.capacity().cpu)
    }
}
