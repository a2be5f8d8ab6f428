//! AWSNodeTemplates, inline providers and v1beta1 EC2NodeClasses.

use serde_json::{Value, json};

use super::fields::{Fields, quote, unquote_boolean};
use super::{Draft, Identity, selector};
use crate::error::{At, Fault};
use crate::parse_units;

const ROLE_PLACEHOLDER: &str = "${KARPENTER_NODE_ROLE}";
const FAMILIES: [&str; 7] = ["AL2", "AL2023", "Bottlerocket", "Custom", "Ubuntu", "Windows2019", "Windows2022"];
const UNCHANGED: [&str; 8] = [
    "amiFamily",
    "blockDeviceMappings",
    "context",
    "detailedMonitoring",
    "instanceProfile",
    "metadataOptions",
    "tags",
    "userData",
];
const SELECTORS: [(&str, &str, &str); 3] = [
    ("subnetSelector", "subnetSelectorTerms", "spec.subnetSelectorTerms"),
    ("securityGroupSelector", "securityGroupSelectorTerms", "spec.securityGroupSelectorTerms"),
    ("amiSelector", "amiSelectorTerms", "spec.amiSelectorTerms"),
];
const STRINGS: [&str; 5] = [
    "tags.*",
    "subnetSelectorTerms.*.tags.*",
    "securityGroupSelectorTerms.*.tags.*",
    "amiSelectorTerms.*.tags.*",
    "amiSelectorTerms.*.owner",
];
const BOOLEANS: [&str; 5] = [
    "associatePublicIPAddress",
    "detailedMonitoring",
    "blockDeviceMappings.*.rootVolume",
    "blockDeviceMappings.*.ebs.encrypted",
    "blockDeviceMappings.*.ebs.deleteOnTermination",
];
/// Tags that v1 sets itself, and refuses in a node class.
const RESERVED_TAGS: [&str; 5] = [
    "kubernetes.io/cluster",
    "eks:eks-cluster-name",
    "karpenter.sh/nodepool",
    "karpenter.sh/nodeclaim",
    "karpenter.k8s.aws/ec2nodeclass",
];

/// `at` is the original's field that holds `old`.
pub(super) fn from_node_template(
    mut old: Fields,
    at: &str,
    draft: &mut Draft,
    identity: &Identity,
) -> Result<(), Fault> {
    let mut spec = Fields::default();
    old.hand_over(&UNCHANGED, &mut spec);
    for (name, terms, path) in SELECTORS {
        let field = format!("{at}.{name}");
        let selector = old.take_fields(name).at(at)?;
        if !selector.is_empty() {
            spec.set(terms, selector::terms(selector, &field, draft).at(&field)?);
            draft.rebuilt(path, &field);
        }
        draft.moved(path, field);
    }
    draft.moved("spec", at);
    if old.take("launchTemplate").is_some() {
        let text = "v1 takes no launch template of yours; state its AMI, disks, user data and security groups here";
        draft.gap(format_args!("{at}.launchTemplate"), text);
    }
    old.names().for_each(|name| draft.gap(format_args!("{at}.{name}"), "not a field of an AWSNodeTemplate"));
    if !spec.has("amiFamily") {
        spec.set("amiFamily", "AL2");
        draft.note(format_args!("{at}.amiFamily"), "the default, AL2, is written out");
    }
    if !spec.has("instanceProfile") {
        set_identity(&mut spec, identity, at, draft);
    }
    // Options that were left out of a partial list were left to EC2.
    match spec.0.get("metadataOptions") {
        None => keep_metadata_defaults(&mut spec, at, draft)?,
        Some(options) if ["httpTokens", "httpPutResponseHopLimit"].iter().all(|name| options.get(name).is_some()) => {}
        Some(_) => {
            let text = "options left out had EC2's defaults; v1's are httpTokens: required and a hop limit of 1";
            draft.note(format_args!("{at}.metadataOptions"), text);
        }
    }
    finish(spec, at, draft)
}

pub(super) fn from_v1beta1(mut spec: Fields, draft: &mut Draft) -> Result<(), Fault> {
    keep_metadata_defaults(&mut spec, "spec", draft)?;
    finish(spec, "spec", draft)
}

fn set_identity(spec: &mut Fields, identity: &Identity, at: &str, draft: &mut Draft) {
    let (field, value) = match identity {
        Identity::Role(role) => ("role", role.as_str()),
        Identity::InstanceProfile(profile) => ("instanceProfile", profile.as_str()),
        Identity::Unknown => ("role", ROLE_PLACEHOLDER),
    };
    spec.set(field, value);
    let text = format!("the setting aws.defaultInstanceProfile is gone, so the class gets {field}: {value}");
    let advice = if value == ROLE_PLACEHOLDER { ". Fill that in, or pass --role or --instance-profile" } else { "" };
    draft.note(format_args!("{at}.instanceProfile"), text + advice);
}

fn keep_metadata_defaults(spec: &mut Fields, at: &str, draft: &mut Draft) -> Result<(), Fault> {
    let mut options = spec.take_fields("metadataOptions").at(at)?;
    if !options.has("httpPutResponseHopLimit") {
        options.set("httpPutResponseHopLimit", 2);
        let text = "the old hop limit of 2 is written out; v1's default of 1 would cut pods off from the node's role";
        draft.note(format_args!("{at}.metadataOptions"), text);
    }
    for (name, default) in [("httpEndpoint", "enabled"), ("httpProtocolIPv6", "disabled"), ("httpTokens", "required")] {
        options.0.entry(name).or_insert(default.into());
    }
    spec.set("metadataOptions", options);
    Ok(())
}

fn finish(mut spec: Fields, at: &str, draft: &mut Draft) -> Result<(), Fault> {
    images(&mut spec, at, draft).at(at)?;
    let mut tags = spec.take_fields("tags").at(at)?;
    tags.0.retain(|key, _| {
        let is_reserved = RESERVED_TAGS.iter().any(|reserved| key.starts_with(reserved));
        if is_reserved {
            draft.note(format_args!("{at}.tags.{key}"), "is left out, since v1 sets this tag itself");
        }
        !is_reserved
    });
    spec.set_unless_empty("tags", tags);
    if !spec.has("associatePublicIPAddress") {
        let text = "launches in private subnets no longer set it to false; state it if an IAM policy demands that";
        draft.note(format_args!("{at}.associatePublicIPAddress"), text);
    }
    spec.mend(&STRINGS, quote);
    spec.mend(&BOOLEANS, unquote_boolean);
    spec.mend(&["blockDeviceMappings.*.ebs.volumeSize"], in_whole_gibibytes);
    draft.set_spec(spec);
    Ok(())
}

fn images(spec: &mut Fields, at: &str, draft: &mut Draft) -> Result<(), Fault> {
    let family = spec.take_text("amiFamily")?.ok_or_else(|| Fault::new("amiFamily", "missing"))?;
    if !FAMILIES.contains(&&*family) {
        return Err(Fault::new("amiFamily", format_args!("{family:?} is not one of {}", FAMILIES.join(", "))));
    }
    let field = format!("{at}.amiFamily");
    let mut terms = spec.take_list("amiSelectorTerms")?;
    match &*family {
        "Custom" | "Ubuntu" if terms.is_empty() => {
            draft.gap(&field, format_args!("v1 cannot choose an AMI for {family}; select yours by ID, name or tags"));
        }
        _ if terms.is_empty() => {
            let alias = format!("{}@latest", family.to_lowercase());
            let text =
                "the newest AMI, as before. Each release of one replaces the nodes; pin a version to choose when";
            draft.note(&field, format_args!("becomes the alias {alias}: {text}"));
            terms.push(json!({"alias": alias}));
            draft.rebuilt("spec.amiSelectorTerms", &field);
        }
        _ => {}
    }
    spec.set("amiSelectorTerms", terms);
    spec.set("amiFamily", if family == "Ubuntu" { "AL2" } else { &family });
    match &*family {
        "Ubuntu" => {
            let ebs = json!({"volumeSize": "20Gi", "volumeType": "gp3", "encrypted": true});
            let disks = json!([{"deviceName": "/dev/sda1", "rootVolume": true, "ebs": ebs}]);
            spec.0.entry("blockDeviceMappings").or_insert(disks);
            draft.note(field, "Ubuntu is gone; AL2 writes the same user data, and Ubuntu's root disk is written out");
        }
        "Custom" => draft.note(field, "your user data must now register the taint karpenter.sh/unregistered:NoExecute"),
        "AL2" => draft.note(field, "EKS publishes no AL2 image after Kubernetes 1.32"),
        "AL2023" if spec.has("userData") => {
            draft.note(
                format_args!("{at}.userData"),
                "the generated NodeConfig now overrides yours where both set a value",
            );
        }
        _ => {}
    }
    Ok(())
}

/// v1 takes whole numbers of Gi, G, Ti or T. The older versions took any quantity, and rounded it up to Gi.
fn in_whole_gibibytes(size: &mut Value) {
    let text = size.as_str().map_or_else(|| size.to_string(), str::to_owned);
    let is_valid = ["Gi", "G", "Ti", "T"].contains(&text.trim_start_matches(|c: char| c.is_ascii_digit()));
    // A bare number was a number of bytes, and a mistake that should show.
    if let Some(bytes) = parse_units(&text).ok().filter(|bytes| !is_valid && *bytes >= 1 << 30) {
        *size = format!("{}Gi", bytes.unsigned_abs().div_ceil(1 << 30)).into();
    }
}
