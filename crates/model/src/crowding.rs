//! How full a fleet's nodes are.

use crate::{Money, Name};

/// How far limits overcommit the fullest nodes after a plan, and what headroom would cost.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Crowding {
    /// A few of the nodes whose requests take the largest share of their CPU or memory, the fullest first.
    pub fullest: Vec<NodeLoad>,
    /// What it would cost to keep a share of every node free.
    pub headroom: HeadroomCost,
}

/// What the pods of one node ask for and may use. Placeholders do not count.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeLoad {
    /// The name of the node or launch.
    pub node: Name,
    /// How many pods it has, daemons included.
    pub pods: usize,
    /// Its CPU.
    pub cpu: Load,
    /// Its memory.
    pub memory: Load,
}

/// One resource of a node, in shares of its allocatable.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    /// The pods' requests.
    pub requests: f64,
    /// Their limits. A pod that has none counts with its request.
    pub limits: f64,
    /// How many of them have no limit.
    pub unlimited_pods: usize,
}

/// An estimate from the planned fleet, made without a second search.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HeadroomCost {
    /// The share of each node's CPU and memory that would stay free.
    pub share: f64,
    /// How many nodes of the pools without headroom have less than that free after the plan.
    pub tight_nodes: usize,
    /// Dollars per hour more than the plan, whose pods would not be moved off the nodes that are too full already.
    pub hourly: Money,
    /// Dollars per hour more than the plan once those nodes have the room too.
    pub hourly_in_the_end: Money,
}
