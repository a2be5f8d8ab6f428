//! Lines over a common axis. The lines stretch with the page and the labels do not.

use maud::{Markup, html};

use super::{explorable, length};

const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 200.0;
const COLOURS: usize = 6;
const DASHES: [&str; 3] = ["none", "7 4", "2 3"];

/// Values by position. The vertical axis begins at zero.
pub(crate) struct Chart<'a> {
    pub title: &'a str,
    /// The points of each line, left to right.
    pub lines: Vec<Vec<(f64, f64)>>,
    /// A level to mark, and its name.
    pub level: Option<(f64, String)>,
    /// Labels along the horizontal axis.
    pub ticks: Vec<(f64, String)>,
    /// What to say of the stretch that ends at each position.
    pub readings: Vec<(f64, String)>,
    /// Spells a value of the vertical axis, given the step between such values.
    pub spell: fn(f64, f64) -> String,
    /// The smallest such step.
    pub least_step: f64,
}

impl Chart<'_> {
    pub(crate) fn draw(&self) -> Markup {
        let points = || self.lines.iter().flatten();
        let end = points().map(|point| point.0).fold(f64::MIN_POSITIVE, f64::max);
        let peak = points().map(|point| point.1).chain(self.level.iter().map(|it| it.0)).fold(0.0, f64::max);
        let step = round_step(peak / 5.0).max(self.least_step);
        let steps = (peak / step).ceil().max(1.0);
        let (top, levels) = (steps * step, (0..=steps as usize).map(|at| at as f64 * step));
        let (x, y) = (|at: f64| WIDTH * at / end, |value: f64| HEIGHT * (1.0 - value / top));
        let path = |line: &[(f64, f64)]| {
            line.iter().map(|&(at, value)| format!("{:.1},{:.1} ", x(at), y(value))).collect::<String>()
        };
        let starts = [0.0].into_iter().chain(self.readings.iter().map(|reading| reading.0));
        let picture = html! {
            div.plot {
                svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } preserveAspectRatio="none" aria-hidden="true" {
                    @for level in levels.clone() { polyline.grid points=(path(&[(0.0, level), (end, level)])) {} }
                    @for (start, (at, say)) in starts.zip(&self.readings) {
                        rect.stretch x=(format!("{:.1}", x(start))) width=(format!("{:.1}", x(at - start)))
                            height=(HEIGHT) data-say=(say) {}
                    }
                    @if let Some((level, _)) = &self.level { polyline.level points=(path(&[(0.0, *level), (end, *level)])) {} }
                    // The first line lies on top.
                    @for (number, line) in self.lines.iter().enumerate().rev() { (stroke(number, &path(line), true)) }
                }
                @for level in levels { span.y style={ "bottom:" (length(level, top)) } { ((self.spell)(level, step)) } }
                @for (at, label) in &self.ticks { span.x style={ "left:" (length(*at, end)) } { (label) } }
                @if let Some((level, name)) = &self.level { span.named style={ "top:" (length(top - level, top)) } { (name) } }
            }
        };
        html! { figure { figcaption { (self.title) } (explorable(self.title, picture)) } }
    }
}

/// A piece of the line with this number, for a legend.
pub(crate) fn sample(number: usize) -> Markup {
    html! { svg.sample viewBox="0 0 28 10" aria-hidden="true" { (stroke(number, "0,5 28,5", false)) } }
}

fn stroke(number: usize, points: &str, can_hide: bool) -> Markup {
    let dashes = DASHES[(number + number / COLOURS) % DASHES.len()];
    html! {
        polyline class={ "line c" (number % COLOURS) } stroke-dasharray=(dashes) data-line=[can_hide.then_some(number)]
            points=(points) {}
    }
}

/// The least of 1, 2 and 5 times a power of ten that is not below `rough`.
fn round_step(rough: f64) -> f64 {
    let power = 10f64.powf(rough.max(1e-9).log10().floor());
    [1.0, 2.0, 5.0].map(|factor| factor * power).into_iter().find(|step| *step >= rough).unwrap_or(10.0 * power)
}

/// Dollars, with the decimals that such a step needs.
pub(crate) fn spell_dollars(value: f64, step: f64) -> String {
    crate::text::words::dollars(value, if step >= 1.0 { 0 } else { 2 + usize::from(step < 0.01) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_are_round() {
        assert_eq!([0.3, 1.0, 1.1, 37.0, 620.0].map(round_step), [0.5, 1.0, 2.0, 50.0, 1000.0]);
    }
}
