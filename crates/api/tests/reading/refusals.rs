use crate::{EVERYTHING, refusal, try_load};

#[track_caller]
fn assert_refused(text: &str, start: &str) {
    let message = refusal(text);
    assert!(message.starts_with(start), "{message}");
}

#[test]
fn a_mistake_is_named_by_file_object_field_and_cause() {
    let pool = "in: NodePool general: spec";
    let mistakes = [
        ("weight: 10", "weight: 0", format!("{pool}.weight: 0 is not from 1 to 100")),
        ("weight: 10", "weight: heavy", format!("{pool}.weight: invalid type: string \"heavy\", expected a whole")),
        ("memory: 1Ti", "memory: 1TB", format!("{pool}.limits.memory: \"1TB\" is not a quantity")),
        ("Balanced", "WhenUnderutilized", format!("{pool}.disruption.consolidationPolicy: \"WhenUnderutilized\" is")),
        ("nodes: 20%", "nodes: 120%", format!("{pool}.disruption.budgets[0].nodes: \"120%\" is not")),
        ("0 9 * * mon-fri", "0 25 * * *", format!("{pool}.disruption.budgets[1].schedule: ")),
        ("duration: 8h,", "", format!("{pool}.disruption.budgets[1].duration: missing")),
        ("[Underutilized]", "[Emtpy]", format!("{pool}.disruption.budgets[1].reasons[0]: \"Emtpy\" is not one of")),
        ("720h", "30d", format!("{pool}.template.spec.expireAfter: \"30d\" is not a duration")),
        ("minValues: 2", "minValues: 3", format!("{pool}.template.spec.requirements[0].minValues: 3 is more")),
        ("values: [4]", "values: [4, 8]", format!("{pool}.template.spec.requirements[1].values: Gte needs")),
        ("kubernetes.io/arch", "karpenter.sh/nodepool", format!("{pool}.template.spec.requirements[0].key: a Node")),
        ("{team: shop}}", "{team: 1.10}}", format!("{pool}.template.metadata.labels.team: the number 1.1 stands")),
        ("minSaving: 7.5%", "minSaving: 0.05", "in: NodePoolPolicy careful: spec.minSaving: \"0.05\" is not".into()),
        ("memory: 15Gi", "memory: -1", "in: Node node-1: status.allocatable.memory: \"-1\" is negative".into()),
        ("2026-01-06T00:00:00Z", "soon", "in: Node node-1: metadata.deletionTimestamp: \"soon\" is not a time".into()),
        ("{name: csi-1}", "{}", "in: VolumeAttachment (object 12): metadata.name: missing".into()),
        ("{team: shop}}", "{team: [[shop]]}}", format!("{pool}.template.metadata.labels.team: invalid type: sequence")),
        ("{team: shop}}", "{team: {a: b}}}", format!("{pool}.template.metadata.labels.team: invalid type: map")),
        ("[Underutilized]", "[Empty, []]", format!("{pool}.disruption.budgets[1].reasons[1]: invalid type: sequence")),
        ("[Underutilized]", "{a: b}", format!("{pool}.disruption.budgets[1].reasons: invalid type: map")),
        ("weight: 10", "weight:\n  - [10]", format!("{pool}.weight: invalid type: sequence")),
        ("kind: NodePool\n", "kind: Nodepool\n", "in: Nodepool general: kind: \"Nodepool\" is spelled NodePool".into()),
        ("kind: Node\n", "kind: Node.\n", "in: Node. node-1: kind: \"Node.\" may hold only".into()),
        ("karpenter.sh/v1", "karpenter.sh", "in: NodePool general: apiVersion: \"karpenter.sh\" is wrong".into()),
        ("Version: policy/v1", "Version: v1", "in: PodDisruptionBudget shop/web: apiVersion: \"v1\" is wrong".into()),
        ("kind: Namespace\n", "", "in: object 5: kind: missing".into()),
        ("apiVersion: policy/v1\n", "", "in: PodDisruptionBudget shop/web: apiVersion: missing".into()),
    ];
    // A pool with a UID has passed some API server, and may be a later Karpenter's.
    let manifest = EVERYTHING.replacen("uid: pool-1, ", "", 1);
    for (right, wrong, start) in mistakes {
        assert_refused(&manifest.replacen(right, wrong, 1), &start);
    }
}

#[test]
fn versions_that_never_existed_are_refused() {
    let object = |version, kind| format!("apiVersion: karpenter.sh/{version}\nkind: {kind}\nmetadata: {{name: old}}");
    assert_refused(&object("v1alpha5", "NodePool"), "in: NodePool old: apiVersion: karpenter.sh/v1alpha5 is not");
    assert_refused(&object("v1", "Provisioner"), "in: Provisioner old: apiVersion: \"karpenter.sh/v1\" is wrong");
}

#[test]
fn a_template_is_recognized() {
    for template in ["{{- if .Values.on }}\nkind: Pod\n{{- end }}", "kind: Pod\nmetadata:\n  name: {{ .Release.Name }}"]
    {
        assert!(refusal(template).ends_with("it looks like a template, so render it first"), "{template}");
    }
}

#[test]
fn syntax_errors_have_their_line() {
    assert_eq!(refusal("{}\n{\n\"kind\" 1}"), "in: not valid JSON: expected `:` at line 3, column 8");
    assert_refused("{\"items\": [\n{", "in: not valid JSON: the file is cut short at line 2");
    for kind in ["Pod", "Secret"] {
        let list = format!("{{\"kind\": \"{kind}List\", \"apiVersion\": \"v1\", \"items\": [\n{{\"a\": oops}}]}}");
        assert_eq!(refusal(&list), "in: not valid JSON: expected value at line 2, column 7");
    }
    assert!(refusal("a: 1\nb: 2\na: 3\n").contains("line 3"));
    assert!(refusal("apiVersion:\u{a0}v1\nkind: Pod\n").contains("no-break space"));
    assert!(refusal("// saved\n{\n  \"kind\": \"Pod\"\n}").contains("JSON has no comments"));
    assert_eq!(refusal(" \n"), "in: is empty");
    assert_refused("NAME    READY\nweb-1   1/1\n", "in: object 1: kind: missing");
}

#[test]
fn limits_refuse_bombs() {
    let nested = |depth| format!("kind: Other\na: {}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(try_load(&nested(60)).is_ok());
    assert_refused(&nested(70), "in: YAML is nested deeper than the limit of 64");
    assert_refused(&nested(100_000), "in: YAML is nested deeper than the limit of 64");
    let lists = r#"{"kind": "List", "items": ["#.repeat(1000) + &"]}".repeat(1000);
    assert_eq!(refusal(&lists), "in: List (object 1): lists are nested deeper than the limit of 8");

    let doubling: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    assert_refused(&format!("a0: &a0 x\n{doubling}"), "in: YAML aliases expand beyond the limit");
    let wide = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a, ".repeat(10_000));
    assert_refused(&wide, "in: YAML aliases expand beyond the limit");
    let each_within = format!("---\nkind: Other\na: &a {}\nb: [{}]\n", "x".repeat(10_000), "*a, ".repeat(1000));
    assert!(try_load(&each_within).is_ok());
    assert_refused(&each_within.repeat(10), "in: YAML aliases expand beyond the limit");
    let keys: String = (0..5000).map(|n| format!("k{n}: 1, ")).collect();
    let merges = format!("kind: Other\na: &a {{{keys}}}\nb: {{<<: [{}]}}", "*a, ".repeat(100));
    assert_refused(&merges, "in: YAML aliases expand beyond the limit");
    let chain: String = (1..70).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
    assert_refused(&format!("a0: &a0 x\n{chain}"), "in: YAML is nested deeper than the limit of 64 at line 65");
    assert_refused("a: &a [*a]", "in: not valid YAML: ");

    let pod = format!(r#"{{"apiVersion": "v1", "kind": "Pod", "metadata": {{"name": "p"}}{}}}"#, " ".repeat(8 << 20));
    assert_eq!(refusal(&pod), "in: Pod default/p: larger than the limit of 8 MiB for one object");
}

#[test]
fn no_odd_value_panics() {
    let mut refused = 0;
    for document in EVERYTHING.split("---\n") {
        for (at, _) in document.match_indices(": ") {
            let end = document[at..].find([',', '}', '\n']).map_or(document.len(), |length| at + length);
            for odd in ["null", "[]", "-1", "é", "9223372036854775807"] {
                refused += usize::from(try_load(&format!("{}: {odd}{}", &document[..at], &document[end..])).is_err());
            }
        }
    }
    assert!(refused > 100, "{refused}");
}
