//! The fields that planning reads, and no others. A snapshot holds only these.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::Value;
use tenon_model::{Kind, keys};

use crate::error::Fault;
use crate::{InputError, RESOURCES, Resource, wire};

// A list is a row of names. A name alone keeps its whole value. Braces after it keep only the fields within them,
// of each item if the value is a list.

const METADATA: &str = "name namespace uid generation creationTimestamp deletionTimestamp labels finalizers
    ownerReferences { apiVersion kind name uid controller }";

const ANNOTATIONS: [&str; 15] = [
    keys::DISRUPTION_COST,
    keys::DO_NOT_REPAIR,
    keys::REQUESTED_DRA_DRIVERS,
    keys::POOL_HASH,
    keys::POOL_HASH_VERSION,
    keys::DO_NOT_DISRUPT,
    keys::HOLDS_OFF_KARPENTER,
    keys::SAFE_TO_EVICT,
    keys::EVICTION_COST,
    keys::DELETION_COST,
    keys::SHEDDING_RANK,
    "kubernetes.io/config.mirror",
    "volume.kubernetes.io/selected-node",
    "volume.beta.kubernetes.io/storage-class",
    "storageclass.kubernetes.io/is-default-class",
];

const CONDITIONS: &str = "conditions { type status reason lastTransitionTime }";

const CONTAINER: &str = "name restartPolicy resources { requests limits }
    ports { containerPort hostPort hostIP protocol }";

const POD_SPEC: &str = "nodeName schedulingGates resources overhead hostNetwork nodeSelector affinity tolerations
    topologySpreadConstraints priority priorityClassName schedulerName resourceClaims
    schedulingGroup workloadRef terminationGracePeriodSeconds restartPolicy preemptionPolicy
    volumes {
        name persistentVolumeClaim { claimName } ephemeral { }
        awsElasticBlockStore { volumeID readOnly } gcePersistentDisk { pdName readOnly }
        iscsi { iqn readOnly } rbd { pool image readOnly }
    }";

const GRANTED: &str = "resources { requests } allocatedResources";

const CLAIM_SPEC: &str = "nodeClassRef { group kind name } requirements { key operator values minValues }
    taints { key value effect timeAdded } startupTaints { key value effect timeAdded }
    expireAfter terminationGracePeriod";

const VOLUME_SPEC: &str = "nodeAffinity csi { driver volumeHandle } awsElasticBlockStore { volumeID }
    gcePersistentDisk { pdName } azureDisk { diskURI } cinder { volumeID } vsphereVolume { volumePath }
    portworxVolume { volumeID } storageClassName capacity { storage } claimRef { namespace name }";

const POLICY_SPEC: &str = "nodePools mode evictionCost launchCost nodeCost payback minSaving stabilizationWindow
    minNodeLifetime maxEvictionsPerMinute maxMovesPerReplicaPerDay startBeforeStop jobDriftTimeout spreadCost
    waitCost maxLaunchesPerDay headroom { perNode } workloads";

const REQUIREMENTS: &str = "requirements { key operator values }";

const DEVICES: &str = "devices { requests constraints }";

const OBSERVED_CONDITIONS: &str = "conditions { type status reason lastTransitionTime observedGeneration }";

/// Nothing that names the account, such as a role or a subnet, and never `userData`.
const EC2_SPEC: &str = "amiFamily amiSelectorTerms { alias } instanceStorePolicy ipPrefixCount connectionTracking
    kubelet { maxPods podsPerCore kubeReserved systemReserved evictionHard } cpuOptions { nestedVirtualization }
    blockDeviceMappings { deviceName rootVolume ebs { volumeSize } }
    networkInterfaces { networkCardIndex deviceIndex interfaceType }";

/// One object as compact JSON, with its `apiVersion` and `kind` and only the fields that planning reads.
pub fn redact(resource: &Resource, json: &str) -> Result<String, InputError> {
    let mut object =
        read_fields(resource.kind, json).map_err(|fault| InputError::in_object(resource.describe(json), fault))?;
    object["apiVersion"] = resource.api_version.into();
    object["kind"] = resource.kind_name.into();
    Ok(object.to_string())
}

pub(crate) fn read_fields(kind: Kind, json: &str) -> Result<Value, Fault> {
    let mut object = Value::Object(wire::parse(json)?);
    let pool_spec = object.get("spec").filter(|_| kind == Kind::Pool).cloned();
    Fields::of(kind).retain(&mut object, &mut Vec::new(), &mut |_| {});
    // A field of a pool that Tenon does not know bears on plans too.
    if let Some(mut spec) = pool_spec {
        spec.pointer_mut("/template/metadata").and_then(Value::as_object_mut).map(|it| it.remove("annotations"));
        object["spec"] = spec;
    }
    Ok(object)
}

/// The paths of the fields under `spec` that are not read.
pub(crate) fn unread_spec_fields(kind: Kind, json: &str) -> Vec<String> {
    let mut unread = Vec::new();
    let mut object: Value = serde_json::from_str(json).unwrap_or_default();
    Fields::of(kind).retain(&mut object, &mut Vec::new(), &mut |path| unread.push(path.join(".")));
    unread.retain(|path| path.starts_with("spec."));
    unread
}

/// A warning for each field under `spec` that the kind does not have.
pub(crate) fn unknown_spec_fields(kind: Kind, json: &str) -> impl Iterator<Item = Fault> + use<> {
    unread_spec_fields(kind, json).into_iter().map(|field| Fault::new(field, "no such field").so("it is ignored"))
}

fn list_for(kind: Kind) -> String {
    let pod_spec = format!("{POD_SPEC} containers {{ {CONTAINER} }} initContainers {{ {CONTAINER} }}");
    let annotations = ANNOTATIONS.join(" ");
    let template =
        format!("template {{ metadata {{ labels annotations {{ {annotations} }} }} spec {{ {pod_spec} }} }}");
    let own = match kind {
        Kind::Pod => format!(
            "spec {{ {pod_spec} }}
            status {{
                phase startTime nominatedNodeName {CONDITIONS} {GRANTED}
                containerStatuses {{ name {GRANTED} }} initContainerStatuses {{ name {GRANTED} }}
            }}"
        ),
        Kind::DaemonSet => format!("spec {{ template {{ metadata {{ labels }} spec {{ {pod_spec} }} }} }}"),
        Kind::Node => {
            format!("spec {{ providerID taints unschedulable }} status {{ capacity allocatable {CONDITIONS} }}")
        }
        Kind::Claim => format!(
            "spec {{ {CLAIM_SPEC} resources }}
            status {{ providerID imageID nodeName capacity allocatable lastPodEventTime {CONDITIONS} }}"
        ),
        Kind::Pool => format!(
            "spec {{
                template {{ metadata {{ labels }} spec {{ {CLAIM_SPEC} }} }} limits weight replicas
                disruption {{ consolidationPolicy consolidateAfter budgets {{ nodes schedule duration reasons }} }}
            }}"
        ),
        Kind::Policy => format!("spec {{ {POLICY_SPEC} }} status {{ lastValidSpec }}"),
        Kind::Deployment => format!(
            "spec {{ replicas selector strategy minReadySeconds {template} }}
            status {{ replicas updatedReplicas }}"
        ),
        Kind::StatefulSet => format!(
            "spec {{ replicas selector updateStrategy {{ rollingUpdate {{ partition }} }} {template} }}
            status {{ currentRevision updateRevision }}"
        ),
        Kind::Job => "spec { podFailurePolicy }".into(),
        Kind::CronJob => format!(
            "spec {{ schedule timeZone suspend concurrencyPolicy jobTemplate {{ spec {{ parallelism completions {template} }} }} }}"
        ),
        Kind::Vpa => "spec {
                targetRef { kind name } updatePolicy { updateMode }
                resourcePolicy { containerPolicies { containerName mode minAllowed maxAllowed controlledResources } }
            }
            status { recommendation { containerRecommendations { containerName target } } }"
            .into(),
        Kind::Pdb => format!(
            "spec {{ selector minAvailable maxUnavailable unhealthyPodEvictionPolicy }}
            status {{ disruptionsAllowed expectedPods observedGeneration {CONDITIONS} }}"
        ),
        Kind::VolumeClaim => {
            "spec { volumeName storageClassName accessModes resources { requests { storage } } } status { phase }"
                .into()
        }
        Kind::PersistentVolume => format!("spec {{ {VOLUME_SPEC} }}"),
        Kind::StorageClass => "provisioner volumeBindingMode allowedTopologies".into(),
        Kind::DeviceClass => "spec { selectors extendedResourceName }".into(),
        Kind::ResourceSlice => "spec { driver pool nodeName devices }".into(),
        Kind::ResourceClaimTemplate => format!("spec {{ spec {{ {DEVICES} }} }}"),
        Kind::ResourceClaim => {
            format!(
                "spec {{ {DEVICES} }} status {{ allocation {{ devices {{ results }} }} reservedFor {{ resource name }} }}"
            )
        }
        Kind::CsiNode => "spec { drivers { name allocatable } }".into(),
        Kind::VolumeAttachment => "spec { nodeName source { persistentVolumeName } }".into(),
        Kind::NodeClass => format!(
            "spec {{ nodeRegistrationDelay {EC2_SPEC} }}
            status {{
                {OBSERVED_CONDITIONS} subnets {{ zone zoneID }} amis {{ {REQUIREMENTS} }}
                capacityReservations {{ id availabilityZone instanceType reservationType interruptible state }}
            }}"
        ),
        Kind::Overlay => {
            format!(
                "spec {{ {REQUIREMENTS} price priceAdjustment capacity weight }} status {{ {OBSERVED_CONDITIONS} }}"
            )
        }
        Kind::Agreement => format!(
            "spec {{
                discounts {{ discount {REQUIREMENTS} }}
                reservedInstances {{ instanceType count zone operatingSystem sizeFlexible }}
                savingsPlans {{ hourlyCommitment discount instanceFamily {REQUIREMENTS} }}
            }}"
        ),
        Kind::Buffer => {
            "spec { provisioningStrategy podTemplateRef { name } scalableRef { apiGroup kind name } replicas percentage
                limits }"
                .into()
        }
        Kind::PodTemplate => format!("template {{ metadata {{ labels }} spec {{ {pod_spec} }} }}"),
        // A pause is told in annotations.
        Kind::PoolState => return format!("metadata {{ {METADATA} annotations }} state"),
        _ => String::new(),
    };
    format!("metadata {{ {METADATA} annotations {{ {annotations} }} }} {own}")
}

/// The fields to keep; `None` keeps a whole value.
#[derive(Default)]
struct Fields(BTreeMap<String, Option<Fields>>);

impl Fields {
    fn of(kind: Kind) -> &'static Fields {
        static BY_KIND: LazyLock<BTreeMap<Kind, Fields>> = LazyLock::new(|| {
            let fields = |kind| Fields::parse(&mut list_for(kind).split_whitespace().peekable());
            RESOURCES.iter().map(|resource| (resource.kind, fields(resource.kind))).collect()
        });
        &BY_KIND[&kind]
    }

    fn parse(words: &mut std::iter::Peekable<std::str::SplitWhitespace>) -> Fields {
        let mut fields = Fields::default();
        while let Some(name) = words.next().filter(|word| *word != "}") {
            let within = words.next_if_eq(&"{").map(|_| Fields::parse(words));
            fields.0.insert(name.to_owned(), within);
        }
        fields
    }

    /// Drops what is not listed from the value at `path`, and reports the path of each field dropped.
    fn retain<'f>(&'f self, value: &mut Value, path: &mut Vec<&'f str>, dropped: &mut dyn FnMut(&[&str])) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.retain(item, path, dropped)),
            Value::Object(fields) => fields.retain(|name, value| {
                let Some((name, within)) = self.0.get_key_value(name) else {
                    dropped(&[path.as_slice(), &[name.as_str()]].concat());
                    return false;
                };
                if let Some(within) = within {
                    path.push(name);
                    within.retain(value, path, dropped);
                    path.pop();
                }
                true
            }),
            _ => {}
        }
    }
}
