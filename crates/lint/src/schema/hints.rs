//! Plain words for the mistakes that schemas catch most often.

use serde_json::Value;

const LABEL_VALUE: &str = "a label value: letters and digits, with -, _ and . between them";
const DURATION: &str = "a duration in whole h, m and s, such as 1h30m";

/// What a pattern asks for, by a part of the field's path. The first that fits counts.
const FORMS: [(&str, &str); 13] = [
    ("metadata.name", "a name: lower-case letters and digits, with - and . between them"),
    ("metadata.labels.", LABEL_VALUE),
    (".value", LABEL_VALUE),
    (".key", "a label key such as team or example.com/team"),
    (".duration", "a duration in whole hours and minutes, such as 8h or 1h30m"),
    ("After", DURATION),
    ("GracePeriod", DURATION),
    ("limits.", "a quantity such as 100 or 400Gi"),
    (".volumeSize", "a whole number of Gi, G, Ti or T, up to 64T"),
    (".priceAdjustment", "a change with its sign, such as \"+0.05\" or \"-10%\""),
    ("amiSelectorTerms", "an AMI's ID, such as ami-0abc1234"),
    ("subnetSelectorTerms", "a subnet's ID, such as subnet-0abc1234"),
    ("securityGroupSelectorTerms", "a security group's ID, such as sg-0abc1234"),
];

/// Fields of the older APIs, and others that tend to be put on the wrong level, with their place in v1.
const MOVES: [(&str, &str); 10] = [
    ("spec.template.spec.kubelet", "spec.kubelet of the EC2NodeClass"),
    ("spec.disruption.expireAfter", "spec.template.spec.expireAfter"),
    ("spec.disruption.terminationGracePeriod", "spec.template.spec.terminationGracePeriod"),
    ("spec.template.spec.nodeClassRef.apiVersion", "group, without the version"),
    ("spec.template.spec.labels", "spec.template.metadata.labels"),
    ("spec.template.spec.limits", "spec.limits"),
    ("spec.template.spec.disruption", "spec.disruption"),
    ("spec.requirements", "spec.template.spec.requirements"),
    ("spec.taints", "spec.template.spec.taints"),
    ("spec.budgets", "spec.disruption.budgets"),
];

pub(super) fn form(text: &str, path: &str, pattern: &str) -> String {
    match FORMS.iter().find(|(part, _)| path.contains(part)) {
        Some((_, form)) => format!("{text:?} is not {form}"),
        None => format!("{text:?} does not match {pattern}"),
    }
}

pub(super) fn moved(path: &str) -> Option<String> {
    MOVES.iter().find(|(old, _)| *old == path).map(|(_, place)| format!("; in v1 it is {place}"))
}

pub(super) fn renamed(path: &str, value: &Value) -> &'static str {
    let is_old = path.ends_with("consolidationPolicy") && value == "WhenUnderutilized";
    if is_old { "; v1 renamed it to WhenEmptyOrUnderutilized" } else { "" }
}
