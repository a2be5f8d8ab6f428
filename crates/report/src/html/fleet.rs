//! The fleet before and after: a picture, and a table to search.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use maud::{Markup, html};
use tenon_explain::{Fate, Fill, NodeSummary};
use tenon_model::Money;

use super::{Section, explorable};
use crate::phrases;
use crate::text::words::{Escaped, count, hourly, percent, thousands};

const WIDTH: f64 = 1000.0;
/// A node is at least this share of the mean width, even if it costs nothing.
const LEAST_WIDTH: f64 = 0.15;
/// A picture of one row has the instance types beneath it, where they fit.
const LABEL_HEIGHT: f64 = 16.0;
const LIVE_ROW_HEIGHT: f64 = 36.0;
const LETTER_WIDTH: f64 = 6.5;
/// The rest of the table waits for a search or a click, so that 5,000 rows need no layout.
const ROWS_SHOWN: usize = 15;
const FATES: [(Fate, &str); 4] =
    [(Fate::Blocked, "blocked"), (Fate::Kept, "kept"), (Fate::Removed, "removed"), (Fate::Launched, "launched")];

/// One scale for both pictures, so that their lengths compare as their costs do.
struct Scale {
    least_dollars: f64,
    per_dollar: f64,
    row_height: f64,
    is_labelled: bool,
    names_nodes: bool,
}

pub(super) fn picture(fleet: &[NodeSummary]) -> Option<Section> {
    let ordered = in_order(fleet);
    let side = |fill: fn(&NodeSummary) -> Option<Fill>| -> Vec<(&NodeSummary, Fill)> {
        ordered.iter().filter_map(|node| Some((*node, fill(node)?))).collect()
    };
    let sides = [("Now", side(|node| node.before)), ("After", side(|node| node.after))];
    let scale = Scale::of([&sides[0].1, &sides[1].1]);
    let strips = html! {
        @for (name, nodes) in &sides {
            h3 { (name) " " small { (count(nodes.len(), "node")) } }
            (scale.strip(nodes))
        }
    };
    let body = html! {
        (legend(fleet, FATES.map(|(_, name)| name)))
        (explorable("The nodes now and after the plan", strips))
    };
    (!fleet.is_empty()).then(|| Section::new("fleet", "Fleet", body))
}

/// The nodes of each pool and zone, to one scale. A cell names its node, so that a script can ask about it.
pub(crate) fn by_place(fleet: &[NodeSummary]) -> Section {
    let mut places: BTreeMap<_, BTreeMap<_, Vec<_>>> = BTreeMap::new();
    for node in fleet {
        let zones = places.entry(node.node_pool.as_deref()).or_default();
        zones.entry(node.zone.as_deref()).or_default().push((node, node.before.unwrap_or_default()));
    }
    let cost = |nodes: &[(&NodeSummary, Fill)]| nodes.iter().map(|(node, _)| node.hourly_cost).sum::<Money>();
    let strips = || places.values().flat_map(BTreeMap::values).map(Vec::as_slice);
    let [dearest, longest] =
        [strips().max_by_key(|it| cost(it)), strips().max_by_key(|it| it.len())].map(Option::unwrap_or_default);
    let scale = Scale::of([dearest, longest]);
    let scale = Scale { names_nodes: true, row_height: scale.row_height.min(LIVE_ROW_HEIGHT), ..scale };
    let strips = html! {
        @for (pool, zones) in &places {
            h3 { (Escaped(pool.unwrap_or("No NodePool"))) }
            @for (zone, nodes) in zones {
                div.place {
                    span { (Escaped(zone.unwrap_or("no zone"))) small { (count(nodes.len(), "node")) ", " (hourly(cost(nodes), false)) } }
                    (scale.strip(nodes))
                }
            }
        }
    };
    let names = ["held by a rule", "staying", "draining or due to", "starting"];
    let body = html! {
        (legend(fleet, names))
        @if fleet.is_empty() { p { "There is no node." } } @else { (explorable("The nodes by pool and zone. Enter explains one", strips)) }
    };
    Section::new("fleet", "Fleet", body)
}

/// `names` are in the order of [`FATES`].
fn legend(fleet: &[NodeSummary], names: [&str; 4]) -> Markup {
    html! {
        ul.legend {
            @for ((fate, class), name) in FATES.into_iter().zip(names) {
                @let nodes = fleet.iter().filter(|node| node.fate == fate).count();
                @if nodes > 0 { li { i class=(class) {} (thousands(nodes)) " " (name) } }
            }
            li.aside { "Width is price. The solid part is the CPU or memory requested, whichever is fuller." }
        }
    }
}

pub(super) fn table(fleet: &[NodeSummary]) -> Option<Section> {
    let load = |fill: Option<Fill>| fill.map(|fill| format!("{} / {}", percent(fill.cpu), percent(fill.memory)));
    let body = html! {
        div.search {
            input type="search" aria-label="Find nodes" placeholder="Find by name, type, pool, zone, reason or pod";
            output {}
            button type="button" { "Show more" }
        }
        div.scroll { table.nodes {
            thead { tr {
                th { "Node" } th { "Fate" } th.figure { "Price" }
                th.figure { "CPU / memory" } th.figure { "After" }
            } }
            tbody {
                @for (at, node) in in_order(fleet).into_iter().enumerate() {
                    tr hidden[at >= ROWS_SHOWN] {
                        th scope="row" { (Escaped(&node.name)) " " small { (phrases::machine(node)) } }
                        td { i class=(class(node.fate)) {} (node.reason) " " small { (why(node)) } }
                        td.figure { (hourly(node.hourly_cost, node.estimated)) }
                        td.figure { (load(node.before).unwrap_or_default()) }
                        td.figure { (load(node.after).unwrap_or_default()) }
                    }
                }
            }
        } }
        noscript { style { ".nodes tr[hidden] { display: table-row } .search { display: none }" } }
    };
    (!fleet.is_empty()).then(|| Section::new("nodes", "Nodes", body))
}

impl Scale {
    fn of(sides: [&[(&NodeSummary, Fill)]; 2]) -> Self {
        let prices = || sides.iter().flat_map(|side| side.iter()).map(|(node, _)| node.hourly_cost.dollars());
        let least_dollars = (LEAST_WIDTH * prices().sum::<f64>() / prices().count().max(1) as f64).max(1e-6);
        let total = |side: &[(&NodeSummary, Fill)]| -> f64 {
            side.iter().map(|(node, _)| node.hourly_cost.dollars().max(least_dollars)).sum()
        };
        let rows = ((sides[0].len().max(sides[1].len()) as f64).sqrt() / 5.0).ceil().max(1.0);
        // A row ends where the next node does not fit.
        let room = WIDTH * if rows > 1.0 { 0.97 * rows } else { 0.999 };
        let per_dollar = room / total(sides[0]).max(total(sides[1])).max(least_dollars);
        Self {
            least_dollars,
            per_dollar,
            row_height: (72.0 / rows.powf(0.62)).round().max(10.0),
            is_labelled: rows == 1.0,
            names_nodes: false,
        }
    }

    fn strip(&self, nodes: &[(&NodeSummary, Fill)]) -> Markup {
        let (mut x, mut y) = (0.0, 0.0);
        let pitch = self.row_height + (self.row_height / 10.0).clamp(2.0, 4.0);
        let mut cell = |(node, fill): &(&NodeSummary, Fill)| {
            let width = (node.hourly_cost.dollars().max(self.least_dollars) * self.per_dollar).min(WIDTH);
            if x + width > WIDTH {
                (x, y) = (0.0, y + pitch);
            }
            x += width;
            self.cell(node, fill, [x - width, y, width - (width / 6.0).min(3.0)])
        };
        let cells: Vec<Markup> = nodes.iter().map(&mut cell).collect();
        let height = if nodes.is_empty() {
            1.0
        } else {
            y + self.row_height + if self.is_labelled { LABEL_HEIGHT } else { 0.0 }
        };
        html! { svg.strip viewBox={ "0 0 " (WIDTH) " " (height) } aria-hidden="true" { @for cell in cells { (cell) } } }
    }

    fn cell(&self, node: &NodeSummary, fill: &Fill, [x, y, width]: [f64; 3]) -> Markup {
        let (height, short) = (self.row_height, |number: f64| format!("{number:.1}"));
        let filled = height * fill.cpu.max(fill.memory).min(1.0);
        let (name, price) = (Escaped(&node.name), hourly(node.hourly_cost, node.estimated));
        let say = format!("{name}: {}, {price}. {}.\n{}", phrases::machine(node), phrases::fill(fill), why(node));
        let fits = |label: &&tenon_model::Name| self.is_labelled && width >= LETTER_WIDTH * label.len() as f64;
        html! {
            g class=(class(node.fate)) data-say=(say) data-node=[self.names_nodes.then_some(&*node.name)] {
                rect x=(short(x)) y=(short(y)) width=(short(width)) height=(height) {}
                rect x=(short(x)) y=(short(y + height - filled)) width=(short(width)) height=(short(filled)) {}
                @if let Some(label) = node.instance_type.as_ref().filter(fits) {
                    text x=(short(x)) y=(short(y + height + LABEL_HEIGHT - 3.0)) { (Escaped(label)) }
                }
            }
        }
    }
}

/// The nodes that stay come first, so that they have the same place in both pictures.
fn in_order(fleet: &[NodeSummary]) -> Vec<&NodeSummary> {
    let mut nodes = Vec::from_iter(fleet);
    let fullness = |node: &NodeSummary| node.before.or(node.after).map(|fill| (1e3 * fill.cpu.max(fill.memory)) as u64);
    nodes.sort_by_key(|node| (node.fate, Reverse((node.hourly_cost, fullness(node)))));
    nodes
}

fn class(fate: Fate) -> &'static str {
    FATES.iter().find(|(known, _)| *known == fate).map_or("", |(_, name)| name)
}

fn why(node: &NodeSummary) -> String {
    format!("It {}: {}.", phrases::fate(node), Escaped(&node.message))
}
