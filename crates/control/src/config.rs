//! How the loop is set up.

use tenon_model::{Name, SettingsPatch, SignedDuration};

/// The loop's settings that are not in the cluster.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// How pods are aimed at the nodes planned for them.
    pub steering: Steering,
    /// Tenon's own namespace, whose pods are never steered.
    pub namespace: Name,
    /// Group and kind of the provider's node class. Pools and claims of any other are left alone.
    pub node_class: (Name, Name),
    /// Settings that beat every policy.
    pub overrides: SettingsPatch,
    /// A batch of pending pods closes after this long without a new one.
    pub batch_idle: SignedDuration,
    /// A batch of pending pods closes after this long in any case.
    pub batch_max: SignedDuration,
    /// Seeds the names of NodeClaims. It should differ from one start to the next.
    pub seed: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            steering: Steering::default(),
            namespace: "tenon".into(),
            node_class: ("karpenter.kwok.sh".into(), "KWOKNodeClass".into()),
            overrides: SettingsPatch::default(),
            batch_idle: SignedDuration::from_secs(1),
            batch_max: SignedDuration::from_secs(10),
            seed: 0,
        }
    }
}

/// How pods are aimed at the nodes planned for them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Steering {
    /// Not at all: only drains that suit kube-scheduler's own choices are planned.
    Off,
    /// By preferred node affinity.
    #[default]
    Affinity,
    /// By that, and by a scheduling gate that holds the pod until it is nominated to its node.
    Nominate,
}
