use std::fs;

use serde_json::json;
use tenon_api::{File, Input, Typing, decode_text};

use crate::{EVERYTHING, cluster, load, pod_manifest, pod_names, refusal};

/// A pod as the API server lists it, without `apiVersion` and `kind`.
fn listed(name: &str) -> String {
    format!(r#"{{"metadata": {{"name": "{name}"}}, "spec": {{"containers": [{{}}]}}}}"#)
}

fn typed(name: &str) -> String {
    listed(name).replacen('{', r#"{"apiVersion": "v1", "kind": "Pod", "#, 1)
}

fn pod_list(name: &str) -> String {
    format!(r#"{{"kind": "PodList", "apiVersion": "v1", "items": [{}]}}"#, listed(name))
}

#[test]
fn every_packaging_gives_the_same_objects() {
    let (a, b) = (typed("a"), typed("b"));
    let log = "==== START logs for container c of pod default/a ====\n{ not: [json\n---\n==== END logs for another\n\
               no line end==== END logs for container c of pod default/a ====";
    let forms = [
        format!(r#"{{"apiVersion": "v1", "items": [{a}, null, {b}], "kind": "List"}}"#),
        format!(r#"{{"items": [{}, {}], "kind": "PodList", "apiVersion": "v1"}}"#, listed("a"), listed("b")),
        format!(r#"{{"kind": "List", "items": [{}, {b}]}}"#, pod_list("a")),
        format!(r#"{{"kind": "NodeList", "apiVersion": "v1", "items": null}}{a}{b}"#),
        format!("[{a}, {b}]"),
        format!("{a}\r\n\u{feff}{b}\r\n"),
        format!("\u{feff}{a}\u{feff}{b}"),
        format!("{}\n{log}\n{}\nCluster info dumped to standard output\n", pod_list("a"), pod_list("b")),
        format!("# pods\n---\n---\n{a}\n---\n# nothing\n---\n{b}\n...\n"),
        format!("{a}\n---\n{b}\n"),
        format!("{}\n---\n{b}\n", a.replace('"', "")),
        format!("# joined\n{a}\r\u{feff}---\r{b}\r"),
        format!("apiVersion: v1\nitems:\n- {}\nkind: PodList\n{log}\n---\n{b}\n", listed("a")),
    ];
    for form in forms {
        assert_eq!(pod_names(&cluster(&form)), ["default/a", "default/b"], "{form}");
    }
}

#[test]
fn threads_change_neither_the_objects_nor_the_messages() {
    let read = |threads: usize, last: &str| {
        // Each name comes three times, so that the order matters.
        let pod = |n: usize| listed(&format!("p{}", n % 700)).replace("[{}]", &format!(r#"[{{}}], "priority": {n}"#));
        let items: Vec<String> = (0..2100).map(pod).chain([last.to_owned()]).collect();
        let list = format!(r#"{{"items": [{}], "kind": "PodList", "apiVersion": "v1"}}"#, items.join(","));
        let mut input = Input::new(threads.try_into().unwrap());
        input.add_text("in", &list).and_then(|()| input.finish()).map(|loaded| (loaded.cluster, loaded.warnings))
    };
    let (cluster, warnings) = read(1, &listed("last")).unwrap();
    assert_eq!(cluster.pods().filter(|pod| pod.shape.priority >= 1400).count(), 700);
    assert_eq!(warnings, ["in: Pod default/p0 and 1399 more replace the earlier ones in in"]);
    assert_eq!(read(3, &listed("last")), Ok((cluster, warnings)));
    assert_eq!(read(3, "{}").unwrap_err().to_string(), "in: Pod (object 2101): metadata.name: missing");
}

#[test]
fn windows_files_read_like_clean_ones() {
    let windows = format!("\u{feff}{}", EVERYTHING.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
    for bytes in [windows.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        assert_eq!(cluster(&decode_text(&bytes)), cluster(EVERYTHING));
    }
}

#[test]
fn unquoted_label_values_keep_their_spelling() {
    let manifest = "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: 2024\n  labels:\n    \
                    {a: no, b: 007, c: 1_0, d: true, e: 12, f: , 8: 2026-01-05}";
    let labels = &cluster(manifest).namespaces["2024"];
    let values = ["a", "b", "c", "d", "e", "f", "8"].map(|key| &**labels.get(key).unwrap());
    assert_eq!(values, ["no", "007", "1_0", "true", "12", "", "2026-01-05"]);
}

#[test]
fn kinds_of_other_projects_are_skipped_unread() {
    let foreign = "apiVersion: longhorn.io/v1beta2\nkind: Node\nmetadata: {name: n}\nspec: {taints: 3}\n---\n\
                   apiVersion: v1\nkind: Secret\ndata: {key: !!binary /w==, mode: 0644, big: 1e999}\n---\n\
                   apiVersion: example.com/v1\nkind: Basket\nitems: {apples: 3}";
    assert_eq!(cluster(foreign), Default::default());
}

#[test]
fn the_later_of_two_objects_wins_with_a_warning() {
    let mut input = Input::default();
    input.add_text("old", &pod_manifest("spec: {containers: [{}], priority: 1}")).unwrap();
    input.add_text("new", &pod_manifest("spec: {containers: [{}], priority: 2}")).unwrap();
    let loaded = input.finish().unwrap();
    assert_eq!(loaded.cluster.pods().map(|pod| pod.shape.priority).collect::<Vec<_>>(), [2]);
    assert_eq!(loaded.warnings, ["new: Pod default/p replaces the earlier one in old"]);
}

#[test]
fn a_timeline_given_as_manifests_is_not_passed_over_in_silence() {
    let mut input = Input::default();
    input.add_text("day.yaml", "[{kind: rollout, at: 1h}]").unwrap();
    assert_eq!(input.finish().unwrap().warnings, ["day.yaml: holds no Kubernetes object; it is ignored"]);
}

#[test]
fn a_folder_is_read_in_path_order_without_what_is_no_manifest() {
    let folder = tempfile::tempdir().unwrap();
    let files = [
        ("z.YAML", pod_manifest("spec: {containers: [{}], priority: 2}")),
        ("a/deep/pods.json", pod_list("p")),
        ("a/web/logs.txt", "{".into()),
        (".git/config.json", "{".into()),
        ("empty.yml", String::new()),
        ("timeline.yaml", "[{kind: rollout, at: 1h}, {at: 2h, deployment: web, replicas: 3}]".into()),
        ("values.yaml", "replicas: 3".into()),
    ];
    for (path, text) in files {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    #[cfg(unix)]
    std::os::unix::fs::symlink(folder.path(), folder.path().join("loop")).unwrap();
    let mut input = Input::default();
    input.add_path(folder.path()).unwrap();
    let loaded = input.finish().unwrap();
    assert_eq!(loaded.cluster.pods().map(|pod| pod.shape.priority).collect::<Vec<_>>(), [2]);
    let root = format!("{}/", folder.path().display());
    assert_eq!(
        loaded.warnings.iter().map(|warning| warning.replace(&root, "")).collect::<Vec<_>>(),
        [
            "timeline.yaml: holds no Kubernetes object; it is ignored",
            "values.yaml: holds no Kubernetes object; it is ignored",
            "z.YAML: Pod default/p replaces the earlier one in a/deep/pods.json"
        ]
    );
}

#[test]
fn a_part_of_a_cluster_is_pointed_out() {
    let nodes = r#"{"kind": "NodeList", "apiVersion": "v1", "items": [{"metadata": {"name": "n"}}]}"#;
    assert_eq!(load(nodes).warnings, ["the input has nodes but no pods, so every node looks empty"]);
    let elsewhere = typed("a").replace(r#""spec": {"#, r#""spec": {"nodeName": "gone", "#);
    assert_eq!(
        load(&format!("{nodes}{elsewhere}")).warnings,
        ["pod default/a is bound to a node that is not in the input, and left out of the plan"]
    );
    let dump = format!("{nodes}\n{}\n==== START logs for c ====\n==== END logs for c ====\n", pod_list("a"));
    assert!(load(&dump).warnings[0].ends_with("dump with --all-namespaces"));
    let unknown = "apiVersion: karpenter.sh/v1\nkind: NodeGroup\nmetadata: {name: default}";
    assert_eq!(load(unknown).warnings, ["NodeGroup objects are not read; Tenon knows no such kind"]);
}

#[test]
fn brackets_and_quotes_within_strings_do_not_end_an_item() {
    let awkward = ["", "}", "{", "\"", "\\", "\\\"}", "}}}}}}}}}", "é¢û", "\"\"\"\"\"\"\"\"\"{", "a\u{feff}"];
    for (padding, text) in (0..17).flat_map(|padding| awkward.map(|text| (padding, text))) {
        let item = json!({"x".repeat(padding): text, "z": [{"a": {text: {}}}, {}]}).to_string();
        let file = File::new("in", &format!(r#"{{"items": [ {item},{{}} ,{}{item}]}}"#, "\r\n"));
        let parsed = file.parse(Typing::AsSpelled).unwrap();
        let items: Vec<&str> = parsed.documents().unwrap().iter().map(|document| document.json).collect();
        assert_eq!(items, [&item, "{}", &item]);
    }
}

#[test]
fn a_list_may_be_empty_but_not_broken() {
    let list = |items| format!(r#"{{"kind": "List", "items": {items}}}"#);
    for items in ["null", "[]", "[null]"] {
        assert_eq!(cluster(&list(items)), Default::default());
    }
    for items in ["[{},]", "[{} {}]", "[{\"a\": \"}]", "[{\"a\\", "[{}"] {
        assert!(refusal(&list(items)).starts_with("in: not valid JSON: "), "{items}");
    }
}
