//! CapacityBuffers: room that is kept for pods that do not exist yet.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::{Cluster, Key, Labels, Name, Pod, PodShape};

/// Every plan places each pod of a buffer, so a slip of the keyboard must not ask for millions.
const MAX_PODS: u64 = 10_000;

/// A CapacityBuffer: room for `count` pods of this shape.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Buffer {
    /// Namespace and name.
    pub key: Key,
    /// Labels of its pods.
    pub labels: Arc<Labels>,
    /// What each asks of a node.
    pub shape: Arc<PodShape>,
    /// How many. None until it is resolved.
    pub count: u32,
    /// What those follow from.
    pub spec: BufferSpec,
}

/// The spec of a CapacityBuffer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BufferSpec {
    /// Where the shape of its pods comes from.
    pub source: Option<BufferSource>,
    /// At least this many pods,
    pub replicas: Option<u32>,
    /// and this share of the workload's,
    pub percentage: Option<u32>,
    /// as long as their requests stay within these amounts.
    pub limits: BTreeMap<Name, i64>,
}

/// An object with a pod template, in the buffer's namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BufferSource {
    /// `PodTemplate`, or the kind of a workload.
    pub kind: Name,
    /// Its name.
    pub name: Name,
}

/// A PodTemplate.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodTemplate {
    /// Namespace and name.
    pub key: Key,
    /// Its template as a pending pod without name or owner, unless that could not be read.
    pub pod: Option<Arc<Pod>>,
}

impl fmt::Display for BufferSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

impl BufferSpec {
    /// Its source, or why it has none that can be used.
    pub fn usable_source(&self) -> Result<&BufferSource, String> {
        let source = self.source.as_ref().ok_or("it has neither a podTemplateRef nor a scalableRef")?;
        match &*source.kind {
            "PodTemplate" | "Deployment" | "StatefulSet" | "ReplicaSet" => Ok(source),
            _ => Err(format!("{source} is not a Deployment, StatefulSet or ReplicaSet")),
        }
    }
}

impl Buffer {
    /// The buffer for pods like `template`, of a workload that has so many replicas; a PodTemplate has none.
    pub fn resolved(&self, template: &Pod, workload_replicas: u32) -> Result<Buffer, String> {
        let BufferSpec { replicas, percentage, limits, .. } = &self.spec;
        let share = percentage.map(|percent| (u64::from(percent) * u64::from(workload_replicas)).div_ceil(100));
        let wanted = share.max(replicas.map(u64::from));
        let within = |(name, limit): (&Name, &i64)| limit.checked_div(template.shape.requests.get(name));
        let allowed = limits.iter().filter_map(within).min().map(i64::unsigned_abs);
        match wanted.into_iter().chain(allowed).min().unwrap_or(0) {
            count if count > MAX_PODS => Err(format!("it asks for {count} pods, but the limit is {MAX_PODS}")),
            count => Ok(Buffer {
                labels: template.labels.clone(),
                shape: template.shape.clone(),
                count: count as u32,
                ..self.clone()
            }),
        }
    }
}

impl Cluster {
    /// Resolves each buffer from the objects at hand. Returns a warning for each that keeps no room.
    pub fn resolve_buffers(&mut self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (key, buffer) in self.buffers.clone() {
            match self.resolve(&buffer) {
                Ok(resolved) => drop(self.buffers.insert(key, Arc::new(resolved))),
                Err(cause) => warnings.push(format!("CapacityBuffer {key}: {cause}; it keeps no room")),
            }
        }
        warnings
    }

    fn resolve(&self, buffer: &Buffer) -> Result<Buffer, String> {
        let source = buffer.spec.usable_source()?;
        let key = Key::new(buffer.key.namespace.clone(), source.name.clone());
        let stated = match &*source.kind {
            "PodTemplate" => self.pod_templates.get(&key).map(|template| (&template.pod, 0)),
            "Deployment" => self.deployments.get(&key).map(|deployment| (&deployment.template, deployment.replicas)),
            _ => None,
        };
        if let Some((template, replicas)) = stated {
            let template = template.as_ref().ok_or_else(|| format!("the template of {source} cannot be read"))?;
            return buffer.resolved(template, replicas);
        }
        // Other workloads are known by their pods.
        let is_own = |pod: &&Arc<Pod>| {
            let workload = pod.workload();
            pod.owner.as_ref().is_some_and(|owner| (&owner.kind, &owner.name) == (&source.kind, &source.name))
                || (workload.kind, workload.name) == (&*source.kind, &*source.name)
        };
        let own = self.pods_named(&key.namespace, "").filter(|pod| pod.is_active()).filter(is_own);
        let newest = own.clone().max_by_key(|pod| pod.created_at);
        buffer.resolved(newest.ok_or_else(|| format!("{source} is not in the input"))?, own.count() as u32)
    }
}
