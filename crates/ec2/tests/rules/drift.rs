use serde_json::json;
use tenon_ec2::{Instance, PlacementGroup, Resolved, Verdict, drift_of, keys};
use tenon_model::keys::{CAPACITY_TYPE, INSTANCE_TYPE, ZONE};
use tenon_model::{Claim, Labels};

use crate::{claim, cluster_info, minute, resolved, types};

fn karpenter_stamp(hash: &str) -> Labels {
    Labels::from_iter([(keys::HASH, hash), (keys::HASH_VERSION, "v6")])
}

/// A class, a claim and its instance, as Karpenter leaves them.
fn left_behind() -> (Resolved, Claim, Instance) {
    let (mut resolved, mut claim) = (resolved(json!({})), claim(&[], &[]));
    (resolved.class.annotations, claim.annotations) = (karpenter_stamp("7"), karpenter_stamp("7"));
    claim.labels.merge(&Labels::from_iter([
        (INSTANCE_TYPE, "m5.large"),
        (ZONE, "us-east-1a"),
        (CAPACITY_TYPE, "spot"),
    ]));
    (claim.provider_id, claim.image_id) = (Some("aws:///us-east-1a/i-1".into()), Some("ami-x86".into()));
    (resolved, claim, Instance { subnet: "subnet-a2".into(), groups: ["sg-1".into()].into(), ..Instance::default() })
}

fn verdict(resolved: &Resolved, claim: &Claim, instance: Option<&Instance>) -> String {
    match drift_of(claim, instance, resolved, &cluster_info(), Some(&types(resolved)), minute(90)) {
        Verdict::Drifted(drift) => drift.reason.to_string(),
        other => format!("{other:?}"),
    }
}

#[test]
fn each_difference_has_karpenters_reason() {
    type Change = fn(&mut Resolved, &mut Claim, &mut Instance);
    let cases: [(Change, &str); 10] = [
        (|_, _, _| {}, "Current"),
        (|_, claim, _| claim.labels.insert(INSTANCE_TYPE, "m0.retired"), "InstanceTypeNotFound"),
        (|_, claim, _| claim.annotations = karpenter_stamp("6"), "NodeClassDrift"),
        (|_, claim, _| claim.image_id = Some("ami-old".into()), "AMIDrift"),
        (|_, _, instance| instance.groups.extend(["sg-2".to_owned()]), "SecurityGroupDrift"),
        (|_, _, instance| instance.subnet = "subnet-c".into(), "SubnetDrift"),
        (|_, _, instance| instance.reservation = Some("cr-open".into()), "Current"),
        (
            |_, claim, instance| {
                claim.labels.insert(CAPACITY_TYPE, "reserved");
                instance.reservation = Some("cr-1".into());
            },
            "CapacityReservationDrift",
        ),
        (
            |resolved, _, _| {
                resolved.class.spec.placement_group_selector = Some(Default::default());
                resolved.placement = Some(PlacementGroup { id: "pg-1".into(), ..PlacementGroup::default() });
            },
            "PlacementGroupDrift",
        ),
        (|resolved, claim, _| (resolved.class.generation, claim.image_id) = (2, Some("ami-old".into())), "Unknown"),
    ];
    for (change, reason) in cases {
        let (mut resolved, mut claim, mut instance) = left_behind();
        change(&mut resolved, &mut claim, &mut instance);
        assert_eq!(verdict(&resolved, &claim, Some(&instance)), reason);
    }
}

#[test]
fn what_is_not_known_drifts_nothing() {
    let (resolved, mut claim, instance) = left_behind();
    assert_eq!(verdict(&resolved, &claim, None), "Unknown");
    claim.labels.insert(INSTANCE_TYPE, "m99.newer-than-the-embedded-catalog");
    assert_eq!(drift_of(&claim, Some(&instance), &resolved, &cluster_info(), None, minute(90)), Verdict::Current);
}

#[test]
fn restamping_keeps_each_claim_as_drifted_as_it_was() {
    for (hash, expected) in [("7", "Current"), ("6", "NodeClassDrift")] {
        let (mut taken_over, mut claim, instance) = left_behind();
        claim.annotations = karpenter_stamp(hash);
        claim.annotations.merge(&taken_over.class.restamp(&claim, &cluster_info()).unwrap());
        assert!(!claim.annotations.has(keys::HASH_VERSION, "v6"));
        assert_eq!(verdict(&taken_over, &claim, Some(&instance)), expected);
        taken_over.class.annotations = taken_over.class.stamp(&cluster_info());
        assert_eq!(taken_over.class.restamp(&claim, &cluster_info()), None);
        assert_eq!(verdict(&taken_over, &claim, Some(&instance)), expected);
        assert_eq!(verdict(&resolved(json!({"tags": {"a": "b"}})), &claim, Some(&instance)), "NodeClassDrift");
    }
}
