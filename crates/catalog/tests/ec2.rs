//! The embedded catalog, and which catalog a cluster gets.

mod support;

use std::sync::Arc;

use support::{cluster, node};
use tenon_catalog::ec2::Embedded;
use tenon_catalog::{Provider, for_cluster};
use tenon_model::keys::{INSTANCE_TYPE, REGION, ZONE};
use tenon_model::{Catalog, Cluster, Money, NodePool, Object, Price, Requirement, Resources};

const ZONE_ID: &str = "topology.k8s.aws/zone-id";

fn price(catalog: &Catalog, name: &str, capacity_type: &str) -> Price {
    catalog.types[name].offerings.iter().find(|offering| &*offering.capacity_type == capacity_type).unwrap().price
}

fn dollars(amount: f64, estimated: bool) -> Price {
    Price { hourly: Money::from_dollars(amount), estimated }
}

/// Name and ID of the zones in which the type can be launched.
fn zones<'a>(catalog: &'a Catalog, name: &str) -> Vec<(&'a str, &'a str)> {
    let sold = catalog.types[name].offerings.iter().filter(|o| o.available && &*o.capacity_type == "on-demand");
    sold.map(|offering| (&*offering.zone, offering.labels.get(ZONE_ID).map_or("", |id| id))).collect()
}

fn pool_in(key: &str, value: &str) -> Object {
    Object::Pool(Arc::new(NodePool {
        requirements: vec![Requirement::equals(key, value).into()],
        ..NodePool::default()
    }))
}

#[test]
fn allocatable_is_what_karpenter_expects() {
    let (catalog, _) = for_cluster(&Cluster::default());
    let m5 = &catalog.types["m5.large"];
    let allocatable = [
        ("cpu", 1930),
        ("memory", 6903 << 20),
        ("pods", 29),
        ("ephemeral-storage", 17 << 30),
        ("vpc.amazonaws.com/pod-eni", 9),
    ];
    assert_eq!((&m5.allocatable, m5.capacity.memory), (&Resources::from_iter(allocatable), 7577 << 20));
    assert_eq!(catalog.types["m6g.large"].capacity.memory, 7518 << 20);
    assert_eq!(catalog.types["m5.24xlarge"].allocatable.cpu, 95_690);
    let devices = [
        ("g5.12xlarge", "nvidia.com/gpu", 4),
        ("g5.12xlarge", "vpc.amazonaws.com/efa", 1),
        ("inf2.24xlarge", "aws.amazon.com/neuron", 6),
        ("inf2.24xlarge", "aws.amazon.com/neuroncore", 12),
    ];
    for (name, device, count) in devices {
        assert_eq!(catalog.types[name].allocatable.get(device), count, "{device} of {name}");
    }
}

#[test]
fn labels_are_karpenters() {
    let (catalog, _) = for_cluster(&Cluster::default());
    let cases = [
        ("m7i-flex.large", "category=m generation=7 family=m7i-flex size=large capability-flex=true memory=8192"),
        ("g5.xlarge", "gpu-name=a10g gpu-manufacturer=nvidia gpu-count=1 local-nvme=250 cpu-manufacturer=amd cpu=4"),
        ("inf2.xlarge", "category=inf generation=2 accelerator-name=inferentia2 accelerator-manufacturer=aws"),
        ("u-6tb1.56xlarge", "category=u generation=1"),
        ("u7i-6tb.112xlarge", "category=u generation=7"),
        ("m5.large", "network-bandwidth=750 ebs-bandwidth=4750 hypervisor=nitro cpu-sustained-clock-speed-mhz=3100"),
    ];
    for (name, expected) in cases {
        for (key, value) in expected.split(' ').filter_map(|pair| pair.split_once('=')) {
            let found = catalog.types[name].labels.get(&format!("karpenter.k8s.aws/instance-{key}"));
            assert_eq!(found.map(|value| &**value), Some(value), "{key} of {name}");
        }
    }
}

#[test]
fn repaired_and_spot_prices_are_estimates() {
    let (catalog, note) = for_cluster(&Cluster::default());
    assert_eq!(price(&catalog, "m5.large", "on-demand"), dollars(0.096, false));
    assert_eq!(price(&catalog, "m5.xlarge", "on-demand"), dollars(0.192, true));
    assert_eq!(price(&catalog, "m5.large", "spot"), dollars(0.0384, true));
    assert!(note.contains("us-east-1 of 20") && note.contains("40%"), "{note}");
}

#[test]
fn the_region_is_the_nodes_or_else_the_pools() {
    let mut cluster = Cluster::from_iter([pool_in(ZONE, "eu-west-1b")]);
    let (catalog, _) = for_cluster(&cluster);
    assert_eq!(price(&catalog, "m5.large", "on-demand").hourly, Money::from_dollars(0.107));
    cluster.apply(Object::Node(Arc::new(node("a", &[("failure-domain.beta.kubernetes.io/zone", "us-west-2-lax-1a")]))));
    assert!(for_cluster(&cluster).0.types["m5.large"].labels.has(REGION, "us-west-2"));
}

#[test]
fn a_chosen_region_must_be_known_and_agree_with_the_cluster() {
    let for_region = |cluster: &Cluster, region: &str| {
        let provider = Embedded { region: Some(region.into()), ..Embedded::default() };
        provider.offer(cluster).map_err(|error| error.to_string())
    };
    let (catalog, _) = for_region(&Cluster::default(), "eu-west-1").unwrap();
    assert_eq!(price(&catalog, "m5.large", "on-demand").hourly, Money::from_dollars(0.107));
    assert!(for_region(&Cluster::default(), "eu-west").unwrap_err().contains("is not one of af-south-1, "));
    let elsewhere = for_region(&cluster([node("a", &[(ZONE, "us-east-2a")])]), "eu-west-1");
    assert_eq!(elsewhere.unwrap_err(), r#"--region: the nodes or NodePools are in "us-east-2", not "eu-west-1""#);
}

#[test]
fn launches_stay_in_the_zones_in_use_under_the_accounts_own_names() {
    let mut cluster = cluster([
        node("a", &[(ZONE, "us-east-1a"), (ZONE_ID, "use1-az3")]),
        node("b", &[(ZONE, "us-east-1b"), (ZONE_ID, "use1-az1")]),
    ]);
    let (catalog, note) = for_cluster(&cluster);
    // use1-az3 sells only old types.
    assert_eq!(zones(&catalog, "m4.large"), [("us-east-1a", "use1-az3"), ("us-east-1b", "use1-az1")]);
    assert_eq!(zones(&catalog, "m6i.large"), [("us-east-1b", "use1-az1")]);
    assert!(note.ends_with("uses: us-east-1a, us-east-1b."), "{note}");

    cluster.apply(pool_in(ZONE_ID, "use1-az2"));
    assert_eq!(zones(&for_cluster(&cluster).0, "m6i.large"), [("us-east-1b", "use1-az1"), ("us-east-1d", "use1-az2")]);
}

#[test]
fn a_region_without_prices_borrows_them_as_estimates() {
    let (catalog, note) = for_cluster(&cluster([node("a", &[(ZONE, "us-gov-west-1b"), (INSTANCE_TYPE, "m5.large")])]));
    assert_eq!(price(&catalog, "m5.large", "on-demand"), dollars(0.096, true));
    assert_eq!(zones(&catalog, "m5.large"), [("us-gov-west-1b", "")]);
    assert!(note.starts_with("There are no prices for us-gov-west-1,"), "{note}");
}

#[test]
fn another_cloud_launches_only_what_it_has_at_the_price_of_its_nodes() {
    let running = node("a", &[(ZONE, "westeurope-1"), ("beta.kubernetes.io/instance-type", "Standard_D2s_v5")]);
    let (catalog, note) = for_cluster(&cluster([running.clone()]));
    let sold: Vec<_> = catalog.types.values().filter(|kind| kind.offerings.iter().any(|o| o.available)).collect();
    assert_eq!(sold.iter().map(|kind| &*kind.name).collect::<Vec<_>>(), ["Standard_D2s_v5"]);
    assert_eq!(zones(&catalog, "Standard_D2s_v5"), [("westeurope-1", "")]);
    let price = catalog.price_of(&running.labels, &running.capacity);
    assert_eq!(price, sold[0].offerings[0].price);
    assert!(price.estimated && (0.07..0.14).contains(&price.hourly.dollars()), "{price:?}");
    assert!(note.contains("not on AWS"), "{note}");
}

#[test]
fn kwok_nodes_get_kwoks_list() {
    let (catalog, _) = for_cluster(&cluster([node("a", &[(INSTANCE_TYPE, "s-2x-amd64-linux")])]));
    assert_eq!(catalog, tenon_catalog::kwok::built_in());
}
