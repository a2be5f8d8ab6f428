//! Where the API server keeps each kind.

use tenon_api::{RESOURCES, Resource};
use tenon_model::{Key, Kind};

/// All NodePoolStates.
pub const STATES: &str = "/apis/tenon.sh/v1alpha1/nodepoolstates";

pub(crate) fn resource(kind: Kind) -> &'static Resource {
    RESOURCES.iter().find(|resource| resource.kind == kind).expect("every kind has a resource")
}

pub(crate) fn group(api_version: &str) -> String {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    format!("/{root}/{api_version}")
}

/// All objects of a kind, across namespaces.
pub fn collection(kind: Kind) -> String {
    let Resource { api_version, plural, .. } = resource(kind);
    format!("{}/{plural}", group(api_version))
}

/// One object.
pub fn object(kind: Kind, key: &Key) -> String {
    let Resource { api_version, plural, namespaced, .. } = resource(kind);
    let scope = if *namespaced { format!("/namespaces/{}", key.namespace) } else { String::new() };
    format!("{}{scope}/{plural}/{}", group(api_version), key.name)
}
