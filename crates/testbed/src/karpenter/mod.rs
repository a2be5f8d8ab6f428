//! A Karpenter for Tenon to run beside: the real one, or a stand-in with the habits that a second controller must mind.

mod lifecycle;
mod scheduling;

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tokio::runtime::Runtime;
use tokio::task::AbortHandle;

use self::scheduling::Scheduler;
use crate::api::Api;
use crate::manifests::POOL_LABEL;
use crate::paths::{CLAIMS, NODES, PODS, POOLS};
use crate::{POLL_INTERVAL, Process, free_port, items_at, label};

/// A running Karpenter, stopped on drop.
pub struct Karpenter {
    _process: Option<Process>,
    task: Option<AbortHandle>,
}

impl Karpenter {
    pub(crate) fn real(binary: &Path, kubeconfig: &Path, folder: &Path) -> Self {
        let mut command = Command::new(binary);
        command.env_clear().env("KUBECONFIG", kubeconfig).env("DISABLE_LEADER_ELECTION", "true");
        command.env("INSTANCE_TYPES_FILE_PATH", folder.join("instance-types.json"));
        command.envs(["METRICS_PORT", "HEALTH_PROBE_PORT"].map(|name| (name, free_port().to_string())));
        Self { _process: Some(Process::spawn(&mut command, &folder.join("karpenter.log"))), task: None }
    }

    pub(crate) fn stand_in(runtime: &Runtime, api: Api) -> Self {
        Self { _process: None, task: Some(runtime.spawn(play(api)).abort_handle()) }
    }
}

impl Drop for Karpenter {
    fn drop(&mut self) {
        self.task.iter().for_each(AbortHandle::abort);
    }
}

/// A method, a path and a body. One that fails is still called for in the next round.
type Request = (&'static str, String, Value);

struct Snapshot<'a> {
    pools: &'a [Value],
    claims: &'a [Value],
    nodes: &'a [Value],
    pods: &'a [Value],
}

impl<'a> Snapshot<'a> {
    fn pool_of(&self, claim: &Value) -> Option<&'a Value> {
        self.pools.iter().find(|pool| pool["metadata"]["name"] == label(claim, POOL_LABEL))
    }

    fn node_of(&self, claim: &Value) -> Option<&'a Value> {
        self.nodes.iter().find(|node| node["spec"]["providerID"] == claim["status"]["providerID"])
    }

    fn pods_of(&self, claim: &Value) -> Vec<&'a Value> {
        let Some(node) = self.node_of(claim) else { return Vec::new() };
        self.pods.iter().filter(|pod| pod["spec"]["nodeName"] == node["metadata"]["name"]).collect()
    }
}

async fn play(api: Api) {
    let mut scheduler = Scheduler::default();
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let lists = [POOLS, CLAIMS, NODES, PODS].map(|path| api.call("GET", path, &Value::Null));
        let Ok(lists) = futures::future::try_join_all(lists).await else { continue };
        let [pools, claims, nodes, pods] = [0, 1, 2, 3].map(|at| items_at(&lists[at], "/items"));
        let seen = Snapshot { pools, claims, nodes, pods };
        for (method, path, body) in lifecycle::requests(&seen).into_iter().chain(scheduler.requests(&seen)) {
            let _ = api.call(method, &path, &body).await;
        }
    }
}
