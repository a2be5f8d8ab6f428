//! A launch against its pool's rules, and its alternatives against its pods.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_model::{AttachLimits, Launch, LaunchOption, Name, NodePool, NodeTemplate, Pod, Prepaid};

use crate::checker::Checker;
use crate::replay::{Host, Resident};
use crate::{Fault, LaunchFault, Refusal, plugins};

impl<'a> Checker<'a> {
    /// Adds the launch's first choice to the replay, if its pool allows every option.
    pub fn launch(&mut self, launch: &Launch) -> Result<(), Fault> {
        let choice = self.vet(launch).map_err(|fault| blame(launch, fault))?;
        if self.machines.contains_key(&launch.name) || !self.replay.launch(choice.node(&launch.name)) {
            return Err(blame(launch, LaunchFault::NameTaken));
        }
        *self.usage.entry(&choice.pool.name).or_default() += &NodePool::usage_of(&choice.instance_type.capacity);
        if let Some(prepaid) = drawn(&launch.choice, &choice) {
            self.quotas.entry(prepaid.quota.clone()).and_modify(|left| *left -= prepaid.uses);
        }
        Ok(())
    }

    /// Whether each alternative would hold the pods that the launch has by now, and each option attach their volumes.
    pub fn check_alternatives(&self, launch: &Launch) -> Result<(), Fault> {
        let Some(chosen) = self.replay.host_named(&launch.name) else { return Ok(()) };
        let mut options = launch.alternatives.iter();
        options
            .try_for_each(|option| self.try_alternative(launch, option, chosen))
            .and_then(|()| self.check_attachments(launch, chosen))
            .map_err(|fault| blame(launch, fault))
    }

    /// The filter for attach limits reads the CSINode, which a launch does not have yet.
    fn check_attachments(&self, launch: &Launch, chosen: &Host) -> Result<(), LaunchFault> {
        let (limits, mut attached) = (LazyCell::new(|| AttachLimits::new(self.cluster, self.catalog)), BTreeSet::new());
        for (pod, volume) in chosen.pods().flat_map(|pod| std::iter::repeat(pod).zip(self.cluster.attachments_of(pod)))
        {
            let driver = volume.0.clone();
            attached.insert(volume);
            let count = attached.iter().filter(|(other, _)| *other == driver).count();
            for option in launch.options() {
                let limit = limits.of_type(self.template(launch, option)?.instance_type, &driver);
                if limit.is_some_and(|limit| count > limit as usize) {
                    let (pod, refusal) = (pod.key.clone(), Refusal::AttachLimit(driver));
                    return Err(LaunchFault::UnfitAlternative { option: describe(option), pod, refusal });
                }
            }
        }
        Ok(())
    }

    fn vet(&self, launch: &Launch) -> Result<NodeTemplate<'a>, LaunchFault> {
        let pool = self.cluster.pools.get(&launch.pool).filter(|pool| self.can_launch(pool));
        let pool = pool.ok_or_else(|| LaunchFault::UnusablePool(launch.pool.clone()))?;
        let choice = launch.template(&launch.choice, self.cluster, self.catalog);
        let is_offerings = |key: &Name| choice.iter().flat_map(NodeTemplate::distinction).any(|(own, _)| own == key);
        let is_closed = |key: &Name| !is_offerings(key) && !pool.open_labels(self.catalog).contains(key);
        if let Some((key, _)) = launch.labels.iter().find(|(key, _)| is_closed(key)) {
            return Err(LaunchFault::ClosedLabel(key.clone()));
        }
        let mut templates = Vec::new();
        for option in launch.options() {
            let template = self.template(launch, option)?;
            if template.offering.price.hourly > launch.price_ceiling {
                return Err(LaunchFault::AboveCeiling(describe(option)));
            }
            let mut usage = self.usage.get(&pool.name).cloned().unwrap_or_default();
            usage += &NodePool::usage_of(&template.instance_type.capacity);
            if let Some(resource) = pool.exceeded_limit(&usage) {
                return Err(LaunchFault::OverLimit { option: describe(option), resource: resource.clone() });
            }
            let is_spent = |prepaid: &&Prepaid| self.quotas.get(&prepaid.quota).is_none_or(|left| *left < prepaid.uses);
            if let Some(prepaid) = drawn(option, &template).filter(is_spent) {
                return Err(LaunchFault::QuotaSpent { option: describe(option), quota: prepaid.quota.clone() });
            }
            templates.push(template);
        }
        let is_relaxed = |(key, values): &(Name, u32)| {
            self.request.scheduling.relaxes_min_values && launch.relaxed_min_values.get(key) == Some(values)
        };
        let mut missed = pool.min_values_missed(templates.iter().map(|template| &template.labels));
        // A static pool's claims list every type that it allows, and a plan only the one that it counts on.
        missed.retain(|_, _| !pool.is_static());
        match missed.into_iter().find(|missed| !is_relaxed(missed)) {
            Some((key, _)) => Err(LaunchFault::MinValues(key)),
            None => Ok(templates.swap_remove(0)),
        }
    }

    fn can_launch(&self, pool: &NodePool) -> bool {
        let class = self.cluster.node_classes.get(&pool.node_class.name);
        let nodes = self.usage.get(&pool.name).map_or(0, |usage| usage.get("nodes"));
        let has_vacancy = |replicas: u32| self.request.resizes_static_pools && nodes < i64::from(replicas);
        pool.replicas.is_none_or(has_vacancy) && pool.deleted_at.is_none() && class.is_none_or(|class| class.ready)
    }

    fn template(&self, launch: &Launch, option: &LaunchOption) -> Result<NodeTemplate<'a>, LaunchFault> {
        launch.template(option, self.cluster, self.catalog).ok_or_else(|| LaunchFault::NotOffered(describe(option)))
    }

    fn try_alternative(&self, launch: &Launch, option: &LaunchOption, chosen: &Host) -> Result<(), LaunchFault> {
        let node = self.template(launch, option)?.node(&launch.name);
        let daemons = self.replay.daemon_pods(&node);
        let mut host = Host::launched(node);
        let resident = |pod: Arc<Pod>| Resident { pod, is_terminating: false };
        daemons.into_iter().for_each(|pod| host.admit(resident(pod)));
        for pod in chosen.pods().filter(|pod| !pod.is_node_bound()) {
            if let Err(refusal) = plugins::filter_locally(&self.replay, pod, &host) {
                return Err(LaunchFault::UnfitAlternative { option: describe(option), pod: pod.key.clone(), refusal });
            }
            if let Some(key) = topology_keys(pod).find(|key| host.labels.get(key) != chosen.labels.get(key)) {
                let (pod, key) = (pod.key.clone(), key.clone());
                return Err(LaunchFault::OtherDomain { option: describe(option), pod, key });
            }
            host.admit(resident(pod.clone()));
        }
        Ok(())
    }
}

/// What the option takes of a quota: it counts on one, or cannot be launched without.
fn drawn<'t>(option: &LaunchOption, template: &NodeTemplate<'t>) -> Option<&'t Prepaid> {
    template.offering.prepaid.as_ref().filter(|_| option.prepaid.is_some() || template.offering.needs_quota())
}

fn topology_keys(pod: &Pod) -> impl Iterator<Item = &Name> {
    let terms = pod.shape.affinity.iter().chain(&pod.shape.anti_affinity);
    pod.shape.spreads.iter().map(|spread| &spread.topology_key).chain(terms.map(|term| &term.topology_key))
}

pub(crate) fn describe(option: &LaunchOption) -> String {
    format!("{}/{}/{}", option.instance_type, option.zone, option.capacity_type)
}

pub(crate) fn blame(launch: &Launch, fault: LaunchFault) -> Fault {
    Fault::Launch { launch: launch.name.clone(), fault }
}
