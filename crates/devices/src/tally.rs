//! One count of a cluster's devices and of the claims on them.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;
use tenon_model::{
    AllocatedDevice, Buffer, Catalog, Cluster, DeviceClaim, DeviceFilter, DeviceRequests, Key, Labels, Machine, Name,
    NodePool, Object, Phase, Pod, PodShape, Resources, Taint, keys,
};

use crate::dimensions::{Dimensions, Sort};
use crate::supply::{Lot, Sorter, Source, Wish};
use crate::{Expectations, Selectors};

/// Every class serves the extended resource that has its name after this.
const CLASS_RESOURCE: &str = "deviceclass.resource.kubernetes.io/";
/// How many combinations of a pod's `firstAvailable` choices are tried.
const MOST_OPTIONS: usize = 64;

/// The ways to meet one request, best first.
type Alternatives = Vec<Resources>;

/// What pods ask of devices, and what machines and launches offer, as resources.
#[derive(Debug, Default)]
pub struct Tally {
    wishes: Vec<Wish>,
    dimensions: Dimensions,
    /// The class that serves each extended resource.
    served: BTreeMap<Name, Name>,
    /// By namespace and claim: each request's alternatives, or what keeps them from being counted.
    claims: BTreeMap<(Name, DeviceClaim), Result<Vec<Alternatives>, String>>,
    /// Of the pods that wait for one named claim, the one that gets a node for it.
    first_users: BTreeMap<Key, Key>,
    machines: BTreeMap<Name, Stock>,
    /// By pool and instance type.
    types: BTreeMap<Name, BTreeMap<Name, Stock>>,
    /// The nodes with devices that can be launched now.
    launches: Vec<(Labels, Vec<Taint>, Resources)>,
}

/// The devices of a machine or of a type.
#[derive(Debug, Default)]
struct Stock {
    total: Resources,
    free: Resources,
    lots: Vec<Lot>,
}

impl Tally {
    /// `catalog` is the one in force, without devices.
    pub fn new(cluster: &Cluster, catalog: &Catalog, expectations: &Expectations, selectors: &mut Selectors) -> Self {
        let named =
            cluster.device_classes.values().filter_map(|it| Some((it.extended_resource.clone()?, it.name.clone())));
        let implied =
            cluster.device_classes.keys().map(|class| (format!("{CLASS_RESOURCE}{class}").into(), class.clone()));
        let mut tally = Self { served: named.chain(implied).collect(), ..Self::default() };
        let specs = tally.gather_wishes(cluster);
        if tally.wishes.is_empty() && specs.is_empty() {
            return tally;
        }

        let wishes = tally.wishes.clone();
        let mut sorter = Sorter::new(cluster, &wishes, selectors);
        let mut published = published_lots(cluster, &mut sorter);
        let mut types: BTreeMap<&Name, BTreeMap<&Name, Vec<Lot>>> = BTreeMap::new();
        for pool in cluster.pools.values() {
            for kind in catalog.types_for(pool).values() {
                let expected = expectations.of(&pool.name, kind).into_values().flat_map(|(devices, is_assumed)| {
                    devices.into_iter().map(move |it| (it, if is_assumed { Source::Assumed } else { Source::Local }))
                });
                // A taint is one device's fault, and no trait of its type.
                let lots = expected.filter_map(|(device, source)| sorter.lot(&device, source, &[]));
                let lots = lots.map(|lot| Lot { free: lot.total, ..lot }).collect();
                types.entry(&pool.name).or_default().insert(&kind.name, lots);
            }
        }
        let plugins = wishes.iter().enumerate().filter(|(_, it)| it.resource.is_some()).map(|(at, _)| Sort::from([at]));
        sorter.sorts.extend(plugins);
        tally.dimensions = Dimensions::new(&wishes.iter().map(name_of).collect::<Vec<_>>(), &sorter.sorts);

        for machine in cluster.machines() {
            let mut lots = published.remove(machine.name).unwrap_or_default();
            let kind =
                machine.pool.zip(machine.labels.well_known(keys::INSTANCE_TYPE)).filter(|_| !machine.is_initialized());
            if let Some(expected) = kind.and_then(|(pool, kind)| types.get(&pool.name)?.get(kind)) {
                let complete = cluster.drivers_on(machine.name);
                lots.retain(|lot| complete.contains(&lot.driver));
                lots.extend(expected.iter().filter(|lot| !complete.contains(&lot.driver)).cloned());
            }
            let stock = tally.stock(lots, &plugged_into(&machine));
            tally.machines.extend(stock.map(|stock| (machine.name.clone(), stock)));
        }
        for pool in cluster.pools.values() {
            let stocks = types.remove(&pool.name).into_iter().flatten().filter_map(|(name, lots)| {
                Some((name.clone(), tally.stock(lots, &catalog.types_for(pool)[name].allocatable)?))
            });
            tally.types.insert(pool.name.clone(), stocks.collect());
        }
        tally.claims =
            specs.into_iter().map(|(key, spec)| (key, spec.and_then(|it| tally.demands(it, &sorter)))).collect();
        if tally.claims.values().flatten().flatten().any(|alternatives| alternatives.len() > 1) {
            tally.launches = cluster.pools.values().flat_map(|pool| tally.launches_of(pool, catalog)).collect();
        }
        tally
    }

    /// Whether no pod asks for a device that could be counted.
    pub fn is_empty(&self) -> bool {
        self.wishes.is_empty()
    }

    /// Whether a pod of this shape has a part in a tally.
    pub fn concerns(&self, shape: &PodShape) -> bool {
        let is_counted = |name: &str| self.served.contains_key(name) || name.starts_with(keys::DEVICES);
        !shape.device_claims.is_empty() || shape.requests.iter().any(|(name, _)| is_counted(name))
    }

    /// The pod's shape with its devices among its requests, if it has a part in a tally.
    pub fn shape_of(&self, pod: &Pod) -> Option<Arc<PodShape>> {
        if !self.concerns(&pod.shape) {
            return None;
        }
        let mut shape = PodShape { requests: pod.shape.requests.without_devices(), ..PodShape::clone(&pod.shape) };
        for (at, name) in self.wishes.iter().enumerate().filter_map(|(at, it)| Some((at, it.resource.as_ref()?))) {
            shape.requests += &self.dimensions.demand(at, pod.shape.requests.get(name));
        }
        if !shape.device_claims.is_empty() {
            let options = self.options(pod);
            options.iter().for_each(|options| shape.requests += self.choose(options, pod));
            shape.unmodelled = options.err().map(|what| format!("has a device claim {what}").into());
        }
        Some(if shape == *pod.shape { pod.shape.clone() } else { Arc::new(shape) })
    }

    /// The pod or buffer with its devices counted, unless they are already.
    pub fn counted(&self, object: &Object) -> Option<Object> {
        let changed = |pod: &Pod| self.shape_of(pod).filter(|shape| !Arc::ptr_eq(shape, &pod.shape));
        match object {
            Object::Pod(pod) => Some(Object::Pod(Arc::new(Pod { shape: changed(pod)?, ..Pod::clone(pod) }))),
            Object::Buffer(it) => {
                Some(Object::Buffer(Arc::new(Buffer { shape: changed(&pod_of(it))?, ..Buffer::clone(it) })))
            }
            _ => None,
        }
    }

    /// The cluster's pods and buffers that this tally counts otherwise.
    pub fn recounted(&self, cluster: &Cluster) -> Vec<Object> {
        let pods = cluster.pods().filter(|pod| self.concerns(&pod.shape) && pod.phase != Phase::Finished);
        let objects = pods.cloned().map(Object::Pod).chain(cluster.buffers.values().cloned().map(Object::Buffer));
        objects.filter_map(|object| self.counted(&object)).collect()
    }

    /// [`Cluster::device_room`], once the cluster's pods are counted: what is free, and what the pods ask for that hold
    /// the rest. So whatever else holds a device takes it from the room.
    pub fn room(&self, cluster: &Cluster) -> BTreeMap<Name, Resources> {
        let allocated = cluster.resource_claims.values().filter(|claim| claim.allocation.is_some());
        let holders: BTreeSet<_> =
            allocated.flat_map(|it| it.reserved_for.iter().map(|pod| (&it.key.namespace, pod))).collect();
        let room = |(name, stock): (&Name, &Stock)| {
            let pods = cluster.pods_on(name).filter(|pod| pod.phase != Phase::Finished);
            let held: Resources = pods
                .filter(|pod| holders.contains(&(&pod.key.namespace, &pod.key.name)))
                .map(|pod| &pod.shape.requests)
                .sum();
            (
                name.clone(),
                stock
                    .total
                    .iter()
                    .map(|(resource, _)| (resource, stock.free.get(resource) + held.get(resource)))
                    .collect(),
            )
        };
        self.machines.iter().map(room).collect()
    }

    /// Adds each pool's devices to its types.
    pub fn offer(&self, cluster: &Cluster, catalog: &mut Catalog) {
        for (pool, stocks) in self.types.iter().filter_map(|(name, it)| Some((cluster.pools.get(name)?, it))) {
            let mut types = catalog.types_for(pool).clone();
            for (name, stock) in stocks {
                types.get_mut(name).into_iter().for_each(|kind| Arc::make_mut(kind).allocatable.raise_to(&stock.total));
            }
            catalog.by_pool.insert(pool.name.clone(), types);
        }
    }

    /// Whether both add the same to a catalog.
    pub fn offers_as(&self, other: &Tally) -> bool {
        self.offers().eq(other.offers())
    }

    /// The drivers whose devices a launch of this type needs for these requests, and the requests that are left to
    /// its provider.
    pub fn split(&self, pool: &str, kind: &str, requests: &Resources) -> (BTreeSet<&Name>, Resources) {
        let (mut drivers, mut rest) = (BTreeSet::new(), requests.without_devices());
        for lot in self.types.get(pool).and_then(|types| types.get(kind)).into_iter().flat_map(|stock| &stock.lots) {
            for &at in lot.sort.iter().filter(|at| requests.get(self.dimensions.name(**at)) > 0) {
                drivers.insert(&lot.driver);
                self.wishes[at].resource.iter().for_each(|name| rest.set(name, 0));
            }
        }
        (drivers, rest)
    }

    fn offers(&self) -> impl Iterator<Item = (&Name, &Name, &Resources)> {
        self.types.iter().flat_map(|(pool, types)| types.iter().map(move |(kind, stock)| (pool, kind, &stock.total)))
    }

    /// Returns the spec of each claim that a pod has or will have.
    fn gather_wishes<'c>(
        &mut self,
        cluster: &'c Cluster,
    ) -> BTreeMap<(Name, DeviceClaim), Result<&'c DeviceRequests, String>> {
        // With the templates, the resources stay the same while pods come and go.
        let templates = cluster.deployments.values().map(|it| (&it.key, &it.template));
        let templates = templates.chain(cluster.stateful_sets.values().map(|it| (&it.key, &it.template)));
        let pods = cluster.pods().filter(|pod| pod.phase != Phase::Finished).map(|pod| (&pod.key, &pod.shape));
        let users = (pods.chain(templates.filter_map(|(key, pod)| Some((key, &pod.as_ref()?.shape)))))
            .chain(cluster.buffers.values().map(|buffer| (&buffer.key, &buffer.shape)));
        let (mut specs, mut wishes) = (BTreeMap::new(), BTreeSet::new());
        for (key, shape) in users {
            for (name, class) in shape.requests.iter().filter_map(|(name, _)| self.served.get_key_value(name)) {
                let filter = DeviceFilter { class: class.clone(), ..DeviceFilter::default() };
                wishes.insert(Wish { filter, resource: Some(name.clone()) });
            }
            for claim in &shape.device_claims {
                specs.entry((key.namespace.clone(), claim.clone())).or_insert_with(|| spec_of(cluster, key, claim));
                if let DeviceClaim::Named(name) = claim {
                    self.first_users
                        .entry(Key::new(key.namespace.clone(), name.clone()))
                        .or_insert_with(|| key.clone());
                }
            }
        }
        let filters = specs.values().flatten().flat_map(|spec| spec.requests.iter().flatten());
        wishes.extend(filters.map(|(filter, _)| Wish { filter: filter.clone(), resource: None }));
        self.wishes = wishes.into_iter().collect();
        specs
    }

    /// `plugged` has the resources that device plugins serve.
    fn stock(&self, lots: Vec<Lot>, plugged: &Resources) -> Option<Stock> {
        let mut stock = Stock::default();
        for Lot { sort, total, free, .. } in &lots {
            stock.total += &self.dimensions.supply(sort, *total);
            stock.free += &self.dimensions.supply(sort, *free);
        }
        for (at, name) in self.wishes.iter().enumerate().filter_map(|(at, it)| Some((at, it.resource.as_ref()?))) {
            let more = match stock.total.get(self.dimensions.name(at)) {
                0 => self.dimensions.supply(&Sort::from([at]), plugged.get(name)),
                served => Resources::from_iter([(name, served)]),
            };
            stock.total += &more;
            stock.free += &more;
        }
        (!stock.total.is_empty()).then_some(Stock { lots, ..stock })
    }

    fn demands(&self, spec: &DeviceRequests, sorter: &Sorter) -> Result<Vec<Vec<Resources>>, String> {
        let demand = |(filter, count): &(DeviceFilter, u32)| {
            let at = self.wishes.partition_point(|wish| (&wish.filter, &wish.resource) < (filter, &None));
            match sorter.faults.get(&at) {
                Some(fault) => Err(fault.clone()),
                None if *count > 1 && sorter.sharing.contains(&at) => Err("for shares of several devices".to_owned()),
                None if self.dimensions.is_tangled(at) => Err("whose selectors overlap too many others".to_owned()),
                None => Ok(self.dimensions.demand(at, i64::from(*count))),
            }
        };
        spec.requests.iter().map(|alternatives| alternatives.iter().map(demand).collect()).collect()
    }

    fn launches_of(&self, pool: &NodePool, catalog: &Catalog) -> Vec<(Labels, Vec<Taint>, Resources)> {
        let launches = pool.templates(catalog, &Labels::default()).into_iter().filter_map(|node| {
            let mut room = self.types.get(&pool.name)?.get(&node.instance_type.name)?.total.clone();
            room.raise_to(&node.instance_type.allocatable);
            let mut usage = NodePool::usage_of(&node.instance_type.capacity);
            usage += &pool.status.resources;
            pool.exceeded_limit(&usage).is_none().then(|| (node.labels, pool.taints.clone(), room))
        });
        launches.collect()
    }

    /// What the pod's claims may ask for, in the order in which kube-scheduler tries that.
    fn options(&self, pod: &Pod) -> Result<Vec<Resources>, String> {
        let mut options = vec![Resources::default()];
        for claim in &pod.shape.device_claims {
            if let DeviceClaim::Named(name) = claim {
                let first = self.first_users.get(&Key::new(pod.key.namespace.clone(), name.clone()));
                if pod.node.is_some() || first != Some(&pod.key) {
                    return Err(stays(name));
                }
            }
            let requests = self.claims.get(&(pod.key.namespace.clone(), claim.clone())).ok_or("that is new")?;
            for alternatives in requests.as_ref().map_err(String::clone)? {
                let sums =
                    options.iter().flat_map(|so_far| alternatives.iter().map(move |it| [so_far, it].into_iter().sum()));
                options = sums.take(MOST_OPTIONS).collect();
            }
        }
        Ok(options)
    }

    /// The order of alternatives is a preference, so a launch is made for the first that any pool can meet.
    fn choose<'o>(&self, options: &'o [Resources], pod: &Pod) -> &'o Resources {
        let first =
            |fits: &dyn Fn(&Resources) -> bool| options.iter().find(|option| options.len() == 1 || fits(option));
        let (placement, others) = (&pod.shape.placement, pod.shape.requests.without_devices());
        let can_launch = |option: &Resources| {
            let suits = |(labels, taints, room): &(Labels, Vec<Taint>, Resources)| {
                option.fits(room) && others.fits(room) && placement.admits("", labels, taints)
            };
            self.launches.iter().any(suits)
        };
        let chosen = match &pod.node {
            Some(node) => first(&|option| self.machines.get(node).is_some_and(|stock| option.fits(&stock.total))),
            None => {
                first(&can_launch).or_else(|| first(&|option| self.machines.values().any(|it| option.fits(&it.free))))
            }
        };
        chosen.unwrap_or(&options[0])
    }
}

fn spec_of<'c>(cluster: &'c Cluster, user: &Key, claim: &DeviceClaim) -> Result<&'c DeviceRequests, String> {
    let key = |name: &Name| Key::new(user.namespace.clone(), name.clone());
    let spec = match claim {
        DeviceClaim::Template(name) => match cluster.resource_claim_templates.get(&key(name)) {
            Some(template) => &template.spec,
            None => return Err(format!("from the missing ResourceClaimTemplate {name}")),
        },
        DeviceClaim::Named(name) => match cluster.resource_claims.get(&key(name)) {
            Some(claim) if claim.allocation.is_none() => &claim.spec,
            Some(_) => return Err(stays(name)),
            None => return Err(format!("by the missing ResourceClaim {name}")),
        },
    };
    spec.unmodelled.map_or(Ok(spec), |what| Err(format!("with {what}")))
}

fn stays(claim: &str) -> String {
    format!("that stays with its node (ResourceClaim {claim})")
}

/// What each node has published.
fn published_lots<'c>(cluster: &'c Cluster, sorter: &mut Sorter) -> BTreeMap<&'c Name, Vec<Lot>> {
    let mut held: BTreeMap<[&Name; 3], Vec<&AllocatedDevice>> = BTreeMap::new();
    for claim in cluster.resource_claims.values() {
        // A claim is allocated just before its pod is bound, and until then the pod itself asks for the room.
        let is_pending = |name: &Name| {
            cluster.pod(&Key::new(claim.key.namespace.clone(), name.clone())).is_some_and(|pod| pod.is_pending())
        };
        if claim.reserved_for.is_empty() || !claim.reserved_for.iter().all(is_pending) {
            claim.allocation.iter().flatten().for_each(|it| held.entry(it.id.each_ref()).or_default().push(it));
        }
    }
    let mut lots: BTreeMap<&Name, Vec<Lot>> = BTreeMap::new();
    for slice in cluster.device_pools().flatten() {
        let source = if slice.node.is_some() { Source::Local } else { Source::Network };
        for device in &slice.devices {
            let held = held.get(&[&slice.driver, &slice.pool, &device.name]).map_or(&[][..], Vec::as_slice);
            if let Some((lot, node)) = sorter.lot(device, source, held).zip(slice.node.as_ref()) {
                lots.entry(node).or_default().push(lot);
            }
        }
    }
    lots
}

/// What its kubelet lists, or is expected to.
fn plugged_into(machine: &Machine) -> Resources {
    let mut listed = machine.node.map(|node| node.allocatable.clone()).unwrap_or_default();
    machine.claim.filter(|_| !machine.is_initialized()).inspect(|claim| listed.raise_to(&claim.allocatable));
    listed
}

fn name_of(Wish { filter, resource }: &Wish) -> String {
    match resource {
        Some(resource) => resource.replace('/', "-"),
        None if filter.selectors.is_empty() && filter.capacity.is_empty() => filter.class.to_string(),
        None => format!("{}-{:08x}", filter.class, FxBuildHasher.hash_one(filter) as u32),
    }
}

fn pod_of(buffer: &Buffer) -> Pod {
    Pod { key: buffer.key.clone(), shape: buffer.shape.clone(), ..Pod::default() }
}
