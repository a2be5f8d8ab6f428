//! That the room which a plan states for CapacityBuffers is there once its steps have run.

use std::collections::BTreeMap;

use tenon_model::{Name, Plan, Pod, Resources};

use crate::checker::Checker;
use crate::costs::confirm;
use crate::{Fault, Refusal, plugins};

impl Checker<'_> {
    /// Tests each node by itself. Rules between a buffer's pods and others are left out.
    pub fn check_buffers(&self, plan: &Plan) -> Result<(), Fault> {
        let wanted = self.cluster.buffers.values().filter(|buffer| buffer.count > 0);
        let is_listed = wanted.clone().map(|buffer| &buffer.key).eq(plan.buffers.iter().map(|room| &room.buffer));
        confirm(is_listed, "the plan", "list of CapacityBuffers")?;
        let mut reserved: BTreeMap<&Name, Resources> = BTreeMap::new();
        for (buffer, room) in wanted.zip(&plan.buffers) {
            let is_whole = room.hosts.values().sum::<u32>() + room.homeless == buffer.count;
            confirm(is_whole && (room.homeless..=buffer.count).contains(&room.missing), &buffer.key, "number of pods")?;
            let pod = Pod { key: buffer.key.clone(), shape: buffer.shape.clone(), ..Pod::default() };
            for (node, &count) in &room.hosts {
                let blame = |refusal| Fault::NoBufferRoom { buffer: buffer.key.clone(), node: node.clone(), refusal };
                let host = self.replay.host_named(node).filter(|host| host.takes_pods);
                let host = host.ok_or_else(|| blame(Refusal::Closed))?;
                plugins::filter_locally(&self.replay, &pod, host).map_err(blame)?;
                let requests = reserved.entry(node).or_default();
                (0..count).for_each(|_| *requests += &buffer.shape.requests);
                if let Some(resource) = requests.first_excess(&host.room) {
                    return Err(blame(Refusal::Insufficient(resource.into())));
                }
            }
        }
        Ok(())
    }
}
