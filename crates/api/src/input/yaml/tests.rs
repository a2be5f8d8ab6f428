use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use super::*;

/// Every form that kubectl writes, and the comments that people add.
const DUMP: &str = r#"# saved by hand
apiVersion: v1
items:
- kind: Pod # the first
  metadata:
    annotations:
      applied: |
        {"a": "b # c"}

          indented
      folded: a long message that kubectl
        wraps, - and goes

        on
      single: 'it''s: long
        too'
      double: "tab\there \"\u00e9\" \
        \ and
        on"
      script: |-
        # no comment
        exit
    creationTimestamp: null
    "8": é
  fields:
    .: {}
    k:{"type":"Ready"}: []
  args:
  - --flag=a:b
  - :8080
  - - nested
    - 1.5
  -
    below: 007
  -
- kind: Node
  empty:
kind: List
---
second:
    - true
"#;

fn values(json: &str) -> Vec<Value> {
    let all = serde_json::Deserializer::from_str(json).into_iter().map(Result::unwrap);
    all.filter(|value: &Value| !value.is_null()).collect()
}

fn read(yaml: &str, typing: Typing) -> Value {
    values(&to_json(yaml, typing).unwrap()).remove(0)
}

#[test]
fn the_forms_of_kubectl_are_read() {
    let annotations = json!({
        "applied": "{\"a\": \"b # c\"}\n\n  indented\n", "folded": "a long message that kubectl wraps, - and goes\non",
        "single": "it's: long too", "double": "tab\there \"é\"  and on", "script": "# no comment\nexit",
    });
    assert_eq!(read(DUMP, Typing::AsSpelled)["items"][0]["metadata"]["annotations"], annotations);
}

#[test]
fn an_item_may_have_forms_that_kubectl_never_writes() {
    let dump = DUMP.replace("- kind: Node\n", "- kind: Node\n  ? long\n  : [a, &b b, *b]\n");
    assert_eq!(read(&dump, Typing::AsSpelled)["items"][1]["long"], json!(["a", "b", "b"]));
}

#[test]
fn damaged_dumps_read_as_the_librarys_deserializer_reads_them() {
    let pieces = [
        "", " ", "  ", "\n", "\n\n", "\n  ", "\t", ":", ": ", "- ", "-", "#", " #", "'", "\"", "\\", "|", ">", "{",
        "]", ",", "? ", "&a ", "*a", "!", "%", "\n---\n", "\n...\n", "<<: ", "x", "é",
    ];
    let mut compared = 0;
    for seed in 0..5000 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut yaml = DUMP.to_owned();
        for _ in 0..random.random_range(1..4) {
            let start = yaml.floor_char_boundary(random.random_range(0..=yaml.len()));
            let end = yaml.floor_char_boundary(start + [0, 0, 1, 2, 30].choose(&mut random).unwrap());
            yaml.replace_range(start..end, pieces.choose(&mut random).unwrap());
        }
        let options = serde_saphyr::options! { strict_booleans: true, leading_zero_numbers_as_strings: true };
        let ours = to_json(&yaml, Typing::AsSpelled).map(|json| values(&json));
        // The deserializer refuses a little more, such as a null key. It also takes more tags, and a merge of nothing.
        let theirs = serde_saphyr::from_multiple_with_options::<Value>(&yaml, options);
        if let Some(mut theirs) = theirs.ok().filter(|_| !yaml.contains('!') && !yaml.contains("<<: \n")) {
            theirs.retain(|value| !value.is_null());
            assert_eq!(ours, Ok(theirs), "seed {seed}:\n{yaml}");
            compared += 1;
        }
    }
    assert!(compared > 1000, "{compared}");
}

#[test]
fn keys_stay_on_their_lines() {
    let yaml = format!("{DUMP}---\nbase: &base\n  a: 1\nmerged:\n  <<:\n    - *base\n    - {{b: 2}}\n  last: 3\n");
    let json = to_json(&yaml, Typing::AsSpelled).unwrap();
    for key in ["apiVersion", "single", "creationTimestamp", "below", "second", "merged", "last"] {
        let line_of = |text: &str| text.lines().position(|line| line.contains(key));
        assert_eq!(line_of(&json), line_of(&yaml), "{key}");
    }
}

#[test]
fn a_mappings_own_keys_beat_merged_ones_and_earlier_beat_later() {
    let yaml = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 0, <<: [*a, *b]}\nd: {<<: &d {w: 4}}\ne: *d";
    let read = read(yaml, Typing::AsSpelled);
    assert_eq!(
        [&read["c"], &read["d"], &read["e"]],
        [&json!({"x": 0, "y": 1, "z": 2}), &json!({"w": 4}), &json!({"w": 4})]
    );
}

#[test]
fn unquoted_scalars_are_typed_for_their_purpose() {
    let yaml = "[no, 0644, 1_000, 0x1f, 12e3, 0-5, -3, 0.5, 1.2.3, True, ~, !!str 1, .inf, 10m]";
    let spelled =
        json!(["no", "0644", "1_000", "0x1f", "12e3", "0-5", -3, 0.5, "1.2.3", true, null, "1", ".inf", "10m"]);
    assert_eq!(read(yaml, Typing::AsSpelled), spelled);
    let sent = json!([false, 420, 1000, 31, 12e3, "0-5", -3, 0.5, "1.2.3", true, null, "1", ".inf", "10m"]);
    assert_eq!(read(yaml, Typing::AsKubectl), sent);
    assert_eq!(read("[2.0, 1.2.0, 10.0.0.0]", Typing::AsKubectl), json!([2, "1.2.0", "10.0.0.0"]));
}
