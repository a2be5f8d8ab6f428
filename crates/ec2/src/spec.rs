//! The `spec` of an EC2NodeClass. A field that is not listed here is named, so that none is ignored in silence.

#![expect(missing_docs, reason = "the fields are those of the resource, under the same names")]

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Tags, fields};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Spec {
    pub ami_family: Option<Family>,
    pub ami_selector_terms: Vec<ImageTerm>,
    pub subnet_selector_terms: Vec<SubnetTerm>,
    pub security_group_selector_terms: Vec<GroupTerm>,
    pub capacity_reservation_selector_terms: Vec<ReservationTerm>,
    pub placement_group_selector: Option<PlacementSelector>,
    pub role: Option<String>,
    pub instance_profile: Option<String>,
    pub tags: Tags,
    pub user_data: Option<String>,
    pub context: Option<String>,
    #[serde(rename = "associatePublicIPAddress")]
    pub associate_public_ip_address: Option<bool>,
    pub detailed_monitoring: Option<bool>,
    pub instance_store_policy: Option<StorePolicy>,
    pub ip_prefix_count: Option<i32>,
    pub metadata_options: MetadataOptions,
    pub block_device_mappings: Vec<BlockDevice>,
    pub network_interfaces: Vec<NetworkInterface>,
    pub connection_tracking: Option<ConnectionTracking>,
    pub cpu_options: CpuOptions,
    pub kubelet: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Family {
    #[serde(rename = "AL2")]
    Al2,
    #[serde(rename = "AL2023")]
    Al2023,
    Bottlerocket,
    Custom,
    Windows2019,
    Windows2022,
    Windows2025,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum StorePolicy {
    #[serde(rename = "RAID0")]
    Raid0,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ImageTerm {
    pub alias: String,
    pub id: String,
    pub name: String,
    pub owner: String,
    pub ssm_parameter: String,
    pub tags: Tags,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SubnetTerm {
    pub id: String,
    pub tags: Tags,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GroupTerm {
    pub id: String,
    pub name: String,
    pub tags: Tags,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ReservationTerm {
    pub id: String,
    #[serde(rename = "ownerID")]
    pub owner_id: String,
    pub instance_match_criteria: String,
    pub tags: Tags,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PlacementSelector {
    pub id: String,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct MetadataOptions {
    pub http_endpoint: String,
    #[serde(rename = "httpProtocolIPv6")]
    pub http_protocol_ipv6: String,
    pub http_put_response_hop_limit: i32,
    pub http_tokens: String,
}

impl Default for MetadataOptions {
    fn default() -> Self {
        Self {
            http_endpoint: "enabled".into(),
            http_protocol_ipv6: "disabled".into(),
            http_put_response_hop_limit: 1,
            http_tokens: "required".into(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct BlockDevice {
    pub device_name: String,
    pub root_volume: bool,
    pub ebs: Option<Ebs>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Ebs {
    pub delete_on_termination: Option<bool>,
    pub encrypted: Option<bool>,
    pub iops: Option<i32>,
    #[serde(rename = "kmsKeyID")]
    pub kms_key_id: Option<String>,
    #[serde(rename = "snapshotID")]
    pub snapshot_id: Option<String>,
    pub throughput: Option<i32>,
    pub volume_initialization_rate: Option<i32>,
    #[serde(deserialize_with = "fields::quantity")]
    pub volume_size: Option<String>,
    pub volume_type: Option<String>,
}

impl Ebs {
    /// Its size in bytes, unless that is too small to be meant: a bare 100 stands for gigabytes.
    pub(crate) fn bytes(&self) -> Option<i64> {
        tenon_api::parse_units(self.volume_size.as_ref()?.trim()).ok().filter(|bytes| *bytes >= 1_000_000_000)
    }

    /// Its size in whole GiB, rounded up.
    pub fn gibibytes(&self) -> Option<i32> {
        let bytes = tenon_api::parse_units(self.volume_size.as_ref()?).ok()?;
        u64::try_from(bytes).ok()?.div_ceil(1 << 30).try_into().ok().filter(|size| *size > 0)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct NetworkInterface {
    pub network_card_index: i32,
    pub device_index: i32,
    pub interface_type: String,
}

impl NetworkInterface {
    pub fn is_efa_only(&self) -> bool {
        self.interface_type == "efa-only"
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ConnectionTracking {
    pub tcp_established_timeout: Option<i32>,
    pub udp_stream_timeout: Option<i32>,
    pub udp_timeout: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct CpuOptions {
    pub nested_virtualization: Option<String>,
}

impl Spec {
    /// The family and version that its alias names.
    pub fn alias(&self) -> Option<(Family, &str)> {
        let (family, version) = self.ami_selector_terms.first()?.alias.split_once('@')?;
        Some((Family::of_alias(family)?, version)).filter(|_| !version.is_empty())
    }

    /// The family that nodes are sized for. Unlike the controller, a plan takes a class that names none, or names it loosely.
    pub(crate) fn sized_family(&self) -> Family {
        self.ami_family.or_else(|| self.ami_selector_terms.iter().find_map(ImageTerm::family)).unwrap_or(Family::Al2023)
    }

    /// The family that decides its user data and default disks.
    pub fn family(&self) -> Family {
        self.ami_family.or(self.alias().map(|(family, _)| family)).unwrap_or(Family::Custom)
    }
}

impl ImageTerm {
    pub(crate) fn family(&self) -> Option<Family> {
        Family::of_alias(&self.alias.split('@').next()?.trim().to_ascii_lowercase())
    }
}

impl Family {
    fn of_alias(name: &str) -> Option<Self> {
        Some(match name {
            "al2" => Self::Al2,
            "al2023" => Self::Al2023,
            "bottlerocket" => Self::Bottlerocket,
            "windows2019" => Self::Windows2019,
            "windows2022" => Self::Windows2022,
            "windows2025" => Self::Windows2025,
            _ => return None,
        })
    }

    /// The year and the build number of a Windows family.
    pub fn windows(self) -> Option<(u16, &'static str)> {
        match self {
            Self::Windows2019 => Some((2019, "10.0.17763")),
            Self::Windows2022 => Some((2022, "10.0.20348")),
            Self::Windows2025 => Some((2025, "10.0.26100")),
            Self::Al2 | Self::Al2023 | Self::Bottlerocket | Self::Custom => None,
        }
    }
}
