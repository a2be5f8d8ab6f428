//! What makes a `spec` unusable. The API server checks much of it too, but only under some definitions.

use crate::spec::{Family, Spec};
use crate::{Problem, keys, user_data};

/// EC2 allows 50, and Tenon adds up to 7.
const MOST_TAGS: usize = 43;

/// Problems, in the order in which they were found.
#[derive(Default)]
pub(crate) struct Faults(pub Vec<Problem>);

pub(crate) fn faults(spec: &Spec) -> Vec<Problem> {
    let mut faults = Faults::default();
    faults.images(spec);
    faults.selectors(spec);
    let named = [&spec.role, &spec.instance_profile].into_iter().flatten().filter(|name| !name.is_empty());
    faults.require(named.count() == 1, "role", "set exactly one of role and instanceProfile");
    faults.tags(spec);
    faults.disks(spec);
    faults.interfaces(spec);
    faults.0.extend(user_data::check(spec).err());
    faults.0
}

impl Faults {
    pub fn require(&mut self, holds: bool, field: &str, cause: &str) {
        if !holds {
            self.0.push(Problem::invalid(field, cause));
        }
    }

    fn images(&mut self, spec: &Spec) {
        let terms = &spec.ami_selector_terms;
        if terms.iter().all(|term| term.alias.is_empty()) {
            let is_known = spec.ami_family.is_some() || terms.is_empty();
            return self.require(is_known, "amiFamily", "required unless amiSelectorTerms has an alias");
        }
        if terms.len() > 1 {
            return self.require(false, "amiSelectorTerms", "an alias must be the only term");
        }
        let field = "amiSelectorTerms[0].alias";
        let Some((family, version)) = spec.alias() else {
            return self.require(false, field, "expected a known family and a version, as in al2023@latest");
        };
        self.require(family.windows().is_none() || version == "latest", field, "Windows has only @latest");
        let agrees = [family, Family::Custom].contains(&spec.family());
        self.require(agrees, "amiFamily", "must be the alias's family, or Custom");
    }

    /// A term without a condition would select everything in the account.
    fn selectors(&mut self, spec: &Spec) {
        let images = spec.ami_selector_terms.iter();
        let images = images.map(|t| t.tags.len() + t.alias.len() + t.id.len() + t.name.len() + t.ssm_parameter.len());
        let subnets = spec.subnet_selector_terms.iter().map(|t| t.tags.len() + t.id.len());
        let groups = spec.security_group_selector_terms.iter().map(|t| t.tags.len() + t.id.len() + t.name.len());
        let reservations = spec.capacity_reservation_selector_terms.iter();
        let reservations = reservations.map(|t| t.tags.len() + t.id.len() + t.instance_match_criteria.len());
        let lists: [(&str, bool, Vec<usize>); 4] = [
            ("amiSelectorTerms", true, images.collect()),
            ("subnetSelectorTerms", true, subnets.collect()),
            ("securityGroupSelectorTerms", true, groups.collect()),
            ("capacityReservationSelectorTerms", false, reservations.collect()),
        ];
        for (field, is_required, sizes) in lists {
            self.require(!is_required || !sizes.is_empty(), field, "needs at least one term");
            self.require(sizes.len() <= 30, field, "takes at most 30 terms");
            for (at, size) in sizes.into_iter().enumerate() {
                self.require(size > 0, &format!("{field}[{at}]"), "the term selects by nothing");
            }
        }
        let names_one = spec.placement_group_selector.iter().all(|it| it.id.is_empty() != it.name.is_empty());
        self.require(names_one, "placementGroupSelector", "set exactly one of id and name");
    }

    fn tags(&mut self, spec: &Spec) {
        let own = [keys::CLUSTER_TAG, keys::CLASS, keys::CLAIM_TAG, keys::SETUP_TAG, tenon_model::keys::NODE_POOL];
        for (key, value) in &spec.tags {
            let cause = if own.contains(&key.as_str()) || key.starts_with(keys::OWNER_TAG_PREFIX) {
                "Tenon sets this tag itself"
            } else if key.is_empty() || key.starts_with("aws:") {
                "EC2 accepts no key that is empty or starts with aws:"
            } else if key.chars().count() > 128 || value.chars().count() > 256 {
                "EC2 accepts keys of up to 128 characters and values of up to 256"
            } else {
                continue;
            };
            self.0
                .push(Problem { reason: "TagValidationFailed", ..Problem::invalid(&format!("tags[{key:?}]"), cause) });
        }
        let count = spec.tags.keys().filter(|key| *key != "Name").count();
        self.require(count <= MOST_TAGS, "tags", &format!("EC2 has room for {MOST_TAGS} beside Name and Tenon's own"));
    }

    fn disks(&mut self, spec: &Spec) {
        for (at, device) in spec.block_device_mappings.iter().enumerate() {
            let field = |name: &str| format!("blockDeviceMappings[{at}].{name}");
            self.require(!device.device_name.is_empty(), &field("deviceName"), "required");
            if let Some(ebs) = &device.ebs {
                let is_sized = ebs.gibibytes().is_some() || (ebs.volume_size.is_none() && ebs.snapshot_id.is_some());
                self.require(is_sized, &field("ebs.volumeSize"), "expected a size such as 100Gi, or else a snapshotID");
            }
        }
        let is_possible = spec.instance_store_policy.is_none() || spec.family().windows().is_none();
        self.require(is_possible, "instanceStorePolicy", "Windows nodes cannot put pods on their local disks");
    }

    fn interfaces(&mut self, spec: &Spec) {
        let listed = &spec.network_interfaces;
        let has_primary =
            listed.iter().any(|it| (it.network_card_index, it.device_index) == (0, 0) && !it.is_efa_only());
        let cause = "card 0, device 0 must be listed, as an interface";
        self.require(has_primary || listed.is_empty(), "networkInterfaces", cause);
        let cause = "EC2 gives no public address to an instance with several network interfaces";
        self.require(
            spec.associate_public_ip_address != Some(true) || listed.len() < 2,
            "associatePublicIPAddress",
            cause,
        );
    }
}
