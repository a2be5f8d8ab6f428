//! A node, as text.

use std::io::{self, Write};

use tenon_explain::{ChangeSummary, NodeExplanation, NodeSummary, PodMove};
use tenon_model::Money;

use super::{Page, escape, names, saving};
use crate::phrases;
use crate::text::words::{Escaped, count, dollars, hourly, monthly};

impl<W: Write> Page<'_, W> {
    pub(super) fn node(&mut self, about: &NodeExplanation) -> io::Result<()> {
        let name = Escaped(&about.name);
        let Some(node) = &about.node else {
            self.title(&format!("Node {name} is gone."))?;
            return self.decisions(&about.decisions);
        };
        self.title(&format!("Node {name} {}.", phrases::fate(node)))?;
        if about.rules.is_empty() {
            self.field("Because", &format!("{} ({})", Escaped(&node.message), node.reason))?;
        }
        self.machine("Machine", node)?;
        if let Some(fill) = &node.before {
            self.field("Holds now", &phrases::fill(fill))?;
        }
        if let Some(fill) = node.after.filter(|after| Some(*after) != node.before) {
            self.field("Will hold", &phrases::fill(&fill))?;
        }
        if !about.alternatives.is_empty() {
            let types: Vec<String> = about.alternatives.iter().map(escape).collect();
            self.field("Or else", &types.join(", "))?;
        }
        if let Some(end) = about.expires {
            self.field("Expires", &self.moment(end))?;
        }
        if let Some(removal) = &about.removal {
            self.field("Replanned", &format!("Removing it all the same {}.", phrases::effect(removal)))?;
        }
        self.rules(&about.rules)?;
        if about.change.is_some() || !about.moves.is_empty() {
            self.heading("In the plan")?;
        }
        about.change.iter().try_for_each(|change| self.change(change))?;
        self.fields("Pods", about.moves.iter().map(|moved| way(moved, &about.name)))?;
        self.decisions(&about.decisions)?;
        self.notes(&about.notes)
    }

    pub(super) fn machine(&mut self, label: &str, node: &NodeSummary) -> io::Result<()> {
        let [per_hour, per_month] = [hourly, monthly].map(|spell| spell(node.hourly_cost, node.estimated));
        self.field(label, &format!("{}: {per_hour}, {per_month} a month", phrases::machine(node)))
    }

    fn change(&mut self, change: &ChangeSummary) -> io::Result<()> {
        let parts = [("remove", &change.remove), ("launch", &change.launch)];
        let parts = parts.iter().filter(|(_, nodes)| !nodes.is_empty());
        let parts: Vec<String> = parts.map(|(verb, nodes)| format!("{verb} {}", names(nodes))).collect();
        self.field("Together", &parts.join("; "))?;
        let (saving, restarts) = (saving(Money::ZERO - change.hourly_cost_change), count(change.evictions, "pod"));
        let once = dollars(change.one_off_dollars.dollars(), 2);
        self.field("Worth", &format!("{saving}, for {once} once and the restart of {restarts}"))
    }
}

fn way(moved: &PodMove, node: &str) -> String {
    let pod = Escaped(&moved.pod);
    match &moved.from {
        Some(from) if **from == *node => format!("{pod} goes to {}", Escaped(&moved.to)),
        Some(from) => format!("{pod} comes from {}", Escaped(from)),
        None => format!("{pod} is placed here"),
    }
}
