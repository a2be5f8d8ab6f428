//! Renders what `tenon explain` has found.

mod node;
mod pod;
mod pool;

use std::io::{self, BufWriter, Write};

use jiff::tz::{Offset, TimeZone};
use serde::Serialize;
use tenon_explain::{Decision, NodeExplanation, PodExplanation, PoolExplanation, Rule};
use tenon_model::{Money, Timestamp};

use crate::phrases;
use crate::text::words::{Escaped, count, monthly, sample, wrap};
use crate::text::{HEADING, WARNING, heading, omitted};

/// Rises when a field is removed or changes its meaning.
const VERSION: u32 = 1;
const LABEL_WIDTH: usize = 12;
/// A longer list is cut. It is whole in the JSON.
const MAX_LINES: usize = 10;

/// The answer about one object.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind")]
#[expect(missing_docs, reason = "each is named after its object")]
pub enum Explanation {
    Node(Box<NodeExplanation>),
    Pod(Box<PodExplanation>),
    NodePool(Box<PoolExplanation>),
}

#[derive(Serialize)]
struct Document<'a> {
    version: u32,
    now: Timestamp,
    #[serde(flatten)]
    explanation: &'a Explanation,
}

/// Writes all of it as one JSON document, with times in UTC.
pub fn write_json(explanation: &Explanation, now: Timestamp, out: impl Write) -> io::Result<()> {
    crate::write_document(&Document { version: VERSION, now, explanation }, out)
}

/// Writes it with ANSI colours, and with times in UTC and in `zone`.
pub fn write_text(explanation: &Explanation, now: Timestamp, zone: &TimeZone, out: impl Write) -> io::Result<()> {
    let mut page = Page { out: BufWriter::new(out), now, zone };
    match explanation {
        Explanation::Node(node) => page.node(node)?,
        Explanation::Pod(pod) => page.pod(pod)?,
        Explanation::NodePool(pool) => page.pool(pool)?,
    }
    page.out.flush()
}

/// Its methods take text that is escaped already.
struct Page<'a, W> {
    out: W,
    now: Timestamp,
    zone: &'a TimeZone,
}

impl<W: Write> Page<'_, W> {
    fn title(&mut self, text: &str) -> io::Result<()> {
        writeln!(self.out, "{HEADING}{text}{HEADING:#}")
    }

    fn heading(&mut self, text: &str) -> io::Result<()> {
        heading(text, &mut self.out)
    }

    fn line(&mut self, text: &str) -> io::Result<()> {
        wrap("  ", text, &mut self.out)
    }

    fn field(&mut self, label: &str, text: &str) -> io::Result<()> {
        wrap(&format!("  {label:LABEL_WIDTH$} "), text, &mut self.out)
    }

    /// A field with a line for each of the texts.
    fn fields(&mut self, label: &str, texts: impl ExactSizeIterator<Item = String>) -> io::Result<()> {
        let rest = texts.len().saturating_sub(MAX_LINES);
        for (at, text) in texts.take(MAX_LINES).enumerate() {
            self.field(if at == 0 { label } else { "" }, &text)?;
        }
        omitted(&format!("  {:LABEL_WIDTH$} ", ""), rest, "other", &mut self.out)
    }

    fn rules(&mut self, rules: &[Rule]) -> io::Result<()> {
        for (at, rule) in rules.iter().enumerate() {
            let lead = if at == 0 { "Held by" } else { "Then held by" };
            writeln!(self.out, "\n{HEADING}{lead}{HEADING:#} {WARNING}{}{WARNING:#}", rule.reason)?;
            self.fields("Because", rule.messages.iter().map(escape))?;
            self.field("Ends", &rule.until.map_or_else(|| "at no set time".to_owned(), |end| self.moment(end)))?;
            self.field("To lift it", &rule.lift.as_ref().map_or_else(|| "No way was found".to_owned(), escape))?;
            let Some(replan) = &rule.replan else { continue };
            let effect = phrases::effect(&replan.effect);
            match &replan.still_kept {
                None => self.field("Replanned", &format!("The node goes. That {effect}."))?,
                Some(why) => self.field("Replanned", &format!("The node stays: {}. That {effect}.", Escaped(why)))?,
            }
        }
        Ok(())
    }

    fn decisions(&mut self, decisions: &[Decision]) -> io::Result<()> {
        if !decisions.is_empty() {
            self.heading("Recent decisions")?;
        }
        for decision in decisions.iter().take(MAX_LINES) {
            self.line(&format!("{}: {}", self.moment(decision.at), Escaped(&decision.reason)))?;
            self.field("  Planned", &step(decision))?;
            self.field("  Why", &escape(&decision.why))?;
            let outcome = match &decision.outcome {
                None => "under way".to_owned(),
                Some(end) => match &end.undone {
                    Some(cause) => format!("undone at {}: {}", self.clock(end.at), Escaped(cause)),
                    None => format!("done at {}: {}", self.clock(end.at), saving(end.realised_saving)),
                },
            };
            self.field("  Outcome", &outcome)?;
        }
        omitted("  ", decisions.len().saturating_sub(MAX_LINES), "earlier decision", &mut self.out)
    }

    fn notes(&mut self, notes: &[String]) -> io::Result<()> {
        if !notes.is_empty() {
            self.heading("Notes")?;
        }
        notes.iter().take(MAX_LINES).try_for_each(|note| wrap("  - ", &escape(note), &mut self.out))?;
        omitted("  ", notes.len().saturating_sub(MAX_LINES), "more note", &mut self.out)
    }

    /// `Mon 2026-01-05 17:00 UTC (Tue 02:00 JST), in 5h`.
    fn moment(&self, at: Timestamp) -> String {
        let span = |from: Timestamp, to: Timestamp| crate::simulation::span(to.duration_since(from).as_secs() as u64);
        match at > self.now {
            true => format!("{}, in {}", self.clock(at), span(self.now, at)),
            false => format!("{}, {} ago", self.clock(at), span(at, self.now)),
        }
    }

    fn clock(&self, at: Timestamp) -> String {
        let local = self.local(at).map_or_else(String::new, |local| format!(" ({local})"));
        format!("{}{local}", at.strftime("%a %F %R UTC"))
    }

    /// The local time, unless that is UTC.
    fn local(&self, at: Timestamp) -> Option<String> {
        let local = at.to_zoned(self.zone.clone());
        (local.offset() != Offset::UTC).then(|| local.strftime("%a %R %Z").to_string())
    }
}

/// `Remove a, launch b, move 3 pods: saves $12 a month`.
pub(crate) fn step(decision: &Decision) -> String {
    let verb = if decision.is_relief() { "Relieve" } else { "Remove" };
    let launches = (!decision.launches.is_empty()).then(|| format!(", launch {}", names(&decision.launches)));
    let (pods, planned) = (count(decision.pods as usize, "pod"), saving(decision.planned_saving));
    format!("{verb} {}{}, move {pods}: {planned}", Escaped(&decision.node), launches.unwrap_or_default())
}

fn escape(text: impl std::fmt::Display) -> String {
    Escaped(text).to_string()
}

pub(crate) fn names(names: &[tenon_model::Name]) -> String {
    sample(names.iter().take(3).map(escape), names.len())
}

pub(crate) fn saving(hourly: Money) -> String {
    format!("{} {} a month", if hourly < Money::ZERO { "adds" } else { "saves" }, monthly(hourly, false))
}
