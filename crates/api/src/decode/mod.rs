//! From one object's JSON to the model.

mod affinity;
pub(crate) mod agreement;
mod amounts;
mod buffer;
mod cron_job;
mod deployment;
mod device;
mod interner;
mod job;
mod metadata;
mod node;
mod novelty;
mod observed;
mod overlay;
mod pdb;
mod pod;
mod policy;
mod pool;
mod requests;
mod selector;
mod shape;
mod stateful_set;
mod storage;
mod taint;
mod vpa;
mod workload;

use std::sync::Arc;

use tenon_model::{Kind, Object, Pod};

pub use self::cron_job::CronJob;
pub use self::device::read_device;
use self::interner::Interner;
pub(crate) use self::selector::policy_selector;
pub(crate) use self::storage::is_default_class;
pub(crate) use self::workload::Workload;
use crate::error::Fault;
use crate::{InputError, Resource, allow_list, resource, wire};

/// Converts objects, sharing the names, label sets and pod shapes that they repeat.
#[derive(Debug, Default)]
pub struct Decoder {
    interner: Interner,
}

/// An object, and what its reader should know about it.
#[derive(Clone, Debug, PartialEq)]
pub struct Decoded {
    /// The object.
    pub object: Object,
    /// Its warnings, each as `object: field: cause`.
    pub warnings: Vec<String>,
}

impl Decoder {
    /// Converts one object, which need not state its `apiVersion` and `kind`.
    ///
    /// A malformed pod is no error as long as its name and node can be read: it comes back with its `defect` set.
    pub fn decode(&mut self, resource: &Resource, json: &str) -> Result<Decoded, InputError> {
        let mut faults = Vec::new();
        let locate = |fault| InputError::in_object(resource.describe(json), fault);
        let object = self.convert(resource, json, &mut faults).map_err(locate)?;
        Ok(Decoded { object, warnings: faults.into_iter().map(|fault| locate(fault).to_string()).collect() })
    }

    /// The template of a PodTemplate, Deployment, StatefulSet or ReplicaSet as a pod, and how many replicas it has.
    pub fn template(&mut self, kind: &str, json: &str) -> Result<(Pod, u32), InputError> {
        let locate = |fault| InputError::in_object(resource::describe(kind, json, true), fault);
        buffer::source(kind, json, &mut self.interner).map_err(locate)
    }

    /// Frees what no decoded object uses any more. A long run calls this now and then.
    pub fn forget_unused(&mut self) {
        self.interner.forget_unused();
    }

    /// Converts the manifest of a Deployment, ReplicaSet, StatefulSet or Job.
    pub(crate) fn workload(&mut self, kind: &'static str, json: &str) -> Result<Workload, Fault> {
        workload::workload(kind, json, &mut self.interner)
    }

    pub(crate) fn cron_job(&mut self, json: &str) -> Result<CronJob, Fault> {
        cron_job::cron_job(json, &mut self.interner)
    }

    fn convert(&mut self, resource: &Resource, json: &str, warnings: &mut Vec<Fault>) -> Result<Object, Fault> {
        let (kind, interner) = (resource.kind, &mut self.interner);
        Ok(match kind {
            Kind::Pod => Object::Pod(Arc::new(pod::pod(json, interner, warnings)?)),
            Kind::Node => Object::Node(Arc::new(node::node(json, interner)?)),
            Kind::Claim => Object::Claim(Arc::new(node::claim(json, interner)?)),
            Kind::NodeClass => Object::NodeClass(node::class(resource, json, interner)?),
            Kind::Pool => Object::Pool(Arc::new(pool::pool(json, interner, warnings)?)),
            Kind::Policy => Object::Policy(Box::new(policy::policy(json, interner, warnings)?)),
            Kind::DaemonSet => Object::DaemonSet(workload::daemon_set(json, interner)?),
            Kind::Deployment => Object::Deployment(Arc::new(deployment::deployment(json, interner, warnings)?)),
            Kind::StatefulSet => Object::StatefulSet(Arc::new(stateful_set::stateful_set(json, interner)?)),
            Kind::Job => Object::Job(Arc::new(job::job(json, interner, warnings)?)),
            Kind::CronJob => Object::CronJob(Arc::new(cron_job::schedule(json, interner)?)),
            Kind::Vpa => Object::Vpa(Arc::new(vpa::vpa(json, interner)?)),
            Kind::DeviceClass => Object::DeviceClass(Arc::new(device::class(json, interner)?)),
            Kind::ResourceSlice => Object::ResourceSlice(Arc::new(device::slice(json, interner)?)),
            Kind::ResourceClaim => Object::ResourceClaim(Arc::new(device::claim(json, interner)?)),
            Kind::ResourceClaimTemplate => Object::ResourceClaimTemplate(Arc::new(device::template(json, interner)?)),
            Kind::Pdb => Object::Pdb(Arc::new(pdb::pdb(json, interner)?)),
            Kind::Namespace => metadata::namespace(json, interner)?,
            Kind::VolumeClaim => Object::VolumeClaim(Arc::new(storage::claim(json, interner)?)),
            Kind::PersistentVolume => Object::PersistentVolume(Arc::new(storage::volume(json, interner)?)),
            Kind::StorageClass => Object::StorageClass(storage::class(json, interner)?),
            Kind::CsiNode => Object::CsiNode(storage::csi_node(json, interner)?),
            Kind::VolumeAttachment => Object::VolumeAttachment(storage::attachment(json, interner)?),
            Kind::Overlay => Object::Overlay(Arc::new(overlay::overlay(json, interner, warnings)?)),
            Kind::Agreement => Object::Agreement(Arc::new(agreement::agreement(json, interner, warnings)?)),
            Kind::Buffer => Object::Buffer(Arc::new(buffer::buffer(json, interner, warnings)?)),
            Kind::PodTemplate => Object::PodTemplate(Arc::new(buffer::pod_template(json, interner, warnings)?)),
            Kind::PoolState => {
                let metadata::Bare { metadata } = wire::parse(json)?;
                Object::PoolState(metadata.name(interner)?, allow_list::read_fields(kind, json)?.to_string().into())
            }
            _ => return Err(Fault::new("kind", "not a kind that Tenon reads")),
        })
    }
}
