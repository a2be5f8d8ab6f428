use std::fs;

use crate::{assert_refused, compile, on_stage, scalings, scalings_of};

const EXPECTED: [(i64, u32); 3] = [(0, 1), (90, 1200), (1800, 0)];

#[test]
fn every_spelling_of_a_timeline_gives_the_same_scalings() {
    for timeline in [
        r#"[{"at": 0, "deployment": "web", "replicas": 1}, {"at": 90, "deployment": "web", "replicas": 1200},
            {"at": 1800.0, "deployment": "shop/web", "replicas": "0"}]"#,
        "# unsorted\n---\n- {at: 30m, deployment: web, replicas: 0}\n- {at: 0, kind: scale, deployment: web, replicas: 1}
---\n- at: 1m30s\n  deployment: web\n  replicas: 1200\n",
        "at,deployment,replicas\n0,web,1\n90,web,1200\n1800,web,0\n",
        "Sale, March\r\n\r\nReplicas;At;Deployment;\r\n1;0;web;\r\n;;;\r\n1.200,0;90,0;web;\r\n0;1800,0;web;\r\n",
        "at\tdeployment\treplicas\n00:30\tweb\t0\n0:00\tweb\t1\n0:01:30\tweb\t1 200\n",
        "at, deployment, replicas\r0s, \"web\", 1\r1.5 min, web, 1200\r0.5h, web, 0",
        "at,deployment,replicas\n2026-03-04 09:00,web,1\n2026-03-04 09:01:30,web,1200\n2026-03-04 09:30,web,0\n",
        "at,deployment,replicas\n1767571200,web,1\n1767571290,web,1200\nat,deployment,replicas\n1767573000,web,0\n",
    ] {
        assert_eq!(scalings(timeline, ""), EXPECTED, "{timeline}");
    }
}

#[test]
fn what_lies_beyond_the_run_is_checked_and_left_out() {
    let compiled = compile("- {at: 1d, deployment: web, replicas: 1}", "").unwrap();
    assert_eq!(scalings_of(&compiled), []);
    assert_eq!(compiled.warnings, ["t: line 1: at: even the earliest entry lies beyond the end of the run"]);
    assert_refused("- {at: 1d, deployment: wbe, replicas: 1}", "", "t: line 1: deployment: the inputs have no");
    assert_eq!(scalings("[]", ""), []);
}

#[test]
fn a_mistake_is_named_by_file_line_field_and_cause() {
    for (timeline, expected) in [
        ("", "t: is empty"),
        ("{at: 1}", "t: not a JSON or YAML list such as"),
        ("[{\"at\": 1, \"at\": 2}]", "t: not a JSON or YAML list such as"),
        ("hello", "t: is neither a JSON or YAML list, nor a table"),
        (
            "- at: 1\n  deployment: web\n  replica: 2",
            "t: line 3: replica: not a field of the kind scale, which has at,",
        ),
        ("- {at: 1, deployment: web}", "t: line 1: replicas: missing"),
        ("\n- {deployment: web, replicas: 1}", "t: line 2: at: missing"),
        ("- {at: -5, deployment: web, replicas: 1}", "t: line 1: at: \"-5\" is not seconds, or a duration"),
        ("- {at: 91d, kind: restart}", "t: line 1: at: \"91d\" is beyond the limit of 90 days"),
        ("- {at: [1], kind: restart}", "t: line 1: at: expected a single value"),
        ("- {at: 1, kind: explode}", "t: line 1: kind: \"explode\" is not one of scale, rollout,"),
        ("- {at: 1, deployment: web, replicas: 1.5}", "t: line 1: replicas: \"1.5\" is not a whole number from 0 to"),
        ("- {at: 1, deployment: web, replicas: 100001}", "t: line 1: replicas: \"100001\" is not a whole number"),
        (
            "- {at: 1, deployment: wbe, replicas: 1}",
            "t: line 1: deployment: the inputs have no Deployment \"wbe\", only shop/web, mail/queue, shop/queue",
        ),
        ("- {at: 1, deployment: queue}", "t: line 1: deployment: \"queue\" could be mail/queue or shop/queue"),
        ("at,deployment,replicas,owner\n", "t: line 1: owner: not a field of the kind scale"),
        ("at,deployment,replicas,at\n", "t: line 1: at: is given twice"),
        ("at,deployment,replicas\n#REF!,web,1", "t: line 2: at: \"#REF!\" is not a time"),
        ("at,deployment\n1,web\n", "t: line 1: replicas: the column is missing"),
        ("at,deployment,replicas\r\n\r\n1,web,\r\n", "t: line 3: replicas: missing"),
        ("at,deployment,replicas\n1,web,1,200\n", "t: line 2: has 4 columns, but the header has 3"),
        ("at,deployment,replicas\n\"1,800\",web,1\n", "t: line 2: at: \"1,800\" could be 1.8 or 1800"),
    ] {
        assert_refused(timeline, "", expected);
    }
}

#[test]
fn files_are_decoded_and_series_found_beside_the_timeline() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("day.yaml");
    let read = || on_stage(|context| tenon_scenario::read(&path, context)).map_err(|error| error.to_string());
    fs::write(&path, "\u{feff}- {kind: hpa, deployment: web, series: load.csv, target: 1, max: 9}\r\n").unwrap();
    assert!(read().unwrap_err().contains("day.yaml: line 1: series: load.csv: No such file"));

    let utf16: Vec<u8> = "\u{feff}time\tload\r\n0\t2\r\n60\t5\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(folder.path().join("load.csv"), utf16).unwrap();
    assert_eq!(scalings_of(&read().unwrap()), [(60, 5)]);

    fs::File::create(&path).unwrap().set_len(33 << 20).unwrap();
    assert!(read().unwrap_err().ends_with("day.yaml: larger than the limit of 32 MiB"));
}
