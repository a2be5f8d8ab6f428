use serde_json::json;
use tenon_ec2::{Class, Image, Variant, Waiting, choose_images, keys};
use tenon_model::SignedDuration;

use crate::{cluster_info, image, minute, object, resolved, types};

#[test]
fn an_alias_names_the_parameters_that_aws_publishes() {
    let names = |alias: &str, version| {
        let spec = Class::read(&object(json!({"amiSelectorTerms": [{"alias": alias}]}))).spec;
        spec.image_parameters(version).map(|all| all.into_iter().map(|it| it.name).collect::<Vec<_>>())
    };
    let cases = [
        ("al2023@latest", "eks/optimized-ami/1.32/amazon-linux-2023/x86_64/nvidia/recommended"),
        (
            "al2023@v20250101",
            "eks/optimized-ami/1.32/amazon-linux-2023/arm64/standard/amazon-eks-node-al2023-arm64-standard-1.32-v20250101",
        ),
        ("al2@v20250101", "eks/optimized-ami/1.32/amazon-linux-2-gpu/amazon-eks-gpu-node-1.32-v20250101"),
        ("bottlerocket@v1.30.0", "bottlerocket/aws-k8s-1.32-nvidia/arm64/1.30.0"),
        ("windows2022@latest", "ami-windows-latest/Windows_Server-2022-English-Core-EKS_Optimized-1.32"),
    ];
    for (alias, path) in cases {
        assert!(names(alias, "1.32").unwrap().contains(&format!("/aws/service/{path}/image_id")), "{alias}");
    }
    assert_eq!(names("al2@latest", "1.33").unwrap_err().reason, "UnsupportedAlias");
}

#[test]
fn a_name_finds_only_trusted_owners_unless_it_has_its_own() {
    let terms = json!([{"name": "a-*"}, {"name": "b", "owner": "123"}, {"tags": {"c": "d"}}]);
    let queries = Class::read(&object(json!({"amiSelectorTerms": terms}))).spec.image_queries();
    assert_eq!(queries.iter().map(|query| query.owners.join(" ")).collect::<Vec<_>>(), ["self amazon", "123", ""]);
}

#[test]
fn each_type_gets_the_newest_image_of_its_kind_that_is_not_deprecated() {
    let deprecated = |image| Image { deprecated_at: Some(minute(1)), ..image };
    let found = [
        (image("ami-old", "x86_64", -9), Variant::Standard),
        (image("ami-good", "x86_64", -5), Variant::Standard),
        (deprecated(image("ami-pulled", "x86_64", -1)), Variant::Standard),
        (deprecated(image("ami-gpu", "x86_64", -7)), Variant::Nvidia),
        (image("ami-mac", "x86_64_mac", 0), Variant::Standard),
    ];
    let mut resolved = resolved(json!({}));
    resolved.class.status.amis = choose_images(&found, minute(2));
    let types = types(&resolved);
    let chosen =
        |name: &str| resolved.class.status.image_for(&types[name].labels).map(|ami| (&*ami.id, ami.deprecated));
    assert_eq!(
        ["m5.large", "g5.xlarge", "m6g.large"].map(chosen),
        [Some(("ami-good", false)), Some(("ami-gpu", true)), None]
    );
    assert!(types["m6g.large"].offerings.iter().all(|offering| !offering.available));
}

/// A class on `ami-x86` that waits an hour, and what it runs after each `(minute, latest)`.
fn follow(class: &mut Class, releases: &[(i64, &str)], gone: &str) -> Vec<String> {
    let step = |&(at, latest): &(i64, &str)| {
        let latest = choose_images(&[(image(latest, "x86_64", 0), Variant::Any)], minute(at));
        let (amis, waiting) = Waiting::advance(
            class,
            &cluster_info(),
            latest,
            |id| id != gone,
            SignedDuration::from_hours(1),
            minute(at),
        );
        class.annotations.insert(keys::WAITING_AMIS, waiting.annotation());
        class.status.amis = amis;
        class.status.amis[0].id.clone()
    };
    releases.iter().map(step).collect()
}

#[test]
fn each_release_is_taken_once_it_has_waited_even_if_newer_ones_follow() {
    let releases = [(0, "b"), (40, "c"), (59, "c"), (60, "c"), (80, "d"), (100, "d"), (140, "d"), (141, "d")];
    let mut class = resolved(json!({})).class;
    assert_eq!(follow(&mut class, &releases, ""), ["ami-x86", "ami-x86", "ami-x86", "b", "b", "c", "d", "d"]);
    assert_eq!(Waiting::candidates(&class), ["d"]);
}

#[test]
fn a_withdrawn_release_is_never_taken() {
    let class = || resolved(json!({})).class;
    assert_eq!(follow(&mut class(), &[(0, "bad"), (10, "ami-x86"), (70, "ami-x86"), (71, "c")], ""), ["ami-x86"; 4]);
    assert_eq!(follow(&mut class(), &[(0, "b"), (5, "bad"), (10, "b"), (70, "b")], "")[3], "b");
    assert_eq!(follow(&mut class(), &[(0, "bad"), (30, "c"), (70, "c")], "bad"), ["ami-x86"; 3]);
}

#[test]
fn nothing_waits_for_an_edit_or_when_the_current_image_is_gone() {
    assert_eq!(follow(&mut resolved(json!({})).class, &[(0, "b")], "ami-x86"), ["b"]);
    let mut class = resolved(json!({})).class;
    follow(&mut class, &[(0, "b")], "");
    class.spec.ami_selector_terms[0].alias = "al2023@v2".into();
    assert_eq!(follow(&mut class, &[(1, "pinned")], ""), ["pinned"]);
}
