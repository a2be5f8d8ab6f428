//! The rules that the API server applies to an EC2NodeClass, for a manifest that it has not seen yet.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use serde_json::Value;

use crate::spec::Spec;
use crate::validation::{self, Faults};
use crate::{Problem, Tags, fields};

const SWITCH: [&str; 2] = ["enabled", "disabled"];

/// Everything for which the API server would refuse this EC2NodeClass, or Tenon would not use it.
pub fn validate(object: &Value) -> Vec<Problem> {
    let mut unreadable = Vec::new();
    let spec: Spec = fields::read("spec", object["spec"].clone(), &mut unreadable);
    if !unreadable.is_empty() {
        return unreadable;
    }
    let mut faults = Faults(validation::faults(&spec));
    faults.terms(&spec);
    faults.volumes(&spec);
    faults.options(&spec);
    faults.0
}

impl Faults {
    fn terms(&mut self, spec: &Spec) {
        for (at, t) in spec.ami_selector_terms.iter().enumerate() {
            let (term, others) =
                (format!("amiSelectorTerms[{at}]"), t.name.len() + t.owner.len() + t.ssm_parameter.len());
            self.term(&term, ("ami-", &t.id), &t.tags, others + t.alias.len());
            let is_alone = t.alias.is_empty() || others + t.tags.len() == 0;
            self.require(is_alone, &format!("{term}.alias"), "must stand alone in its term");
            self.require(t.alias.len() <= 30, &format!("{term}.alias"), "takes at most 30 characters");
        }
        for (at, t) in spec.subnet_selector_terms.iter().enumerate() {
            self.term(&format!("subnetSelectorTerms[{at}]"), ("subnet-", &t.id), &t.tags, 0);
        }
        for (at, t) in spec.security_group_selector_terms.iter().enumerate() {
            let term = format!("securityGroupSelectorTerms[{at}]");
            self.term(&term, ("sg-", &t.id), &t.tags, t.name.len());
            self.require(
                t.name.is_empty() || t.tags.is_empty(),
                &format!("{term}.name"),
                "must stand alone in its term",
            );
        }
        for (at, t) in spec.capacity_reservation_selector_terms.iter().enumerate() {
            let term = format!("capacityReservationSelectorTerms[{at}]");
            self.term(&term, ("cr-", &t.id), &t.tags, t.owner_id.len() + t.instance_match_criteria.len());
            let is_account = t.owner_id.len() == 12 && t.owner_id.bytes().all(|byte| byte.is_ascii_digit());
            self.require(is_account || t.owner_id.is_empty(), &format!("{term}.ownerID"), "expected 12 digits");
            let criteria = Some(&t.instance_match_criteria).filter(|text| !text.is_empty());
            self.one_of(&format!("{term}.instanceMatchCriteria"), criteria, &["open", "targeted"]);
        }
        if let Some(selector) = &spec.placement_group_selector {
            self.term("placementGroupSelector", ("pg-", &selector.id), &Tags::new(), 0);
        }
    }

    /// `others` is the length of the term's remaining fields.
    fn term(&mut self, term: &str, (prefix, id): (&str, &str), tags: &Tags, others: usize) {
        if !id.is_empty() {
            let is_plain =
                |rest: &str| !rest.is_empty() && rest.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'z'));
            let field = format!("{term}.id");
            self.require(id.strip_prefix(prefix).is_some_and(is_plain), &field, &format!("expected {prefix}0123abcd"));
            self.require(others + tags.len() == 0, &field, "must stand alone in its term");
        }
        let is_complete = tags.iter().all(|(key, value)| !key.is_empty() && !value.is_empty());
        self.require(is_complete, &format!("{term}.tags"), "no key or value may be empty; * accepts any value");
        self.require(tags.len() <= 20, &format!("{term}.tags"), "takes at most 20");
    }

    fn volumes(&mut self, spec: &Spec) {
        let devices = &spec.block_device_mappings;
        self.require(devices.len() <= 50, "blockDeviceMappings", "takes at most 50");
        let roots = devices.iter().filter(|device| device.root_volume).count();
        self.require(roots <= 1, "blockDeviceMappings", "only one may be the rootVolume");
        for (at, ebs) in devices.iter().enumerate().filter_map(|(at, device)| Some((at, device.ebs.as_ref()?))) {
            let field = |name: &str| format!("blockDeviceMappings[{at}].ebs.{name}");
            let types = ["standard", "io1", "io2", "gp2", "gp3", "sc1", "st1"];
            self.one_of(&field("volumeType"), ebs.volume_type.as_ref(), &types);
            let rate = ebs.volume_initialization_rate;
            self.within(&field("volumeInitializationRate"), rate, 100..=300);
            self.require(rate.is_none() || ebs.snapshot_id.is_some(), &field("snapshotID"), "required with a rate");
            if let Some(size) = ebs.volume_size.as_ref().filter(|_| ebs.gibibytes().is_some()) {
                let units = [("Gi", 59_000), ("G", 64_000), ("Ti", 58), ("T", 64)];
                let fits = |(unit, most): (&str, u32)| {
                    size.strip_suffix(unit).and_then(|number| number.parse().ok()).is_some_and(|n: u32| n <= most)
                };
                let cause = "expected a whole number of Gi, G, Ti or T, up to 64T";
                self.require(units.into_iter().any(fits), &field("volumeSize"), cause);
            }
        }
    }

    fn options(&mut self, spec: &Spec) {
        let metadata = &spec.metadata_options;
        self.one_of("metadataOptions.httpEndpoint", Some(&metadata.http_endpoint), &SWITCH);
        self.one_of("metadataOptions.httpProtocolIPv6", Some(&metadata.http_protocol_ipv6), &SWITCH);
        self.one_of("metadataOptions.httpTokens", Some(&metadata.http_tokens), &["required", "optional"]);
        self.within("metadataOptions.httpPutResponseHopLimit", Some(metadata.http_put_response_hop_limit), 1..=64);
        self.one_of("cpuOptions.nestedVirtualization", spec.cpu_options.nested_virtualization.as_ref(), &SWITCH);
        self.within("ipPrefixCount", spec.ip_prefix_count, 0..=i32::MAX);
        if let Some(tracking) = &spec.connection_tracking {
            self.require(*tracking != Default::default(), "connectionTracking", "set at least one timeout");
            self.within("connectionTracking.tcpEstablishedTimeout", tracking.tcp_established_timeout, 60..=432_000);
            self.within("connectionTracking.udpStreamTimeout", tracking.udp_stream_timeout, 60..=180);
            self.within("connectionTracking.udpTimeout", tracking.udp_timeout, 30..=60);
        }
        let (mut places, mut cards_with_efa) = (BTreeSet::new(), BTreeSet::new());
        for (at, it) in spec.network_interfaces.iter().enumerate() {
            let field = format!("networkInterfaces[{at}]");
            self.one_of(&format!("{field}.interfaceType"), Some(&it.interface_type), &["interface", "efa-only"]);
            self.require(it.network_card_index.min(it.device_index) >= 0, &field, "an index cannot be negative");
            self.require(places.insert((it.network_card_index, it.device_index)), &field, "repeats a card and device");
            let is_first = !it.is_efa_only() || cards_with_efa.insert(it.network_card_index);
            self.require(is_first, &field, "a card takes one efa-only interface");
        }
    }

    fn one_of(&mut self, field: &str, value: Option<&String>, allowed: &[&str]) {
        let is_allowed = value.is_none_or(|value| allowed.contains(&value.as_str()));
        self.require(is_allowed, field, &format!("expected one of {}", allowed.join(", ")));
    }

    fn within(&mut self, field: &str, value: Option<i32>, allowed: RangeInclusive<i32>) {
        let cause = format!("expected {} to {}", allowed.start(), allowed.end());
        self.require(value.is_none_or(|value| allowed.contains(&value)), field, &cause);
    }
}
