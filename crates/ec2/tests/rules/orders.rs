use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::json;
use tenon_ec2::{
    ClusterInfo, FleetError, Instance, LaunchSpec, Market, Measurements, Order, PlacementGroup, Reservation, Stock,
    catalog, keys,
};
use tenon_model::keys::INSTANCE_TYPE;
use tenon_model::{Claim, Labels, Node, NodePool, Requirement, Resources};

use crate::{LISTING, claim, cluster_info, first_template, launch_spec, minute, resolved, types};

fn names(order: &Order) -> Vec<String> {
    order.choices.iter().map(|it| format!("{} {}", it.kind.name, &it.offering.zone[9..])).collect()
}

fn error(code: &str, instance_type: Option<&str>, subnet: Option<&str>) -> FleetError {
    FleetError {
        code: code.into(),
        instance_type: instance_type.map(Into::into),
        subnet: subnet.map(Into::into),
        ..Default::default()
    }
}

#[test]
fn the_planned_type_comes_first_and_the_rest_by_price() {
    let mut planned = claim(&["m5.xlarge", "c5.large", "m5.large"], &["on-demand"]);
    planned.annotations.insert(keys::FIRST_CHOICE, "m5.large");
    let order = launch_spec(planned, &resolved(json!({})), cluster_info()).order(&Stock::default(), minute(0)).unwrap();
    assert_eq!(names(&order), ["m5.large a", "m5.large b", "c5.large a", "c5.large b", "m5.xlarge a", "m5.xlarge b"]);
}

#[test]
fn an_open_claim_gets_the_sixty_cheapest_plain_types_that_hold_it() {
    let open = Claim { requests: Resources::new(3000, 0, 1), ..claim(&[], &["on-demand"]) };
    let order = launch_spec(open, &resolved(json!({})), cluster_info()).order(&Stock::default(), minute(0)).unwrap();
    let kinds: BTreeSet<&str> = order.choices.iter().map(|it| &*it.kind.name).collect();
    assert_eq!(kinds.len(), 60);
    assert!(kinds.contains("c5.xlarge") && !kinds.contains("c5.large") && !kinds.contains("g5.xlarge"));
}

#[test]
fn shortages_lead_from_a_reservation_to_spot_to_on_demand_and_pass() {
    let mut resolved = resolved(json!({}));
    let (availability_zone, instance_type) = ("us-east-1b".into(), "m5.large".into());
    let reservation = Reservation { id: "cr-1".into(), availability_zone, instance_type, ..Reservation::default() };
    resolved.class.status.capacity_reservations =
        vec![Reservation { reservation_type: "default".into(), state: "active".into(), ..reservation }];
    let (launch_spec, status) =
        (launch_spec(claim(&["m5.large"], &[]), &resolved, cluster_info()), &resolved.class.status);
    let mut stock = Stock::default();
    stock.reservations.insert("cr-1".into(), 1);
    let mut tried = Vec::new();
    while let Some(order) = launch_spec.order(&stock, minute(0)) {
        let template = &launch_spec.templates(&order).unwrap()[0].0;
        tried.push((order.market, names(&order).join(", "), template.reservation.clone()));
        assert!(
            !stock.learn(&order, &[error("InsufficientInstanceCapacity", None, None)], status, minute(0)).is_empty()
        );
    }
    let both = || "m5.large a, m5.large b".to_owned();
    let reserved = (Market::Reserved, "m5.large b".into(), Some("cr-1".into()));
    assert_eq!(tried, [reserved, (Market::Spot, both(), None), (Market::OnDemand, both(), None)]);
    assert_eq!(launch_spec.order(&stock, minute(3)).unwrap().market, Market::Spot);
}

#[test]
fn a_zone_is_out_only_when_all_its_subnets_are() {
    let resolved = resolved(json!({}));
    let (launch_spec, status) =
        (launch_spec(claim(&["m5.large"], &["spot"]), &resolved, cluster_info()), &resolved.class.status);
    let mut stock = Stock::default();
    stock.addresses.extend([("subnet-a1".into(), 100), ("subnet-a2".into(), 90)]);
    let order = launch_spec.order(&stock, minute(0)).unwrap();
    assert_eq!(stock.subnet_in("us-east-1a", status, minute(0)), Some("subnet-a1"));
    stock.use_up(&order.choices[0], "subnet-a1");
    assert_eq!(stock.subnet_in("us-east-1a", status, minute(0)), Some("subnet-a2"));
    let mut fill = |subnet| {
        let errors = [error("InsufficientFreeAddressesInSubnet", Some("m5.large"), Some(subnet))];
        stock.learn(&order, &errors, status, minute(0)).into_iter().map(|id| id.zone.to_string()).collect::<Vec<_>>()
    };
    assert_eq!([fill("subnet-a2"), fill("subnet-a1")], [vec![], vec!["us-east-1a"]]);
}

#[test]
fn templates_differ_by_image_and_pods_and_carry_the_class() {
    let changes = json!({
        "detailedMonitoring": true, "ipPrefixCount": 2, "tags": {"team": "a & b"},
        "blockDeviceMappings": [{"deviceName": "/dev/xvda", "ebs": {"volumeSize": "100G"}}],
    });
    let (resolved, mixed) = (resolved(changes), claim(&["m5.large", "c5.large", "m5.xlarge", "m6g.large"], &["spot"]));
    let launch_spec = launch_spec(mixed.clone(), &resolved, cluster_info());
    let templates = launch_spec.templates(&launch_spec.order(&Stock::default(), minute(0)).unwrap()).unwrap();
    let shapes: Vec<_> = templates.iter().map(|(it, used)| (&*it.image, used.len())).collect();
    assert_eq!(shapes, [("ami-arm", 2), ("ami-x86", 4), ("ami-x86", 2)]);
    assert_eq!(templates.iter().map(|(it, _)| it.name()).collect::<BTreeSet<_>>().len(), 3);
    let first = &templates[0].0;
    assert!(first.monitoring && first.is_spot && cluster_info().owns(&first.tags) && first.tags["team"] == "a & b");
    assert_eq!(first.disks[0].ebs.as_ref().unwrap().gibibytes(), Some(94));
    assert_eq!((first.interfaces[0].ipv4_prefixes, first.interfaces[0].ipv6), (Some(2), false));

    let ipv6 = first_template(&crate::launch_spec(
        mixed,
        &resolved,
        ClusterInfo { dns: "fd00::a".parse().ok(), ..cluster_info() },
    ));
    assert_eq!(
        (ipv6.interfaces[0].ipv4_prefixes, ipv6.interfaces[0].ipv6_prefixes, ipv6.interfaces[0].ipv6),
        (None, Some(2), true)
    );
}

#[test]
fn adapters_are_attached_only_for_pods_that_ask() {
    let places = |count| {
        let requests = [("vpc.amazonaws.com/efa", count)].into_iter().collect();
        let claim = Claim { requests, ..claim(&["p4d.24xlarge"], &["on-demand"]) };
        let interfaces = first_template(&launch_spec(claim, &resolved(json!({})), cluster_info())).interfaces;
        interfaces.iter().map(|it| (it.card, it.device)).collect::<Vec<_>>()
    };
    assert_eq!(places(0), [(None, 0)]);
    assert_eq!(places(1), [(Some(0), 0), (Some(1), 1), (Some(2), 1), (Some(3), 1)]);
}

#[test]
fn claims_are_scattered_over_partitions_unless_they_name_one() {
    let mut resolved = resolved(json!({"placementGroupSelector": {"name": "racks"}}));
    resolved.placement = Some(PlacementGroup { id: "pg-1".into(), strategy: "partition".into(), partitions: 3 });
    let (types, resolved) = (types(&resolved), Arc::new(resolved));
    let partition = |claim: Claim| {
        first_template(&LaunchSpec::new(Arc::new(claim), resolved.clone(), Arc::new(cluster_info()), &types)).partition
    };
    let numbered = |number: u32| Claim { uid: number.to_string().into(), ..claim(&["m5.large"], &["spot"]) };
    assert_eq!((0..20).map(numbered).filter_map(partition).collect::<BTreeSet<_>>(), [1, 2, 3].into());
    for mut pinned in (0..5).map(numbered) {
        pinned.requirements.push(Requirement::equals(keys::PARTITION, "2").into());
        assert_eq!(partition(pinned), Some(2));
    }
}

#[test]
fn only_an_instance_that_was_started_for_such_a_claim_is_adopted() {
    let launch_spec = launch_spec(claim(&["m5.large"], &["spot"]), &resolved(json!({})), cluster_info());
    let (instance_type, zone) = ("m5.large".into(), "us-east-1b".into());
    let lost = Instance {
        instance_type,
        zone,
        is_spot: true,
        tags: launch_spec.tags(),
        launched_at: minute(1),
        ..Instance::default()
    };
    assert_eq!(&*launch_spec.adopts(&lost).unwrap().offering.zone, "us-east-1b");
    let changes: [fn(&mut Instance); 7] = [
        |it| it.is_spot = false,
        |it| it.instance_type = "m5.xlarge".into(),
        |it| it.launched_at = minute(-2),
        |it| it.state = tenon_ec2::State::ShuttingDown,
        |it| it.tags.extend([(keys::CLAIM_TAG.into(), "other".into())]),
        |it| it.tags.extend([(keys::SETUP_TAG.into(), "1".into())]),
        |it| it.tags.extend([(keys::CLUSTER_TAG.into(), "other".into())]),
    ];
    for change in changes {
        let mut other = lost.clone();
        change(&mut other);
        assert!(launch_spec.adopts(&other).is_none(), "{other:?}");
    }
}

#[test]
fn real_nodes_and_dedicated_pools_shape_the_catalog() {
    let resolved = resolved(json!({}));
    let mut measured = Measurements::default();
    let mut see = |kind: &str, image: &str, memory: i64| {
        let (labels, annotations) = (Labels::from_iter([(INSTANCE_TYPE, kind)]), resolved.class.stamp(&cluster_info()));
        let claim = Claim { labels, annotations, image_id: Some(image.into()), ..Claim::default() };
        let (capacity, allocatable) = (Resources::new(0, memory + 1, 0), Resources::new(0, memory, 0));
        measured.observe(&claim, &Node { capacity, allocatable, ..Node::default() })
    };
    assert_eq!(
        [see("m5.large", "ami-x86", 7), see("m5.large", "ami-x86", 8), see("c5.large", "ami-old", 3)],
        [true, false, true]
    );
    let mut pool = NodePool { name: "own".into(), ..NodePool::default() };
    pool.node_class.name = "default".into();
    pool.requirements.push(Requirement::equals(keys::TENANCY, "dedicated").into());
    let catalog = catalog(
        &LISTING,
        &[Arc::new(resolved.clone())],
        &[Arc::new(pool.clone())],
        &measured,
        &cluster_info(),
        &Default::default(),
    );
    assert_eq!(catalog.by_class["default"]["m5.large"].allocatable.memory, 7);
    assert_eq!(catalog.by_class["default"]["c5.large"].allocatable, catalog.types["c5.large"].allocatable);

    let dedicated = Claim { requirements: pool.requirements.clone(), ..claim(&[], &[]) };
    let launch_spec =
        LaunchSpec::new(Arc::new(dedicated), Arc::new(resolved), Arc::new(cluster_info()), catalog.types_for(&pool));
    assert_eq!(first_template(&launch_spec).tenancy, "dedicated");
}
