//! `tenon check` and `tenon convert`: their streams and exit statuses.

use tenon_testbed::program::{Outcome, json_of, tenon};

const OLD: &str = include_str!("../../../../examples/old-karpenter.yaml");

#[test]
fn check_fails_on_errors_and_on_warnings_if_strict() {
    let Outcome { status, stdout, stderr } = tenon(&["check", "-"], OLD);
    assert_eq!((status, &*stderr), (Some(0), "0 errors and 6 warnings in 3 objects\n"), "{stdout}");
    assert!(stdout.contains("\nstandard input:11: warning[unmatched-value]: Provisioner batch: "), "{stdout}");
    assert_eq!(tenon(&["check", "--strict", "-"], OLD).status, Some(1));
    let all = "old-version,unmatched-value,budget-window,latest-ami";
    assert_eq!(tenon(&["check", "--strict", "--ignore", all, "-"], OLD).status, Some(0));

    let broken = OLD.replace("nodes: 10%", "nodes: 110%");
    assert_eq!(tenon(&["check", "-"], &broken).status, Some(1));
    let report = json_of(&["check", "-"], &broken);
    let error = report["findings"].as_array().unwrap().iter().find(|finding| finding["severity"] == "error").unwrap();
    assert_eq!([&report["errors"], &error["line"]], [1, 32]);
    assert_eq!([&error["rule"], &error["field"]], ["schema", "spec.disruption.budgets[0].nodes"]);
}

#[test]
fn input_that_cannot_be_had_is_status_2() {
    for args in
        [&["check", "/nonexistent.yaml"][..], &["check", "-"], &["check", "--ignore", "typo", "-"], &["convert"]]
    {
        assert_eq!(tenon(args, "").status, Some(2), "{args:?}");
    }
    assert_eq!(tenon(&["convert", "-"], "replicas: 3").status, Some(2));
}

#[test]
fn convert_writes_nothing_that_is_unfit_unless_forced() {
    let template = OLD.replace("  subnetSelector:\n", "  amiSelector: {aws-ids: $AMI_ID}\n  subnetSelector:\n");
    let refused = tenon(&["convert", "-"], &template);
    assert_eq!((refused.status, &*refused.stdout), (Some(2), ""));
    assert!(
        refused.stderr.starts_with("error: standard input:42: AWSNodeTemplate default: spec.amiSelector"),
        "{refused:?}"
    );
    assert!(tenon(&["convert", "--force", "-"], &template).stdout.contains("$AMI_ID"));
    // Forcing never drops an object in silence.
    assert_eq!(tenon(&["convert", "--force", "-"], OLD.replace("name: batch", "")).status, Some(2));
}

#[test]
fn convert_notes_each_change_and_takes_the_role() {
    let nameless = OLD.replace("  instanceProfile: shop-nodes\n", "");
    let Outcome { status, stdout, stderr } = tenon(&["convert", "-"], &nameless);
    assert_eq!(status, Some(0), "{stderr}");
    assert!(stdout.contains("\n# NodePool web: spec.disruption.expireAfter: expiry is forceful"), "{stdout}");
    assert!(stderr.contains("note: standard input:12: Provisioner batch: spec.kubeletConfiguration: "), "{stderr}");
    assert!(stderr.contains("${KARPENTER_NODE_ROLE} is a placeholder"), "{stderr}");
    assert_eq!(json_of(&["convert", "--role", "shop", "-"], &nameless)["items"][2]["spec"]["role"], "shop");
}

#[test]
fn old_manifests_plan_as_their_conversion_does() {
    let workload = "---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\n\
                    spec: {replicas: 3, template: {spec: {containers: [{resources: {requests: {cpu: 1}}}]}}}\n";
    let old = format!("{OLD}{workload}");
    let launches = |text: &str| json_of(&["plan", "--now", "2030-01-05T09:30:00Z", "-"], text)["launch"].clone();
    assert!(launches(&old)[0]["nodePool"].is_string());
    assert_eq!(launches(&old), launches(&tenon(&["convert", "-"], &old).stdout));
}

#[test]
fn a_file_from_powershell_gives_the_same_result() {
    let saved: Vec<u8> =
        format!("\u{feff}{}", OLD.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for command in ["check", "convert"] {
        assert_eq!(tenon(&[command, "-"], &saved), tenon(&[command, "-"], OLD));
    }
}

#[test]
fn terminal_escapes_stay_text() {
    let nasty = r#""web\e[2J\x9b\a\nkind: Secret""#;
    let text = OLD
        .replace("name: web", &format!("name: {nasty}\n  labels: {{{nasty}: {nasty}}}\n  annotations: {{a: {nasty}}}"));
    for args in
        [&["check"][..], &["check", "-o", "json"], &["convert", "--force"], &["convert", "--force", "-o", "json"]]
    {
        let Outcome { stdout, stderr, .. } = tenon(&[args, &["-"]].concat(), &text);
        let all = stdout + &stderr;
        assert!(all.contains("[2J") && !all.contains("\nkind: Secret"), "{all:?}");
        assert!(!all.contains(|c: char| c.is_control() && c != '\n'), "{all:?}");
    }
}
