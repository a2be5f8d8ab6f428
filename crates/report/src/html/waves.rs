//! The way down to the floor, wave by wave.

use maud::{Markup, html};
use tenon_model::{Money, Plan};

use super::chart::{Chart, spell_dollars};
use super::{Section, figures};
use crate::text::words::{hourly, sign, thousands};
use crate::{Wave, phrases};

/// A longer table starts folded.
const ROWS_SHOWN: usize = 8;
const LEAST_WAVES_DRAWN: usize = 3;
const MOST_TICKS: usize = 12;

pub(super) fn section(plan: &Plan) -> Option<Section> {
    let waves = Wave::all(plan);
    let row = |wave: &Wave| {
        let name = html! { (wave.title()) @for line in phrases::forced(wave) { small { (line) } } };
        let [launched, removed, restarted, placed] =
            [wave.launches().count(), wave.drains().count(), wave.evictions(), wave.placements()].map(thousands);
        let change = format!("{}{}", sign(wave.cost_change().0), hourly(wave.cost_change(), wave.is_estimated()));
        (name, [launched, removed, restarted, placed, change])
    };
    let table = figures(["Launches", "Removes", "Restarts", "Places", "Cost"], waves.iter().map(row));
    let body = html! {
        p.aside { "Each wave fits the disruption budgets. It is safe to stop after any step." }
        @if let Some(chart) = descent(plan, &waves) { (chart) }
        @if waves.len() > ROWS_SHOWN { details { summary { "All " (thousands(waves.len())) " waves" } (table) } } @else { (table) }
    };
    (!waves.is_empty()).then(|| Section::new("waves", "Waves", body))
}

fn descent(plan: &Plan, waves: &[Wave]) -> Option<Markup> {
    let mut cost = plan.cost.before - plan.leaving.iter().map(|leaving| leaving.price.hourly).sum::<Money>();
    let (mut line, mut readings) = (vec![(0.0, cost.dollars())], Vec::new());
    for (wave, number) in waves.iter().zip(1..) {
        cost += wave.cost_change();
        line.push((f64::from(number), cost.dollars()));
        let say = format!("{}: {} after {} restarts", wave.title(), hourly(cost, false), thousands(wave.evictions()));
        readings.push((f64::from(number), say));
    }
    let numbers = waves.iter().zip(1..).map(|(wave, at)| (f64::from(at), wave.number.to_string()));
    let floor = plan.cost.lower_bound;
    let chart = Chart {
        title: "Cost per hour after each wave",
        lines: vec![line],
        level: Some((floor.dollars(), format!("floor {}", hourly(floor, plan.cost.estimated)))),
        ticks: numbers.step_by(waves.len().div_ceil(MOST_TICKS).max(1)).collect(),
        readings,
        spell: spell_dollars,
        least_step: 0.001,
    };
    // Waves have catalog prices, which miss the bill where something is prepaid.
    (waves.len() >= LEAST_WAVES_DRAWN && cost == plan.cost.after).then(|| chart.draw())
}
