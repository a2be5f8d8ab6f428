//! The objects of Dynamic Resource Allocation.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{
    AllocatedDevice, Attribute, Device, DeviceCapacity, DeviceClaim, DeviceClass, DeviceFilter, DeviceRequests, Name,
    ResourceClaim, ResourceClaimTemplate, ResourceSlice,
};

use super::Interner;
use super::metadata::Metadata;
use crate::error::{At, Fault};
use crate::parse_millis;
use crate::wire::{self, Number, Raw, Text, each, objects};

objects! {
    struct WireSlice<'a> {
        metadata: Metadata<'a>,
        spec: SliceSpec<'a>,
    }

    struct SliceSpec<'a> {
        driver: Text<'a>,
        pool: Pool<'a>,
        node_name: Text<'a>,
        devices: Vec<Raw<'a>>,
    }

    struct Pool<'a> {
        name: Text<'a>,
        generation: i64,
        resource_slice_count: usize,
    }

    struct WireDevice<'a> {
        name: Text<'a>,
        attributes: BTreeMap<String, WireAttribute<'a>>,
        capacity: BTreeMap<String, Capacity<'a>>,
        allow_multiple_allocations: bool,
        consumes_counters: Vec<Raw<'a>>,
        taints: Vec<DeviceTaint<'a>>,
    }

    struct DeviceTaint<'a> {
        effect: Text<'a>,
    }

    struct WireAttribute<'a> {
        int: Option<i64>,
        bool: Option<bool>,
        string: Option<Text<'a>>,
        version: Option<Text<'a>>,
    }

    struct Capacity<'a> {
        value: Number<'a>,
        request_policy: RequestPolicy<'a>,
    }

    struct RequestPolicy<'a> {
        default: Number<'a>,
        valid_values: Vec<Number<'a>>,
        valid_range: Range<'a>,
    }

    struct Range<'a> {
        min: Number<'a>,
        max: Number<'a>,
        step: Number<'a>,
    }

    struct WireClass<'a> {
        metadata: Metadata<'a>,
        spec: ClassSpec<'a>,
    }

    struct ClassSpec<'a> {
        selectors: Vec<Selector<'a>>,
        extended_resource_name: Text<'a>,
    }

    struct Selector<'a> {
        cel: Cel<'a>,
    }

    struct Cel<'a> {
        expression: Text<'a>,
    }

    /// A ResourceClaim, or a template, whose spec holds a claim's.
    struct WireClaim<'a> {
        metadata: Metadata<'a>,
        spec: ClaimSpec<'a>,
        status: Status<'a>,
    }

    struct ClaimSpec<'a> {
        devices: Devices<'a>,
        spec: Option<Box<ClaimSpec<'a>>>,
    }

    struct Devices<'a> {
        requests: Vec<Request<'a>>,
        constraints: Vec<Raw<'a>>,
    }

    struct Request<'a> {
        exactly: Option<Choice<'a>>,
        first_available: Vec<Choice<'a>>,
    }

    struct Choice<'a> {
        device_class_name: Text<'a>,
        selectors: Vec<Selector<'a>>,
        allocation_mode: Text<'a>,
        count: Option<u32>,
        capacity: Asked<'a>,
        admin_access: bool,
    }

    struct Asked<'a> {
        requests: BTreeMap<String, Number<'a>>,
    }

    struct Status<'a> {
        allocation: Option<Allocation<'a>>,
        reserved_for: Vec<Consumer<'a>>,
    }

    struct Allocation<'a> {
        devices: Results<'a>,
    }

    struct Results<'a> {
        results: Vec<Allocated<'a>>,
    }

    struct Allocated<'a> {
        driver: Text<'a>,
        pool: Text<'a>,
        device: Text<'a>,
        admin_access: bool,
        consumed_capacity: BTreeMap<String, Number<'a>>,
    }

    struct Consumer<'a> {
        resource: Text<'a>,
        name: Text<'a>,
    }

    /// An entry of a pod's `resourceClaims`.
    pub(super) struct PodClaim<'a> {
        resource_claim_name: Text<'a>,
        resource_claim_template_name: Text<'a>,
    }
}

/// Reads one entry of a ResourceSlice's `devices`.
pub fn read_device(driver: &Name, json: &str) -> Result<Device, Fault> {
    let device: WireDevice = wire::parse(json)?;
    let attributes = device.attributes.iter().filter_map(|(name, it)| {
        let text = |text: &Option<Text>| text.as_deref().map(Name::from);
        let value = it.int.map(Attribute::Int).or(it.bool.map(Attribute::Bool));
        let value = value.or(text(&it.string).map(Attribute::String)).or(text(&it.version).map(Attribute::Version));
        Some((name.as_str().into(), value?))
    });
    let capacity = device
        .capacity
        .iter()
        .map(|(name, it)| Ok((name.as_str().into(), it.convert().at(format!("capacity.{name}"))?)));
    Ok(Device {
        driver: driver.clone(),
        name: device.name.required().at("name")?.into(),
        attributes: attributes.collect(),
        capacity: capacity.collect::<Result<_, Fault>>()?,
        is_shareable: device.allow_multiple_allocations,
        is_tainted: device.taints.iter().any(|taint| taint.effect == "NoSchedule" || taint.effect == "NoExecute"),
        is_partition: !device.consumes_counters.is_empty(),
        manifest: json.into(),
    })
}

pub(super) fn slice(json: &str, interner: &mut Interner) -> Result<ResourceSlice, Fault> {
    let WireSlice { metadata, spec } = wire::parse(json)?;
    let driver = interner.name(spec.driver.required().at("spec.driver")?);
    let device = |raw: &Raw| read_device(&driver, raw.json().unwrap_or("{}")).map(Arc::new);
    Ok(ResourceSlice {
        name: metadata.name(interner)?,
        pool: interner.name(spec.pool.name.required().at("spec.pool.name")?),
        generation: spec.pool.generation,
        slice_count: spec.pool.resource_slice_count,
        node: interner.given(&spec.node_name),
        devices: each("spec.devices", &spec.devices, device)?,
        driver,
    })
}

pub(super) fn class(json: &str, interner: &mut Interner) -> Result<DeviceClass, Fault> {
    let WireClass { metadata, spec } = wire::parse(json)?;
    Ok(DeviceClass {
        name: metadata.name(interner)?,
        selectors: expressions("spec.selectors", &spec.selectors, interner)?,
        extended_resource: interner.given(&spec.extended_resource_name),
    })
}

pub(super) fn template(json: &str, interner: &mut Interner) -> Result<ResourceClaimTemplate, Fault> {
    let WireClaim { metadata, spec, .. } = wire::parse(json)?;
    let spec = spec.spec.ok_or_else(|| Fault::new("spec.spec", "missing"))?;
    let spec = spec.devices.convert(interner).at("spec.spec.devices")?;
    Ok(ResourceClaimTemplate { key: metadata.key(interner)?, spec })
}

pub(super) fn claim(json: &str, interner: &mut Interner) -> Result<ResourceClaim, Fault> {
    let WireClaim { metadata, spec, status } = wire::parse(json)?;
    let allocation = status.allocation.map(|allocation| {
        // Administrative access takes a device from nobody.
        let held = allocation.devices.results.iter().filter(|it| !it.admin_access).map(|it| {
            let id = [&it.driver, &it.pool, &it.device].map(|part| interner.name(part));
            Ok(AllocatedDevice { id, consumed: amounts(&it.consumed_capacity)? })
        });
        held.collect::<Result<_, Fault>>().at("status.allocation.devices.results")
    });
    let allocation = allocation.transpose()?;
    let pods = status.reserved_for.iter().filter(|consumer| consumer.resource == "pods");
    Ok(ResourceClaim {
        key: metadata.key(interner)?,
        spec: spec.devices.convert(interner).at("spec.devices")?,
        allocation,
        reserved_for: pods.map(|pod| Name::from(&*pod.name)).collect(),
    })
}

impl PodClaim<'_> {
    pub(super) fn convert(&self, interner: &mut Interner) -> DeviceClaim {
        match interner.given(&self.resource_claim_name) {
            Some(name) => DeviceClaim::Named(name),
            None => DeviceClaim::Template(interner.name(&self.resource_claim_template_name)),
        }
    }
}

impl Devices<'_> {
    fn convert(&self, interner: &mut Interner) -> Result<DeviceRequests, Fault> {
        let mut unmodelled = (!self.constraints.is_empty()).then_some("constraints");
        let mut convert = |choice: &Choice| {
            if choice.admin_access {
                unmodelled = Some("adminAccess");
            } else if choice.allocation_mode.or("ExactCount") != "ExactCount" {
                unmodelled = Some("an allocationMode other than ExactCount");
            }
            let filter = DeviceFilter {
                class: interner.name(choice.device_class_name.required().at("deviceClassName")?),
                selectors: expressions("selectors", &choice.selectors, interner)?,
                capacity: amounts(&choice.capacity.requests).at("capacity.requests")?,
            };
            Ok((filter, choice.count.unwrap_or(1)))
        };
        let requests =
            each("requests", &self.requests, |request| match (&request.exactly, &request.first_available[..]) {
                (Some(only), []) => Ok(vec![convert(only).at("exactly")?]),
                (None, choices @ [_, ..]) => each("firstAvailable", choices, &mut convert),
                _ => Err(Fault::because("needs one of exactly and firstAvailable")),
            })?;
        Ok(DeviceRequests { requests, unmodelled })
    }
}

impl Capacity<'_> {
    fn convert(&self) -> Result<DeviceCapacity, Fault> {
        let RequestPolicy { default, valid_values, valid_range: Range { min, max, step } } = &self.request_policy;
        let given = |number: &Number| number.given().map(|_| amount(number)).transpose().at("requestPolicy");
        Ok(DeviceCapacity {
            value: amount(&self.value).at("value")?,
            default: given(default)?,
            valid_values: each("requestPolicy.validValues", valid_values, amount)?,
            min: given(min)?.unwrap_or(0),
            step: given(step)?,
            max: given(max)?,
        })
    }
}

fn expressions(field: &str, selectors: &[Selector], interner: &mut Interner) -> Result<Vec<Name>, Fault> {
    each(field, selectors, |selector| Ok(interner.name(selector.cel.expression.required().at("cel.expression")?)))
}

fn amounts(numbers: &BTreeMap<String, Number>) -> Result<BTreeMap<Name, i64>, Fault> {
    numbers.iter().map(|(name, number)| Ok((name.as_str().into(), amount(number).at(name)?))).collect()
}

fn amount(number: &Number) -> Result<i64, Fault> {
    parse_millis(number.given().unwrap_or_default()).map_err(Fault::because)
}
