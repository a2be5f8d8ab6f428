//! A plan's risks in words, for the text and the HTML. Users' text in them is escaped.

use tenon_explain::{Busiest, Exposure, Gathering, Risks, Shift, ZoneLoss};

use crate::text::words::{Escaped, count, thousands};

pub(crate) const ZONE_TITLES: [&str; 4] = ["Nodes", "Pods", "Workloads", "Replicated"];
pub(crate) const ZONE_LEGEND: &str =
    "Workloads are those with no pod elsewhere. The replicated ones have several pods.";

/// One kind of harm.
pub(crate) struct Harm {
    pub(crate) title: &'static str,
    /// How many come to it, with their noun.
    pub(crate) total: String,
    /// Each of them.
    pub(crate) cases: Vec<String>,
}

/// Every kind, even one that befalls nobody.
pub(crate) fn harms(risks: &Risks) -> [Harm; 4] {
    let harm = |title, noun, cases: Vec<String>| Harm {
        title,
        total: if cases.is_empty() { "none".to_owned() } else { count(cases.len(), noun) },
        cases,
    };
    let names = |pods: &[String]| pods.iter().map(|pod| Escaped(pod).to_string()).collect();
    let gaps = risks.gaps.iter().map(|gap| format!("{}: {}", Escaped(&gap.workload), Escaped(&gap.cause)));
    [
        harm("Restart with a gap", "workload", gaps.collect()),
        harm("Stateful pods moved", "pod", names(&risks.stateful_pods_moved)),
        harm("Work cut short", "pod", names(&risks.work_cut_short)),
        harm("Spread lost", "workload", risks.spread_lost.iter().map(gathering).collect()),
    ]
}

fn gathering(Gathering { workload, nodes, zones }: &Gathering) -> String {
    let place = |nodes, zones| format!("{} in {}", count(nodes, "node"), count(zones, "zone"));
    format!("{}: from {} to {}", Escaped(workload), place(nodes.before, zones.before), place(nodes.after, zones.after))
}

/// `42 now (node-a), 110 after (new-1)`.
pub(crate) fn busiest(Shift { before, after }: &Shift<Busiest>) -> String {
    let at = |it: &Busiest, when| {
        let node = it.node.as_ref().map_or_else(String::new, |node| format!(" ({})", Escaped(node)));
        format!("{} {when}{node}", thousands(it.pods))
    };
    format!("{}, {}", at(before, "now"), at(after, "after"))
}

/// The cells under [`ZONE_TITLES`].
pub(crate) fn zone_row(ZoneLoss { loss, .. }: &ZoneLoss) -> [String; 4] {
    let figures: [fn(&Exposure) -> usize; 4] =
        [|it| it.nodes, |it| it.pods, |it| it.workloads_down.len(), |it| it.replicated_down];
    figures.map(|figure| format!("{} → {}", thousands(figure(&loss.before)), thousands(figure(&loss.after))))
}
