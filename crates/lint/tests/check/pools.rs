use crate::{POOL, assert_finds};

const FAMILY: &str = "karpenter.k8s.aws/instance-family";
const TYPE: &str = "node.kubernetes.io/instance-type";
const CAPACITY: &str = "karpenter.sh/capacity-type";
const ZONE: &str = "topology.kubernetes.io/zone";

/// An amd64 pool whose further requirements start on line 16.
fn requiring(requirements: &[(&str, &str)]) -> String {
    let line = |(key, values): &(&str, &str)| format!("        - {{key: {key}, operator: In, values: {values}}}\n");
    POOL.to_owned() + &requirements.iter().map(line).collect::<String>()
}

#[test]
fn values_must_match_an_instance_type() {
    let on_demand = (CAPACITY, "[on-demand]");
    let words = "in:16: warning[unmatched-value]: NodePool general: spec.template.spec.requirements[1].values[1]: \
                 \"r6\" matches no instance type in the catalog; did you mean r6a, r6g, r6gd, r6i or one of 3 more?";
    assert_finds(&requiring(&[(FAMILY, "[m6i, r6]"), on_demand]), &[("unmatched-value", words)]);
    assert_finds(&requiring(&[(FAMILY, "[m6i, m6g]"), on_demand]), &[("unmatched-value", "requirements rule out m6g")]);
    assert_finds(&requiring(&[(TYPE, "[m19i.large]")]), &[("unmatched-value", "the catalog may lack it")]);
    assert_finds(&requiring(&[(CAPACITY, "[spot, ondemand]")]), &[("unmatched-value", "did you mean on-demand?")]);
    assert_finds(&requiring(&[("node.k8s.aws/instance-type", "[m5.large]")]), &[("unknown-label", TYPE)]);
}

#[test]
fn a_zone_outside_the_nodes_region_is_told_which_that_is() {
    let node = format!("---\napiVersion: v1\nkind: Node\nmetadata: {{name: n, labels: {{{ZONE}: eu-west-1a}}}}\n");
    let pool = requiring(&[(ZONE, "[eu-west-1a, us-east-1a]")]);
    assert_finds(
        &(pool + &node),
        &[("unmatched-value", "\"us-east-1a\" matches no zone in the catalog for eu-west-1")],
    );
}

#[test]
fn what_a_catalog_cannot_know_is_no_mistake() {
    for requirement in [
        ("kubernetes.io/os", "[windows]"),
        (CAPACITY, "[reserved]"),
        (ZONE, "[us-west-2-lax-1a]"),
        (ZONE, "[eu-west-1a, eu-west-1b]"),
        ("topology.k8s.aws/zone-id", "[usw2-az1]"),
        ("karpenter.k8s.aws/capacity-reservation-id", "[cr-1]"),
        ("example.com/zone", "[red]"),
    ] {
        assert_finds(&requiring(&[requirement]), &[]);
    }
    assert_finds(
        &requiring(&[(TYPE, "[Standard_D2]")]).replace("group: karpenter.k8s.aws", "group: karpenter.azure.com"),
        &[],
    );
}

#[test]
fn a_pool_that_launches_nothing_is_told_what_conflicts() {
    let conflict = format!(
        "in:17: error[launches-nothing]: NodePool general: spec.template.spec.requirements[2]: no instance type is offered with kubernetes.io/arch=amd64 and {FAMILY}=m6g"
    );
    assert_finds(&requiring(&[(CAPACITY, "[spot]"), (FAMILY, "[m6g]")]), &[("launches-nothing", &conflict)]);
    assert_finds(&requiring(&[(FAMILY, "[r6]")]), &[("launches-nothing", "=r6"), ("unmatched-value", "")]);
    for (pool, words) in [
        (requiring(&[("team", "[a]"), ("team", "[b]")]), "no node can have team=a and team=b"),
        (POOL.replace("  template:\n", "  template:\n    metadata: {labels: {kubernetes.io/arch: arm64}}\n"), "in:8: "),
        (format!("{POOL}  limits: {{memory: 1000}}\n"), "spec.limits.memory: 1000 is less than"),
        (requiring(&[(FAMILY, "[m6i, m6g], minValues: 2")]), "minValues: the requirements leave only 1 value"),
    ] {
        assert_finds(&pool, &[("launches-nothing", words)]);
    }
}

#[test]
fn spot_needs_a_choice() {
    let narrow = [(TYPE, "[m5.large, m6i.large]"), (ZONE, "[us-east-1a]")];
    assert_finds(&requiring(&narrow), &[("few-spot-pools", "2 instance types in 1 zone, which make 2 spot pools")]);
    assert_finds(&requiring(&[narrow[0], narrow[1], (CAPACITY, "[on-demand]")]), &[]);
    assert_finds(&requiring(&[(FAMILY, "[m5, m6i]"), narrow[1]]), &[]);
}

#[test]
fn limits_are_compared_with_the_nodes_or_the_status() {
    let limited = |cpu| format!("{POOL}  limits: {{cpu: {cpu}, nvidia.com/gpu: 0}}\n");
    let node = |name| {
        let metadata = format!("{{name: {name}, labels: {{karpenter.sh/nodepool: general}}}}");
        format!("---\napiVersion: v1\nkind: Node\nmetadata: {metadata}\nstatus: {{capacity: {{cpu: 8}}}}\n")
    };
    let nodes = node("a") + &node("b");
    assert_finds(&(limited(10) + &nodes), &[("limit-below-use", "spec.limits.cpu: 10 is less than the 16 in use")]);
    assert_finds(&(limited(20) + &nodes), &[]);
    assert_finds(&(limited(10) + "status: {resources: {cpu: '12'}}"), &[("limit-below-use", "the 12 in use")]);
    assert_finds(&limited(0), &[("limit-below-use", "is 0")]);
}

#[test]
fn short_lives_are_pointed_out() {
    assert_finds(&POOL.replace("720h", "30m"), &[("short-lifetime", "expire after 30m")]);
    assert_finds(&format!("{POOL}  disruption: {{consolidateAfter: 720h}}"), &[("short-lifetime", "consolidateAfter")]);
}
