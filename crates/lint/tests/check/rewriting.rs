use serde_json::Value;
use tenon_api::convert::Identity;
use tenon_api::{File, Typing};
use tenon_lint::{Rewritten, rewrite};

use crate::{CLASS, SCHEMAS, assert_finds, object};

fn rewritten(text: &str) -> Rewritten {
    rewrite(&[File::new("in", text)], &SCHEMAS, &Identity::Unknown)
}

fn yaml(text: &str) -> String {
    let Rewritten { manifests, errors, .. } = rewritten(text);
    assert_eq!(errors, []);
    manifests.iter().map(|manifest| format!("---\n{}", manifest.to_yaml().unwrap())).collect()
}

fn old_class(spec: &str) -> String {
    let rest = "amiFamily: Bottlerocket, role: a, subnetSelectorTerms: [{id: subnet-1}], securityGroupSelectorTerms: [{id: sg-1}]";
    object("karpenter.k8s.aws/v1beta1", "EC2NodeClass", "default", &format!("{rest}, {spec}"))
}

#[test]
fn other_objects_keep_their_text_and_a_second_run_changes_nothing() {
    let other = "---\n# mine\napiVersion: v1\nkind: Secret\nmode: 0644  # octal\n";
    let once = yaml(&format!("{other}{}", old_class("")));
    assert!(once.starts_with(other) && once.contains("bottlerocket@latest"), "{once}");
    assert_eq!(yaml(&once), once);
    assert_finds(&once, &[("latest-ami", "")]);
    assert_eq!(yaml(CLASS), CLASS);
}

#[test]
fn strings_reach_the_api_server_as_they_were_and_a_terminal_as_text() {
    let long = "word ".repeat(60);
    let texts = [
        "yes",
        "n",
        "007",
        "1_000",
        "1e3",
        "null",
        "",
        " a",
        "a: b",
        "#",
        &long,
        "a\n b\n",
        "\u{1b}[2J",
        "a\n\u{1b}b\u{9b}\r\n",
    ];
    let annotations: Value = texts.iter().enumerate().map(|(at, text)| (format!("a{at}"), *text)).collect();
    let metadata = format!("name: default, annotations: {}", annotations.to_string().replace('\u{9b}', "\\u009b"));
    let written = yaml(&old_class("").replace("name: default", &metadata));
    assert!(!written.contains(|c: char| c.is_control() && c != '\n'), "{written:?}");
    let file = File::new("out", &written);
    let read = file.parse(Typing::AsKubectl).unwrap().documents().unwrap()[0].value().unwrap();
    assert_eq!(read["metadata"]["annotations"], annotations, "{written}");
}

#[test]
fn a_placeholder_is_an_error_only_where_the_api_server_would_refuse_it() {
    let Rewritten { errors, warnings, .. } =
        rewritten(&old_class("tags: {a: '${A}'}, amiSelectorTerms: [{id: '${AMI}'}]"));
    let fields =
        [errors, warnings].map(|found| found.into_iter().map(|it| (it.rule.name(), it.field)).collect::<Vec<_>>());
    assert_eq!(
        fields,
        ["spec.amiSelectorTerms[0].id", "spec.tags.a"].map(|field| vec![("placeholder", field.to_owned())])
    );
}

#[test]
fn lists_are_opened_and_the_controllers_records_left_out() {
    let items = [object("karpenter.sh/v1alpha5", "Machine", "m", ""), old_class(""), object("v1", "Service", "s", "")];
    let items: String = items.iter().map(|item| format!("-{}\n", item[3..].replace('\n', "\n  "))).collect();
    let Rewritten { manifests, warnings, .. } = rewritten(&format!("kind: List\nitems:\n{items}"));
    assert_eq!(manifests.iter().map(|it| &it.object["kind"]).collect::<Vec<_>>(), ["EC2NodeClass", "Service"]);
    assert!(manifests[1].to_yaml().unwrap().starts_with("apiVersion: v1\nkind: Service\n"));
    assert_eq!(warnings.iter().map(|it| &it.object).collect::<Vec<_>>(), ["Machine m"]);
}
