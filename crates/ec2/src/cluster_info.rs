//! The cluster that nodes join, and the tags that mark what is its own.

use std::collections::BTreeMap;
use std::net::IpAddr;

use tenon_model::Claim;
use tenon_model::keys::{NODE_POOL, REGION};

use crate::{Class, digest, keys};

/// Tags by key.
pub type Tags = BTreeMap<String, String>;

/// The cluster, as a new node must know it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterInfo {
    /// Its name in EKS.
    pub name: String,
    /// Its region.
    pub region: String,
    /// The API server's URL.
    pub endpoint: String,
    /// Its CA certificates: PEM, in base64.
    pub authority: String,
    /// The range of its Services.
    pub service_cidr: Option<String>,
    /// The address of `kube-dns`.
    pub dns: Option<IpAddr>,
    /// Its version, such as `1.34`.
    pub version: String,
    /// Whether instances enter capacity reservations only when they are launched for one.
    pub targets_reservations: bool,
}

impl ClusterInfo {
    /// Whether an instance or a launch template with these tags was made for this cluster, by Tenon or Karpenter.
    pub fn owns(&self, tags: &Tags) -> bool {
        tags.get(keys::CLUSTER_TAG) == Some(&self.name)
            && tags.contains_key(NODE_POOL)
            && tags.contains_key(keys::CLASS)
    }

    /// The class that an instance profile with these tags was made for, if it is this cluster's.
    pub fn owner_of_profile<'a>(&self, tags: &'a Tags) -> Option<&'a str> {
        let is_own =
            tags.get(&self.owner_tag()).is_some_and(|value| value == "owned") && tags.get(REGION) == Some(&self.region);
        tags.get(keys::CLASS).filter(|_| is_own).map(String::as_str)
    }

    /// The tags of everything that a launch makes.
    pub fn launch_tags(&self, class: &Class, pool: &str) -> Tags {
        self.tags(class, (NODE_POOL, pool))
    }

    /// The tags of a class's instance profile.
    pub fn profile_tags(&self, class: &Class) -> Tags {
        self.tags(class, (REGION, &self.region))
    }

    /// The tags that an instance still lacks once its node has registered. IAM allows no others by then.
    pub fn missing_tags(&self, claim: &Claim, present: &Tags) -> Tags {
        let node = claim.node_name.as_deref().unwrap_or(&claim.name);
        let wanted = [("Name", node), (keys::CLAIM_TAG, &*claim.name), (keys::CLUSTER_TAG, self.name.as_str())];
        wanted.into_iter().filter(|(key, _)| !present.contains_key(*key)).map(|(k, v)| (k.into(), v.into())).collect()
    }

    /// The IAM path of all the cluster's instance profiles.
    pub fn profile_root(&self) -> String {
        format!("/karpenter/{}/{}/", self.region, self.name)
    }

    /// The IAM path of a class's instance profiles.
    pub fn profile_path(&self, class: &Class) -> String {
        format!("{}{}/", self.profile_root(), class.uid)
    }

    /// The name of a new profile for the class's role. It is derived, so that making it twice makes one.
    pub fn profile_name(&self, class: &Class, role: &str) -> String {
        format!("{}_{}", self.name, digest([&self.region, &class.uid, role]))
    }

    pub(crate) fn is_ipv6(&self) -> bool {
        self.dns.map_or_else(|| self.service_cidr.iter().any(|cidr| cidr.contains(':')), |dns| dns.is_ipv6())
    }

    fn owner_tag(&self) -> String {
        format!("{}{}", keys::OWNER_TAG_PREFIX, self.name)
    }

    fn tags(&self, class: &Class, further: (&str, &str)) -> Tags {
        let owner = self.owner_tag();
        let own = [(owner.as_str(), "owned"), (keys::CLUSTER_TAG, &self.name), (keys::CLASS, &class.name), further];
        class.spec.tags.clone().into_iter().chain(own.map(|(key, value)| (key.into(), value.into()))).collect()
    }
}
