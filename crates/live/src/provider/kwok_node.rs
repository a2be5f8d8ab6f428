//! The instance and the Node that the kwok provider makes of a claim.

use serde_json::{Value, json};
use tenon_control::Instance;
use tenon_model::{Catalog, Claim, Effect, Labels, Name, Node, NodePool, Offering, Operator, RESERVED, Taint, keys};

use crate::encode;

pub(super) const ID_PREFIX: &str = "kwok://";
/// The label and annotation by which a kwok controller knows the nodes that it plays.
const FAKE: (&str, &str) = ("kwok.x-k8s.io/node", "fake");

/// The Node has the claim's name, so the API server itself refuses a second one.
pub(super) fn provider_id(claim: &Claim) -> Name {
    format!("{ID_PREFIX}{}", claim.name).into()
}

/// The cheapest available offering that meets the claim's requirements, agrees with its labels and holds its requests.
/// One that is already paid for costs nothing while its quota lasts.
pub(super) fn cheapest_instance(claim: &Claim, catalog: &Catalog) -> Option<Instance> {
    let pool = claim.labels.get(keys::NODE_POOL);
    let wanted = NodePool {
        name: pool.cloned().unwrap_or_default(),
        labels: claim.labels.clone(),
        node_class: claim.node_class.clone(),
        requirements: claim.requirements.clone(),
        ..NodePool::default()
    };
    let implied: Labels = (claim.requirements.iter().map(|wanted| &wanted.requirement))
        .filter(|wanted| wanted.operator == Operator::In && wanted.values.len() == 1)
        .map(|wanted| (wanted.key.clone(), wanted.values[0].clone()))
        .collect();
    let templates = wanted.templates(catalog, &implied).into_iter();
    let roomy = templates.filter(|template| claim.requests.fits(&template.instance_type.allocatable));
    let is_paid = |offering: &Offering| {
        offering.prepaid.as_ref().is_some_and(|prepaid| catalog.quotas.get(&prepaid.quota) >= Some(&prepaid.uses))
    };
    // A claim that has been launched holds its place in a reservation already.
    let is_open =
        |offering: &Offering| &*offering.capacity_type != RESERVED || is_paid(offering) || claim.provider_id.is_some();
    let open = roomy.filter(|template| is_open(template.offering));
    let mut node = open.min_by_key(|it| (!is_paid(it.offering), it.offering.price.hourly))?.node(&claim.name);
    if pool.is_none() {
        node.labels.remove(keys::NODE_POOL);
    }
    Some(instance_of(claim, &node))
}

/// The instance that a claim's Node stands for.
pub(super) fn instance_of(claim: &Claim, node: &Node) -> Instance {
    let mut labels = node.labels.clone();
    [keys::HOSTNAME, keys::REGISTERED, keys::INITIALIZED].into_iter().for_each(|key| labels.remove(key));
    labels.insert(FAKE.0, FAKE.1);
    let (capacity, allocatable) = (node.capacity.clone(), node.allocatable.clone());
    Instance { provider_id: provider_id(claim), labels, capacity, allocatable, ..Instance::default() }
}

/// The Node as its kubelet would register it.
pub(super) fn node(claim: &Claim, instance: &Instance) -> Value {
    let mut labels = instance.labels.clone();
    labels.insert(keys::HOSTNAME, claim.name.clone());
    let mut taints = vec![Taint::new(keys::UNREGISTERED, Effect::NoExecute)];
    for taint in claim.taints.iter().chain(&claim.startup_taints) {
        if !taints.iter().any(|known| known.is_same(taint)) {
            taints.push(taint.clone());
        }
    }
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": claim.name, "labels": encode::labels(&labels), "annotations": {FAKE.0: FAKE.1}},
        "spec": {"providerID": instance.provider_id, "taints": taints.iter().map(encode::taint).collect::<Value>()},
        "status": {
            "phase": "Pending",
            "capacity": encode::resources(&instance.capacity),
            "allocatable": encode::resources(&instance.allocatable),
        },
    })
}

#[cfg(test)]
mod tests {
    use tenon_model::{InstanceType, Money, Prepaid, Price, Requirement, Resources};

    use super::*;

    /// Each type is sold in zone `a`, and for half the price in zone `b`, where the largest is sold out.
    fn catalog() -> Catalog {
        let kind = |cores: i64| {
            let offering = |zone: &str, price, available| Offering {
                zone: zone.into(),
                capacity_type: "on-demand".into(),
                price: Price { hourly: Money(price), estimated: false },
                available,
                ..Offering::default()
            };
            InstanceType {
                name: format!("c{cores}").into(),
                labels: Labels::from_iter([(keys::INSTANCE_TYPE, format!("c{cores}"))]),
                allocatable: Resources::new(cores * 1000, 1 << 30, 10),
                offerings: vec![offering("a", cores * 2, true), offering("b", cores, cores < 16)],
                ..InstanceType::default()
            }
        };
        [1, 4, 16].into_iter().map(kind).collect()
    }

    fn choice(cores: i64, requirements: &[Requirement]) -> Option<String> {
        let requirements = requirements.iter().cloned().map(Into::into).collect();
        let claim = Claim { requests: Resources::new(cores * 1000, 0, 1), requirements, ..Claim::default() };
        let labels = cheapest_instance(&claim, &catalog())?.labels;
        Some(format!("{} {}", labels.get(keys::INSTANCE_TYPE)?, labels.get(keys::ZONE)?))
    }

    #[test]
    fn takes_the_cheapest_offering_that_is_allowed_available_and_large_enough() {
        assert_eq!(choice(1, &[]).unwrap(), "c1 b");
        assert_eq!(choice(2, &[]).unwrap(), "c4 b");
        assert_eq!(choice(2, &[Requirement::equals(keys::ZONE, "a")]).unwrap(), "c4 a");
        assert_eq!(choice(8, &[]).unwrap(), "c16 a");
        assert_eq!(choice(8, &[Requirement::equals(keys::ZONE, "b")]), None);
    }

    #[test]
    fn takes_a_reservation_while_it_lasts() {
        let mut catalog = catalog();
        let offering = &mut std::sync::Arc::make_mut(catalog.types.get_mut("c4").unwrap()).offerings[0];
        (offering.capacity_type, offering.prepaid) = (RESERVED.into(), Some(Prepaid { quota: "r".into(), uses: 1 }));
        let claim = Claim { requirements: vec![Requirement::equals(keys::ZONE, "a").into()], ..Claim::default() };
        for (left, expected) in [(1, "c4"), (0, "c1")] {
            catalog.quotas.insert("r".into(), left);
            assert!(cheapest_instance(&claim, &catalog).unwrap().labels.has(keys::INSTANCE_TYPE, expected));
        }
        let large = Claim { requests: Resources::new(2000, 0, 1), ..claim };
        assert!(cheapest_instance(&large, &catalog).unwrap().labels.has(keys::INSTANCE_TYPE, "c16"));
    }
}
