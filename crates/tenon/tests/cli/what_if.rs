//! What-if and the ranking, each against the plan for an input that was edited by hand.

use std::fs;
use std::path::Path;

use serde_json::Value;
use tempfile::TempDir;

use crate::{EXAMPLE, NOW, assert_fails, cost, example, plan, tenon};

fn with_spot() -> String {
    example().replace("values: [on-demand]", "values: [on-demand, spot]")
}

#[track_caller]
fn assert_is_like(flags: &[&str], input: &str, edited: &str) {
    let (what_if, before, after) = (plan(&[&["-"], flags].concat(), input), plan(&["-"], input), plan(&["-"], edited));
    let (difference, change) = (&what_if["whatIf"]["difference"], cost(&after, "after") - cost(&before, "after"));
    assert!(change != 0.0 && (difference["hourlyCost"].as_f64().unwrap() - change).abs() < 1e-9, "{difference}");
    let evictions = |plan: &Value| plan["evictions"].as_i64().unwrap();
    assert_eq!(difference["evictions"], evictions(&after) - evictions(&before));
    assert_eq!(what_if["launch"], after["launch"]);
}

#[test]
fn each_change_gives_the_plan_of_the_edited_input() {
    let input = example();
    assert_is_like(&["--allow", "spot"], &input, &with_spot());
    assert_is_like(&["--allow", "arm64,spot"], &input, &with_spot().replace("[amd64]", "[amd64, arm64]"));
    let strict = input.replace("maxUnavailable: 1", "maxUnavailable: 0");
    assert_is_like(&["--ignore-pdb", "shop/web"], &strict, &input);
    let policy = "apiVersion: tenon.sh/v1alpha1\nkind: NodePoolPolicy\nmetadata: {name: p}\nspec: {evictionCost: 1000}";
    assert_is_like(&["--set", "evictionCost=1000"], &input, &format!("{input}---\n{policy}"));

    let folder = TempDir::new().unwrap();
    for manifest in [policy, &fs::read_to_string(Path::new(EXAMPLE).with_file_name("new-service.yaml")).unwrap()] {
        let file = folder.path().join("new.yaml");
        fs::write(&file, manifest).unwrap();
        assert_is_like(&["--add", file.to_str().unwrap()], &input, &format!("{input}---\n{manifest}"));
    }
}

#[test]
fn a_removed_node_goes_whatever_holds_it_and_its_pods_count_as_restarts() {
    let (as_is, without) = (plan(&[EXAMPLE], ""), plan(&[EXAMPLE, "--remove-node", "ip-10-0-2-90"], ""));
    assert_eq!(
        (&without["remove"][0]["node"], cost(&without, "before")),
        (&"ip-10-0-2-90".into(), cost(&as_is, "before"))
    );
    let moves = without["moves"].as_array().unwrap();
    assert!(moves.iter().any(|it| it["pod"] == "analytics/sales-report-x4j6d" && it["from"] == "ip-10-0-2-90"));
    assert_eq!(without["whatIf"]["changed"]["evictions"], moves.len());
    let text = tenon(&["plan", EXAMPLE, "--remove-node", "ip-10-0-2-90"], "").stdout;
    assert!(text.starts_with("What if\n  - Remove node ip-10-0-2-90\n") && text.contains("  Difference"), "{text}");
}

#[test]
fn the_ranking_has_the_savings_of_real_plans_and_is_in_json_only_on_request() {
    let (plain, ranked) = (plan(&[EXAMPLE], ""), plan(&[EXAMPLE, "--replans", "2"], ""));
    assert!(plain.get("ranking").is_none());
    let (first, saving) =
        (&ranked["ranking"]["obstacles"][0], cost(&plain, "after") - cost(&plan(&["-"], &with_spot()), "after"));
    assert!(first["name"] == "spot" && (first["hourlySaving"].as_f64().unwrap() - saving).abs() < 1e-9, "{first}");
    assert_eq!(
        (ranked["ranking"]["obstacles"][1]["name"].as_str(), &ranked["ranking"]["untried"][0]),
        (Some("RunsToCompletion"), &"arm64".into())
    );
    assert!(tenon(&["plan", EXAMPLE, "--now", NOW], "").stdout.contains("  Allow spot in NodePool general\n"));
}

#[test]
fn a_change_that_names_nothing_is_bad_input() {
    assert_fails(&["plan", EXAMPLE, "--remove-node", "gone"], "", 2, "there is no node gone");
    assert_fails(&["plan", EXAMPLE, "--ignore-pdb", "shop/wbe"], "", 2, "did you mean shop/web?");
    assert_fails(&["plan", EXAMPLE, "--add", "absent.yaml"], "", 2, "absent.yaml: ");
    assert_fails(&["plan", EXAMPLE, "--set", "paybak=1h"], "", 2, "did you mean payback?");
    assert_fails(&["plan", EXAMPLE, "--allow", "spot", "--replans", "3"], "", 2, "cannot be used with");
}
