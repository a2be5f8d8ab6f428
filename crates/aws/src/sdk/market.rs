//! Instance types, where they are sold, and their prices.

use std::collections::BTreeMap;

use aws_sdk_ec2::primitives::DateTime;
use aws_sdk_ec2::types::{
    ArchitectureType, EbsOptimizedSupport, EnaSupport, EphemeralNvmeSupport, InstanceTypeInfo, LocationType,
    NitroEnclavesSupport, UsageClassType,
};
use aws_sdk_pricing::types::{Filter, FilterType};
use serde_json::Value;
use tenon_ec2::{Accelerators, Gpus, NeuronDevices, Shape};
use tenon_model::{Name, Timestamp};

use super::{Reply, Sdk, text, time};

impl Sdk {
    /// The types that can run a kubelet.
    pub(crate) async fn shapes(&self) -> Reply<Vec<Shape>> {
        let pages = self.ec2.describe_instance_types().max_results(100).into_paginator().items().send();
        Ok(self.read("ec2:DescribeInstanceTypes", pages.try_collect()).await?.iter().filter_map(shape).collect())
    }

    /// The zones of each type.
    pub(crate) async fn offerings(&self) -> Reply<BTreeMap<String, Vec<Name>>> {
        let request = self.ec2.describe_instance_type_offerings().location_type(LocationType::AvailabilityZone);
        let pages = request.max_results(1000).into_paginator().items().send();
        let mut zones: BTreeMap<String, Vec<Name>> = BTreeMap::new();
        for offering in self.read("ec2:DescribeInstanceTypeOfferings", pages.try_collect()).await? {
            zones.entry(text(offering.instance_type())).or_default().push(text(offering.location()).into());
        }
        zones.values_mut().for_each(|zones| zones.sort());
        Ok(zones)
    }

    /// The current price of each type in each zone.
    pub(crate) async fn spot_prices(&self) -> Reply<BTreeMap<String, BTreeMap<Name, f64>>> {
        let request = (self.ec2.describe_spot_price_history())
            .product_descriptions("Linux/UNIX")
            .product_descriptions("Linux/UNIX (Amazon VPC)")
            .start_time(DateTime::from_secs(Timestamp::now().as_second()))
            .max_results(1000);
        let pages = request.into_paginator().items().send();
        let mut history = self.read("ec2:DescribeSpotPriceHistory", pages.try_collect()).await?;
        history.sort_by_key(|entry| time(entry.timestamp()));
        let mut prices: BTreeMap<String, BTreeMap<Name, f64>> = BTreeMap::new();
        for entry in history {
            if let Some(price) = entry.spot_price().and_then(dollars) {
                prices
                    .entry(text(entry.instance_type()))
                    .or_default()
                    .insert(text(entry.availability_zone()).into(), price);
            }
        }
        Ok(prices)
    }

    /// The price of each type, with Linux.
    pub(crate) async fn on_demand_prices(&self) -> Reply<BTreeMap<String, f64>> {
        let mut prices = BTreeMap::new();
        let Some(pricing) = &self.pricing else { return Ok(prices) };
        for (tenancy, family) in [("Dedicated", "Compute Instance (bare metal)"), ("Shared", "Compute Instance")] {
            let terms = [
                ("regionCode", self.region.as_str()),
                ("operatingSystem", "Linux"),
                ("preInstalledSw", "NA"),
                ("capacitystatus", "Used"),
                ("marketoption", "OnDemand"),
                ("tenancy", tenancy),
                ("productFamily", family),
            ];
            let filters = terms.map(|(field, value)| {
                let filter = Filter::builder().r#type(FilterType::TermMatch).field(field).value(value);
                filter.build().expect("a filter has these three fields")
            });
            let request = pricing.get_products().service_code("AmazonEC2").set_filters(Some(filters.into()));
            let pages = request.max_results(100).into_paginator().items().send();
            let products = self.read("pricing:GetProducts", pages.try_collect()).await?;
            prices.extend(products.iter().filter_map(|product| list_price(product)));
        }
        Ok(prices)
    }
}

/// Each product is JSON inside the reply's JSON. Some partitions price it in their own currency, as spot is.
fn list_price(product: &str) -> Option<(String, f64)> {
    let product: Value = serde_json::from_str(product).ok()?;
    let terms = product["terms"]["OnDemand"].as_object()?.values();
    let mut dimensions = terms.filter_map(|term| term["priceDimensions"].as_object()).flat_map(|all| all.values());
    let price = dimensions
        .find_map(|it| ["USD", "CNY", "EUR"].iter().find_map(|unit| dollars(it["pricePerUnit"][unit].as_str()?)))?;
    Some((product["product"]["attributes"]["instanceType"].as_str()?.to_owned(), price))
}

fn dollars(text: &str) -> Option<f64> {
    text.parse().ok().filter(|price: &f64| price.is_finite() && *price > 0.0)
}

fn shape(info: &InstanceTypeInfo) -> Option<Shape> {
    let (processor, network) = (info.processor_info()?, info.network_info()?);
    let arch = processor.supported_architectures().iter().find_map(|arch| match arch {
        ArchitectureType::X8664 => Some("amd64"),
        ArchitectureType::Arm64 => Some("arm64"),
        _ => None,
    })?;
    let whole = |number: Option<i32>| i64::from(number.unwrap_or(0));
    let mut cards: Vec<_> = network.network_cards().iter().collect();
    cards.sort_by_key(|card| card.network_card_index);
    let default_card = cards.iter().find(|card| card.network_card_index == network.default_network_card_index);
    let ebs = info.ebs_info().filter(|ebs| ebs.ebs_optimized_support == Some(EbsOptimizedSupport::Default));
    let disks = info.instance_storage_info();
    let local_disk_gb = disks.and_then(|disks| disks.total_size_in_gb?.try_into().ok());
    let is_nvme =
        disks.and_then(|disks| disks.nvme_support()).is_some_and(|it| *it != EphemeralNvmeSupport::Unsupported);
    let strategies = info.placement_group_info().map_or(&[][..], |it| it.supported_strategies());
    let accelerators = info.inference_accelerator_info().filter(|_| info.neuron_info().is_none());
    Some(Shape {
        name: info.instance_type()?.as_str().to_owned(),
        arch: arch.to_owned(),
        vcpus: info.v_cpu_info()?.default_v_cpus?.into(),
        memory_mib: info.memory_info()?.size_in_mib?,
        cpu_manufacturer: text(processor.manufacturer()),
        clock_mhz: (processor.sustained_clock_speed_in_ghz.unwrap_or(0.0) * 1e3).round() as u32,
        hypervisor: text(info.hypervisor()),
        spot: info.supported_usage_classes().contains(&UsageClassType::Spot),
        network_interfaces: whole(
            default_card.map_or(network.maximum_network_interfaces, |it| it.maximum_network_interfaces),
        ),
        addresses_per_interface: whole(network.ipv4_addresses_per_interface),
        efa_interfaces: whole(network.efa_info().and_then(|efa| efa.maximum_efa_interfaces)),
        network_mbps: (cards.iter().filter_map(|it| it.baseline_bandwidth_in_gbps).sum::<f64>() * 1e3).round() as u32,
        encrypts_in_transit: network.encryption_in_transit_supported.unwrap_or(false),
        ebs_mbps: ebs.and_then(|ebs| ebs.ebs_optimized_info()?.maximum_bandwidth_in_mbps).map(i32::unsigned_abs),
        local_nvme_gb: local_disk_gb.filter(|_| is_nvme),
        gpus: info.gpu_info().and_then(|info| info.gpus().first()).map(|gpu| Gpus {
            name: text(gpu.name()),
            manufacturer: text(gpu.manufacturer()),
            count: whole(gpu.count),
            memory_mib: gpu.memory_info().and_then(|memory| memory.size_in_mib).unwrap_or(0).unsigned_abs(),
        }),
        neuron: info.neuron_info().and_then(|info| info.neuron_devices().first()).map(|device| NeuronDevices {
            name: text(device.name()),
            count: whole(device.count),
            cores: whole(device.core_info().and_then(|cores| cores.count)),
        }),
        local_disk_gb,
        network_cards: cards.iter().map(|card| whole(card.maximum_network_interfaces)).collect(),
        ena: network.ena_support != Some(EnaSupport::Unsupported),
        nitro_enclaves: info.nitro_enclaves_support == Some(NitroEnclavesSupport::Supported),
        nested_virtualization: processor.supported_features().iter().any(|it| it.as_str() == "nested-virtualization"),
        placement_strategies: strategies.iter().map(|strategy| strategy.as_str().to_owned()).collect(),
        ebs_attachments: info.ebs_info().and_then(|ebs| ebs.maximum_ebs_attachments).map(i32::unsigned_abs),
        dedicated_attachments: text(info.ebs_info().and_then(|ebs| ebs.attachment_limit_type())) == "dedicated",
        lacks_on_demand: !info.supported_usage_classes().contains(&UsageClassType::OnDemand),
        accelerators: accelerators.and_then(|info| info.accelerators().first()).map(|it| Accelerators {
            name: text(it.name()),
            manufacturer: text(it.manufacturer()),
            count: whole(it.count),
        }),
    })
}
