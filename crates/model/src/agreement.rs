//! PriceAgreements: what a user pays other than the list price.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Money, Name, Requirement};

/// A PriceAgreement.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Agreement {
    /// Its name.
    pub name: Name,
    /// Its discounts.
    pub discounts: Vec<Discount>,
    /// Its Reserved Instances and Savings Plans.
    pub commitments: Vec<Commitment>,
}

/// A share off the list price. Of several that match an offering, the largest holds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Discount {
    /// The share, from 0 to 1.
    pub share: f64,
    /// The offerings that it is for, by the labels that the provider gives them.
    pub requirements: Vec<Requirement>,
}

/// On-demand usage that is paid for whether or not it happens.
#[derive(Clone, Debug, PartialEq)]
pub struct Commitment {
    /// Its name, such as `acme/savingsPlans[0]`. It is also the key of its quota.
    pub name: Name,
    /// What it pays for.
    pub coverage: Coverage,
    /// What else an offering must satisfy, by the labels that the provider gives it.
    pub requirements: Vec<Requirement>,
}

/// What a [`Commitment`] pays for.
#[derive(Clone, Debug, PartialEq)]
pub enum Coverage {
    /// Reserved Instances.
    Instances {
        /// Their type.
        instance_type: Name,
        /// How many.
        count: u32,
        /// What each size of the family counts as, by its name, if they pay for the other sizes too.
        sizes: Option<Arc<BTreeMap<Name, Size>>>,
    },
    /// A Savings Plan.
    Spend {
        /// What it costs each hour.
        hourly: Money,
        /// The share off the list price at which usage counts against that.
        discount: f64,
        /// The one family that it is for, if it is not for all.
        family: Option<Name>,
    },
}

/// How a size of an instance type compares with the others of its family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    /// So many times the smallest that a family can have.
    Units(i64),
    /// As the largest of the family in the catalog.
    Largest,
}
