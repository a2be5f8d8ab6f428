//! A pod, as text.

use std::collections::BTreeMap;
use std::io::{self, Write};

use tenon_explain::{NearMiss, NodeSummary, PodExplanation, PodFate, PoolFit};

use super::{Page, escape};
use crate::phrases;
use crate::text::words::{Escaped, count, dollars, hourly};

impl<W: Write> Page<'_, W> {
    pub(super) fn pod(&mut self, pod: &PodExplanation) -> io::Result<()> {
        let name_of = |node: &Option<NodeSummary>| node.as_ref().map_or("its node".to_owned(), |it| escape(&it.name));
        let fate = match pod.fate {
            PodFate::Pending => "stays pending".to_owned(),
            PodFate::Placed => format!("is placed on {}", name_of(&pod.destination)),
            PodFate::Moved => format!("moves to {}", name_of(&pod.destination)),
            PodFate::Stays => format!("stays on {}", name_of(&pod.node)),
            PodFate::Ends => "needs no other node".to_owned(),
        };
        self.title(&format!("Pod {} {fate}.", Escaped(&pod.name)))?;
        if let Some(message) = &pod.message {
            self.field("Because", &escape(message))?;
        }
        if let Some(end) = pod.until {
            self.field("Until", &self.moment(end))?;
        }
        self.field("Workload", &escape(&pod.workload))?;
        self.field("Requests", &amounts(&pod.requests))?;
        if let Some(requests) = &pod.replacement_requests {
            self.field("", &format!("but its replacement will ask for {}", amounts(requests)))?;
        }
        if matches!(pod.fate, PodFate::Moved | PodFate::Stays) {
            self.field("Restart", &format!("counts as {}", dollars(pod.eviction_dollars.dollars(), 2)))?;
            self.fields("", pod.eviction_cost_reasons.iter().map(escape))?;
            if pod.starts_first {
                self.field("", "has no gap, since its replacement starts first")?;
            }
        }
        let budget = |(name, allowed): (&String, &u32)| {
            format!("{} allows {}", Escaped(name), count(*allowed as usize, "eviction"))
        };
        self.fields("PDB", pod.disruption_budgets.iter().map(budget))?;
        for (label, node) in [("Node", &pod.node), ("Next node", &pod.destination)] {
            let Some(node) = node else { continue };
            self.field(label, &format!("{} {}: {}", Escaped(&node.name), phrases::fate(node), Escaped(&node.message)))?;
            self.machine("", node)?;
        }
        self.rules(&pod.rules)?;
        if let Some(miss) = &pod.nearest_miss {
            self.heading("Nearest miss")?;
            self.miss(miss)?;
        }
        let is_other = |fit: &&PoolFit| fit.nearest.is_none() || fit.nearest != pod.nearest_miss;
        let others: Vec<&PoolFit> = pod.pools.iter().filter(is_other).collect();
        if !others.is_empty() {
            self.heading(if pod.nearest_miss.is_some() { "What the other pools lack" } else { "What the pools lack" })?;
        }
        for fit in others {
            fit.nearest.iter().try_for_each(|miss| self.miss(miss))?;
            let closed = |cause| format!("NodePool {} launches nothing: {cause}", Escaped(&fit.node_pool));
            fit.closed.iter().try_for_each(|cause| self.line(&closed(cause)))?;
        }
        self.notes(&pod.notes)
    }

    fn miss(&mut self, miss: &NearMiss) -> io::Result<()> {
        let [pool, kind, paid, zone] =
            [&miss.node_pool, &miss.instance_type, &miss.capacity_type, &miss.zone].map(Escaped);
        let price = hourly(miss.hourly_cost, miss.estimated);
        self.line(&format!("NodePool {pool} with {kind}, {paid}, {zone}, at {price}"))?;
        match miss.lacks.is_empty() {
            true => self.field("  but", "nothing in the pool or on the machine stands in the way; see the cause above"),
            false => self.fields("  but", miss.lacks.iter().map(escape)),
        }
    }
}

fn amounts(requests: &BTreeMap<String, String>) -> String {
    let amounts: Vec<String> = requests.iter().map(|(name, amount)| format!("{amount} {name}")).collect();
    if amounts.is_empty() { "nothing".to_owned() } else { escape(amounts.join(", ")) }
}
