//! A report as one page that needs no network. `maud` escapes its markup, and [`Escaped`] its invisible characters.

pub(crate) mod chart;
pub(crate) mod fleet;
pub(crate) mod obstacles;
pub(crate) mod plan;
pub(crate) mod risks;
mod waves;

use std::io::{self, Write};

use maud::{DOCTYPE, Markup, PreEscaped, html};
pub use plan::write_html;

use crate::Escaped;

/// The browser itself then refuses any request.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

/// A titled part of a page, with a link in its header.
pub(crate) struct Section {
    pub id: &'static str,
    pub title: &'static str,
    pub body: Markup,
}

impl Section {
    pub(crate) fn new(id: &'static str, title: &'static str, body: Markup) -> Self {
        Self { id, title, body }
    }

    pub(crate) fn notes(notes: &[String]) -> Option<Self> {
        let body = html! { ul.notes { @for note in notes { li { (Escaped(note)) } } } };
        (!notes.is_empty()).then(|| Self::new("notes", "Notes", body))
    }
}

/// `lead` comes first and holds the `h1`.
pub(crate) fn write_page(
    title: &str,
    lead: Markup,
    sections: impl IntoIterator<Item = Option<Section>>,
    mut out: impl Write,
) -> io::Result<()> {
    let sections: Vec<Section> = sections.into_iter().flatten().collect();
    let links: Vec<_> = sections.iter().map(|it| (it.id, it.title)).collect();
    let main = html! { (lead) @for it in &sections { section id=(it.id) { h2 { (it.title) } (it.body) } } };
    let page = page(title, POLICY, &links, main, "");
    writeln!(out, "{}", page.0)?;
    out.flush()
}

/// `links` has the ID and title of each section, and `script` runs after the one that all pages have.
pub(crate) fn page(title: &str, policy: &str, links: &[(&str, &str)], main: Markup, script: &'static str) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(policy);
                title { "Tenon: " (title) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                header {
                    p { b { "Tenon" } " " (title) }
                    nav aria-label="Sections" { @for (id, title) in links { a href={ "#" (id) } { (title) } } }
                }
                main { (main) }
                script { (PreEscaped(include_str!("script.js"))) (PreEscaped(script)) }
            }
        }
    }
}

/// A picture whose parts, each with `data-say`, speak when the pointer or an arrow key reaches them.
pub(crate) fn explorable(label: &str, picture: Markup) -> Markup {
    html! {
        div.explore tabindex="0" role="group" aria-label={ (label) ". The arrow keys read it out." } {
            (picture)
            output {}
        }
    }
}

/// A table of figures, each row after its name. Too wide a one scrolls, by keyboard too.
pub(crate) fn figures<const N: usize>(
    titles: [&str; N],
    rows: impl IntoIterator<Item = (Markup, [String; N])>,
) -> Markup {
    html! {
        div.scroll { table {
            thead { tr { td {} @for title in titles { th.figure { (title) } } } }
            tbody {
                @for (name, cells) in rows {
                    tr { th scope="row" { (name) } @for cell in cells { td.figure { (cell) } } }
                }
            }
        } }
    }
}

/// A share of the whole as a CSS length.
pub(crate) fn length(part: f64, whole: f64) -> String {
    format!("{:.2}%", if whole > 0.0 { 100.0 * (part / whole).clamp(0.0, 1.0) } else { 0.0 })
}
