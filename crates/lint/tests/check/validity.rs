use serde_json::Value;

use crate::{CLASS, POOL, assert_finds, findings, object};

#[test]
fn valid_manifests_and_other_programs_files_have_no_findings() {
    let others =
        "---\non: {push: {}}\njobs: !Ref x\n---\n- 1\n---\nkind: not a kind\n---\napiVersion: v2\nname: chart\n";
    assert_finds(&format!("{POOL}{CLASS}{others}"), &[]);
    assert_finds("", &[]);
}

#[test]
fn a_pool_is_held_to_its_schema() {
    for (right, wrong, words) in [
        ("720h", "30d", "in:10: error[schema]: NodePool general: spec.template.spec.expireAfter: \"30d\" is not a"),
        ("720h", "1.5h", "\"1.5h\" is not a duration in whole h, m and s"),
        (
            "expireAfter",
            "expiresAfter",
            "in:10: error[schema]: NodePool general: spec.template.spec.expiresAfter: unknown field; did you mean expireAfter?",
        ),
        ("expireAfter: 720h", "kubelet: {}", "unknown field; in v1 it is spec.kubelet of the EC2NodeClass"),
        (
            "group: karpenter.k8s.aws, ",
            "",
            "in:9: error[schema]: NodePool general: spec.template.spec.nodeClassRef.group: missing",
        ),
        (
            "operator: In",
            "operator: in",
            "in:13: error[schema]: NodePool general: spec.template.spec.requirements[0].operator",
        ),
        (
            "name: general",
            "name: General",
            "in:5: error[schema]: NodePool General: metadata.name: \"General\" is not a name",
        ),
        ("name: general", "name: g\n  labels: {spot: yes}", "YAML reads this as the boolean true; put it in quotes"),
        ("kubernetes.io/arch", "karpenter.sh/pool", "may not set the label karpenter.sh/pool"),
        ("kubernetes.io/arch", "karpenter.k8s.aws/instance-famly", "did you mean karpenter.k8s.aws/instance-family?"),
        (
            "\nspec:",
            "\nspec:\n  disruption: {budgets: [{nodes: 0}]}\n  weight: 0",
            "nodes: expected a string, not the number 0",
        ),
        (
            "\nspec:",
            "\nspec:\n  disruption: {consolidationPolicy: WhenUnderutilized}",
            "renamed it to WhenEmptyOrUnderutilized",
        ),
        (
            "\nspec:",
            "\nspec:\n  replicas: 2\n  weight: 1",
            "in:8: error[schema]: NodePool general: spec.weight: a pool with",
        ),
        ("expireAfter: 720h", "taints: &t [{key: a, effect: NoSchedule}]\n      startupTaints: *t", "in:11: "),
        ("kind: NodePool\n", "", "in:2: error[schema]: "),
        ("kind: NodePool\n", "kind: Nodepool\n", "is spelled NodePool"),
    ] {
        let found = findings(&POOL.replacen(right, wrong, 1));
        assert!(found.iter().all(|it| it.rule.name() == "schema"), "{found:#?}");
        assert_eq!(found.iter().filter(|it| it.to_string().contains(words)).count(), 1, "{wrong}: {found:#?}");
    }
}

#[test]
fn every_unusable_kubelet_setting_is_listed() {
    let kubelet = "kubelet: {maxPods: lots, kubeReserved: {memory: 1GB}, evictionHard: {memory.available: 120%}}";
    let fields = ["evictionHard.memory.available", "kubeReserved.memory", "maxPods"];
    assert_finds(&format!("{CLASS}  {kubelet}\n"), &fields.map(|field| ("schema", field)));
}

#[test]
fn the_other_kinds_are_held_to_theirs() {
    let overlay = |spec| object("karpenter.sh/v1alpha1", "NodeOverlay", "o", spec);
    let buffer = |spec| object("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", "b", spec);
    let policy = |spec| object("tenon.sh/v1alpha1", "NodePoolPolicy", "p", spec);
    let valid =
        overlay("requirements: [], priceAdjustment: '-10%'") + &buffer("podTemplateRef: {name: a}, replicas: 1");
    assert_finds(&(valid + &policy("evictionCost: 0.1")), &[]);
    for (manifest, words) in [
        (CLASS.replace("role: nodes", "role: a\n  instanceProfile: b"), "instanceProfile"),
        (
            CLASS.replace("subnet-1", "vpc-1"),
            "in:11: error[schema]: EC2NodeClass default: spec.subnetSelectorTerms[0].id",
        ),
        (CLASS.replace("al2023@", "ubuntu@"), "in:9: "),
        (CLASS.replace("@v20260105", ""), "is not a family and a version"),
        (CLASS.replace("role: nodes", "role: a\n  userdata: x"), "did you mean userData?"),
        (overlay("requirements: [], price: '1', priceAdjustment: '+1'"), "cannot stand beside a price"),
        (overlay("requirements: [], capacity: {cpu: 1}"), "only extended resources"),
        (overlay("price: '1'"), "spec.requirements: missing"),
        (buffer("podTemplateRef: {name: a}"), "needs replicas or limits"),
        (buffer("scalableRef: {kind: Deployment, name: a}, percentage: -1"), "-1 is less than 0"),
        (policy("minSaving: 0.05"), "spec.minSaving"),
        (policy("paybak: 1h"), "did you mean payback?"),
        (object("tenon.sh/v1alpha1", "PriceAgreement", "a", "surprise: 1"), "spec.surprise: unknown field"),
    ] {
        assert_finds(&manifest, &[("schema", words)]);
    }
}

#[test]
fn placeholders_are_named_but_not_in_scripts() {
    for placeholder in ["${ID}", "$SUBNET_ID", "<<ID>>", "<subnet id>", "{{ .Values.id }}"] {
        let class = CLASS.replace("subnet-1", &format!("{placeholder:?}"));
        assert_finds(&class, &[("placeholder", &format!("id: {placeholder} is a placeholder"))]);
    }
    assert_finds(&CLASS.replace("role: nodes", "role: a\n  userData: \"#!/bin/sh\\necho ${HOME}\""), &[]);
}

#[test]
fn an_ami_that_follows_releases_is_pointed_out() {
    assert_finds(&CLASS.replace("v20260105", "latest"), &[("latest-ami", "in:9: warning")]);
    assert_finds(&CLASS.replace("al2023@v20260105", "windows2022@latest"), &[]);
}

#[test]
fn an_object_can_ask_to_be_spared_a_rule() {
    let spared = |rules| {
        CLASS
            .replace("v20260105", "latest")
            .replace("name: default", &format!("name: a\n  annotations: {{tenon.sh/check-ignore: '{rules}'}}"))
    };
    assert_finds(&spared("old-key, latest-ami"), &[]);
    assert_finds(&spared("old-key"), &[("latest-ami", "")]);
}

#[test]
fn names_must_lead_somewhere_and_be_used_once() {
    let policy = object("tenon.sh/v1alpha1", "NodePoolPolicy", "p", "nodePools: [genral]");
    assert_finds(&format!("{POOL}{policy}"), &[("missing-reference", "no NodePool genral; did you mean general?")]);
    assert_finds(&format!("{POOL}{}", CLASS.replace("default", "gpu")), &[("missing-reference", "in:9: ")]);
    assert_finds(
        &POOL.repeat(2),
        &[("duplicate", "in:20: warning[duplicate]: NodePool general: metadata.name: replaces")],
    );
}

#[test]
fn what_cannot_be_parsed_has_its_line() {
    assert_finds(&POOL.replace("operator: In", "operator: In: x"), &[("syntax", "in:13: ")]);
    assert_finds(
        &POOL.replace("operator: In", "key: a"),
        &[("syntax", "in:13: error[syntax]: not valid YAML: the key \"key\" is")],
    );
    assert_finds(&POOL.replace("720h", "{{ .Values.age }}"), &[("template", "in:10: ")]);
}

#[test]
fn lines_hold_in_json_and_in_lists() {
    let pool: Value = serde_saphyr::from_str(&POOL.replace("720h", "30d")).unwrap();
    let list = serde_json::json!({"apiVersion": "v1", "kind": "List", "items": [{"kind": "Other"}, pool]});
    for text in [format!("{list:#}"), serde_saphyr::to_string(&list).unwrap().replace('\n', "\r\n")] {
        assert_eq!(findings(&text)[0].line, text.lines().position(|line| line.contains("30d")).map(|at| at + 1));
    }
}

#[test]
fn old_versions_are_checked_where_they_were_written() {
    let provisioner = "apiVersion: karpenter.sh/v1alpha5\nkind: Provisioner\nmetadata: {name: old}\nspec:\n  \
        providerRef: {name: a}\n  requirements:\n  - {key: karpenter.k8s.aws/instance-family, operator: In, values: [m5, r6]}\n";
    let unmatched = "in:7: warning[unmatched-value]: Provisioner old: spec.requirements[0].values[1]";
    assert_finds(provisioner, &[("old-version", "in:1: "), ("unmatched-value", unmatched)]);
    let template = object(
        "karpenter.k8s.aws/v1alpha1",
        "AWSNodeTemplate",
        "a",
        "amiFamily: Custom, launchTemplate: x, subnetSelector: {a: b}, securityGroupSelector: {a: b}, amiSelector: {a: b}",
    );
    assert_finds(&template, &[("old-version", ""), ("conversion", "spec.launchTemplate")]);
}

#[test]
fn a_finding_on_a_term_names_the_old_field_that_it_was_built_from() {
    let template = "apiVersion: karpenter.k8s.aws/v1alpha1\nkind: AWSNodeTemplate\nmetadata: {name: a}\nspec:\n  \
        instanceProfile: a\n  amiFamily: AL2\n  subnetSelector: {aws-ids: 'subnet-1,x'}\n  securityGroupSelector: {a: b}\n";
    let alias = "in:6: warning[latest-ami]: AWSNodeTemplate a: spec.amiFamily: al2@latest";
    let subnet = "in:7: error[schema]: AWSNodeTemplate a: spec.subnetSelector: \"x\"";
    assert_finds(template, &[("old-version", ""), ("latest-ami", alias), ("schema", subnet)]);
}
