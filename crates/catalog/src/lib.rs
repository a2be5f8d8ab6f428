//! The offline side of each provider, and what a cluster that never ran Karpenter needs in order to be planned.

mod default_pool;
pub mod ec2;
mod karpenter;
pub mod kwok;
mod nodeless;
mod observed;

use std::collections::BTreeSet;

pub use default_pool::add_default_pool;
use ec2::{Listing, Overhead};
pub use karpenter::{Quotes, beside_karpenter};
pub use nodeless::unbind_nodeless_pods;
pub use observed::is_of_another_cloud;
use serde_json::Value;
use tenon_api::{Fault, InputError, decode_text};
use tenon_model::{Catalog, Cluster, NodeClass, keys};

/// A catalog, and a note on where its prices are from. That is empty if the user gave them.
pub type Offer = (Catalog, String);

/// What can be known of a provider without calling it.
pub trait Provider: Send + Sync {
    /// Whether the cluster shows that it runs on this provider.
    fn hosts(&self, _cluster: &Cluster) -> bool {
        true
    }

    /// What it sells to the cluster, as the cluster's node classes shape that. Fails if it is in another region.
    fn offer(&self, cluster: &Cluster) -> Result<Offer, InputError>;

    /// The values that it cannot use in a node class, if that is one of its own.
    fn ignored_in(&self, _class: &NodeClass) -> Vec<Fault> {
        Vec::new()
    }
}

/// The providers that need no file. The last takes any cluster.
fn built_in(overhead: Overhead) -> [Box<dyn Provider>; 3] {
    let ec2 = ec2::Embedded { region: None, overhead };
    [Box::new(ec2.clone()), Box::new(kwok::BuiltIn), Box::new(observed::Observed { reference: ec2 })]
}

/// The provider that a cluster runs on.
pub fn provider_of(cluster: &Cluster, overhead: Overhead) -> Box<dyn Provider> {
    built_in(overhead).into_iter().find(|provider| provider.hosts(cluster)).expect("the last takes any cluster")
}

/// The provider of what `--instance-types` names: what `tenon catalog` saved, or the kwok provider's list.
pub fn provider_in(file: &str, bytes: &[u8], overhead: Overhead) -> Result<Box<dyn Provider>, InputError> {
    Ok(match json(file, bytes)? {
        Value::Object(fields) => {
            let listing = Listing::from_json(fields).map_err(|cause| InputError::in_file(file, cause))?;
            Box::new(ec2::Saved { file: file.to_owned(), listing, overhead })
        }
        list => Box::new(kwok::Listed(kwok::from_json(file, &list)?)),
    })
}

/// The values of a node class that its provider cannot use.
pub fn ignored_in(class: &NodeClass) -> Vec<Fault> {
    built_in(Overhead::default()).iter().flat_map(|provider| provider.ignored_in(class)).collect()
}

/// What the cluster's own provider offers it, under the default overhead.
pub fn for_cluster(cluster: &Cluster) -> Offer {
    provider_of(cluster, Overhead::default()).offer(cluster).expect("a cluster is in its own region")
}

fn json(file: &str, bytes: &[u8]) -> Result<Value, InputError> {
    serde_json::from_str(&decode_text(bytes)).map_err(|cause| InputError::in_file(file, format!("not JSON: {cause}")))
}

fn types_in_use(cluster: &Cluster) -> BTreeSet<&str> {
    cluster.nodes().values().filter_map(|node| Some(&**node.labels.well_known(keys::INSTANCE_TYPE)?)).collect()
}
