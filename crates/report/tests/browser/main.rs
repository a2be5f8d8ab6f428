//! The HTML reports in a real Chromium. `TENON_SCREENSHOTS=folder` keeps a picture of each.

mod pages;

use serde_json::json;
use tenon_testbed::Chromium;

use crate::pages::ODD;

const ROWS_SHOWN: &str = "document.querySelectorAll('.nodes tbody tr:not([hidden])').length";

#[test]
fn every_page_is_legible_in_light_and_dark_on_any_screen_and_needs_no_network() {
    let mut browser = Chromium::start();
    let all = [
        ("plan", pages::plan(""), "Saves "),
        ("what-if", pages::what_if(""), "This change saves "),
        ("empty", pages::empty(), "Nothing to do."),
        ("simulation", pages::simulation(""), "$2,920 a month, and 24 restarts in 24h."),
    ];
    for (name, page, headline) in all {
        browser.open(&page);
        assert!(browser.text("h1").starts_with(headline), "{}", browser.text("h1"));
        browser.assert_legible(name);
        assert_eq!(browser.incidents(), [""; 0], "{name}");
    }
}

#[test]
fn the_keyboard_reaches_everything() {
    let mut browser = Chromium::start();
    browser.open(&pages::plan(""));
    browser.tab_to("#fleet .explore");
    assert!(browser.text("#fleet output").starts_with("guarded: large, on-demand, a, NodePool general, $0.360/h."));
    browser.press("ArrowRight");
    assert!(browser.text("#fleet output").contains("apps/job-0 has karpenter.sh/do-not-disrupt"));
    browser.tab_to("#blockers summary");
    browser.press("Enter");
    assert_eq!(browser.eval("document.querySelector('#blockers details').open"), true);
    browser.tab_to("#waves .explore");
    browser.press("End");
    assert!(browser.text("#waves output").starts_with("Wave 4: $1.480/h"), "{}", browser.text("#waves output"));
    browser.tab_to(".search input");
    browser.type_in("APPS/DB blocked");
    assert!(browser.eval(ROWS_SHOWN) == 1 && browser.text(".nodes tbody").starts_with("guarded"));

    browser.open(&pages::what_if(""));
    browser.tab_to("#risks summary");
    browser.press("Enter");
    assert_eq!(browser.text("#risks details[open] li"), "ReplicaSet apps/job: its node is being deleted");

    browser.open(&pages::simulation(""));
    let lines = "[...document.querySelectorAll('.plot .line')].filter((it) => it.checkVisibility()).length";
    assert_eq!(browser.eval(lines), 8);
    browser.tab_to(".legend input");
    browser.press(" ");
    assert_eq!(browser.eval("document.querySelectorAll('.plot .line:not(.off)').length"), 4);
    browser.tab_to("figure:nth-of-type(3) .explore");
    browser.press("End");
    assert_eq!(browser.text("figure:nth-of-type(3) output"), "24h (Tue 12:00 UTC) · defaults: 24 · careful: 48");
    assert_eq!(browser.incidents(), [""; 0]);
}

#[test]
fn five_thousand_nodes_are_all_drawn_to_scale_and_few_are_listed_at_a_time() {
    let mut browser = Chromium::start();
    browser.open(&pages::large());
    browser.screenshot("large");
    let of_strips = |what: &str| format!("[...document.querySelectorAll('.strip')].map((strip) => {what})");
    assert_eq!(browser.eval(&of_strips("strip.children.length")), json!([5000, 3750]));
    let widths = browser.eval(&of_strips("[...strip.children].reduce((sum, it) => sum + it.getBBox().width, 0)"));
    assert!((widths[1].as_f64().unwrap() / widths[0].as_f64().unwrap() - 0.75).abs() < 0.01, "{widths}");

    assert_eq!((browser.eval(ROWS_SHOWN), &*browser.text(".search output")), (json!(15), "15 of 6,250"));
    browser.tab_to(".search button");
    browser.press("Enter");
    assert_eq!(browser.eval(ROWS_SHOWN), 60);
    browser.tab_to(".search input");
    browser.type_in("node-6249");
    assert_eq!(browser.text(".search output"), "1 of 1");
    assert_eq!(browser.incidents(), [""; 0]);
}

#[test]
fn markup_from_the_cluster_stays_text() {
    let mut browser = Chromium::start();
    let odd = format!("{ODD}\u{202e}");
    for page in [pages::plan(&odd), pages::what_if(&odd), pages::simulation(&odd)] {
        browser.open(&page);
        browser.tab_to(".explore");
        browser.press("ArrowRight");
        let found = "[document.images.length, document.scripts.length, 'hacked' in window]";
        assert_eq!((browser.eval(found), browser.incidents().len()), (json!([0, 1, false]), 0));
        for shown in [browser.text("main"), browser.text(".explore output")] {
            assert!(shown.contains(&format!("{ODD}\\u{{202e}}")) && !shown.contains('\u{202e}'), "{shown}");
        }
    }
}
