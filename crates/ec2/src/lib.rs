//! The rules of running on EC2, without I/O.
//!
//! An EC2NodeClass is read into a [`Class`]. What AWS answers about it makes it [`Resolved`], and shapes a
//! region's [`Listing`] into a catalog. A claim of that class becomes an [`Order`] for a fleet, with a [`Template`]
//! for each kind of node that it may start.

mod class;
mod cluster_info;
mod definition;
mod drift;
mod error;
mod fields;
mod formula;
mod images;
mod instance;
pub mod keys;
mod kubelet;
mod listing;
mod message;
mod offer;
mod order;
mod query;
pub mod spec;
mod stamp;
mod status;
mod stock;
mod template;
mod trial;
mod user_data;
mod validation;
mod waiting;

pub use class::{Class, PlacementGroup, Resolved};
pub use cluster_info::{ClusterInfo, Tags};
pub use definition::validate;
pub use drift::{Verdict, drift_of};
pub use error::{CallError, CheckError, ErrorKind, Problem};
pub use images::{Image, Parameter, Variant, choose_images};
pub use instance::{Instance, State, instance_id, provider_id};
pub use listing::{
    Accelerators, DEFAULT_REGION, Gpus, Listed, Listing, NeuronDevices, Overhead, SPOT_SHARE, Shape, Zone,
    parse_memory_share,
};
pub use message::{Message, Notice};
pub use offer::{Measurements, catalog, dedicate};
pub use order::{Choice, LaunchSpec, Market, Order};
pub use query::{Filter, Query};
pub use status::{Ami, Check, Reservation, SecurityGroup, Status, Subnet};
pub use stock::{FleetError, Stock};
pub use template::{Interface, Template};
pub use trial::{Trial, trials};
pub use user_data::remarks;
pub use waiting::Waiting;

/// A digest of these texts that never changes between releases, since names and stored hashes are made of it.
pub fn digest(parts: impl IntoIterator<Item = impl AsRef<str>>) -> u64 {
    use sha2::Digest;
    let mut hasher = sha2::Sha256::new();
    for part in parts {
        hasher.update((part.as_ref().len() as u64).to_be_bytes());
        hasher.update(part.as_ref());
    }
    hasher.finalize().iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte))
}

/// JSON text in which the order of an object's keys is fixed.
fn canonical(value: &impl serde::Serialize) -> String {
    let mut value = serde_json::to_value(value).expect("every map has text for keys");
    value.sort_all_objects();
    value.to_string()
}
