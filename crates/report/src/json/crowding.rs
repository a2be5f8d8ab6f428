//! The fullest nodes, and the price of headroom. Loads are shares of a node's allocatable.

use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Crowding<'a> {
    fullest_nodes: Vec<NodeLoad<'a>>,
    headroom_estimate: HeadroomCost,
}

#[derive(Serialize)]
struct NodeLoad<'a> {
    node: &'a str,
    pods: usize,
    cpu: Load,
    memory: Load,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Load {
    requests: f64,
    limits: f64,
    pods_without_limit: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct HeadroomCost {
    share: f64,
    tight_nodes: usize,
    hourly_cost: f64,
    hourly_cost_in_the_end: f64,
}

impl<'a> Crowding<'a> {
    pub(super) fn new(tenon_model::Crowding { fullest, headroom }: &'a tenon_model::Crowding) -> Self {
        let load = |load: tenon_model::Load| Load {
            requests: load.requests,
            limits: load.limits,
            pods_without_limit: load.unlimited_pods,
        };
        let node = |it: &'a tenon_model::NodeLoad| NodeLoad {
            node: &it.node,
            pods: it.pods,
            cpu: load(it.cpu),
            memory: load(it.memory),
        };
        Self {
            fullest_nodes: fullest.iter().map(node).collect(),
            headroom_estimate: HeadroomCost {
                share: headroom.share,
                tight_nodes: headroom.tight_nodes,
                hourly_cost: headroom.hourly.dollars(),
                hourly_cost_in_the_end: headroom.hourly_in_the_end.dollars(),
            },
        }
    }
}
