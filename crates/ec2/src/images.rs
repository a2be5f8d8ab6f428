//! Which AMI a class gives each kind of instance. Karpenter must come to the same, or a takeover replaces every node.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use tenon_model::Timestamp;
use tenon_model::keys::{ARCH, OS};

use crate::spec::{Family, Spec};
use crate::status::ImageRequirement;
use crate::{Ami, Problem, Status, keys};

/// An image that can be launched, as EC2 describes it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Image {
    /// Its ID.
    pub id: String,
    /// Its name.
    pub name: String,
    /// EC2's name for its architecture.
    pub architecture: String,
    /// When it was made.
    pub created_at: Option<Timestamp>,
    /// When its owner deprecates it.
    pub deprecated_at: Option<Timestamp>,
}

/// What an image is built for, beyond an architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variant {
    /// Nothing is known.
    Any,
    /// Types with no GPU or accelerator.
    Standard,
    /// Types with a GPU.
    Nvidia,
    /// Types with Inferentia or Trainium.
    Neuron,
    /// Windows of this build.
    Windows(&'static str),
}

/// An SSM parameter that holds the ID of an image.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    /// Where in `spec` it comes from.
    pub field: String,
    /// Its name.
    pub name: String,
    /// What the image is for.
    pub variants: Vec<Variant>,
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "spec.{} (SSM parameter {})", self.field, self.name)
    }
}

impl Status {
    /// Whether it has an image of the kind that the parameter names.
    pub fn has_image_of(&self, parameter: &Parameter) -> bool {
        let architecture = if parameter.name.contains("arm64") { "arm64" } else { "x86_64" }.to_owned();
        let image = Image { architecture, ..Image::default() };
        let is_of = |ami: &Ami, variant: Variant| {
            variant == Variant::Any
                || needs(&image, variant)
                    .is_some_and(|requirements| ami.stands_for(&Ami { requirements, ..Ami::default() }))
        };
        self.amis.iter().any(|ami| parameter.variants.iter().any(|variant| is_of(ami, *variant)))
    }
}

impl Spec {
    /// The parameters that name its images, on a cluster of this version.
    pub fn image_parameters(&self, kubernetes: &str) -> Result<Vec<Parameter>, Problem> {
        let Some((family, version)) = self.alias() else {
            let terms = self.ami_selector_terms.iter().enumerate().filter(|(_, term)| !term.ssm_parameter.is_empty());
            let parameters = terms.map(|(at, term)| Parameter {
                field: format!("amiSelectorTerms[{at}]"),
                name: term.ssm_parameter.clone(),
                variants: vec![Variant::Any],
            });
            return Ok(parameters.collect());
        };
        let field = "amiSelectorTerms[0].alias";
        let minor: Option<u32> = kubernetes.strip_prefix("1.").and_then(|minor| minor.parse().ok());
        if matches!((family, minor), (Family::Al2, Some(33..)) | (Family::Windows2025, Some(..35))) {
            let message = format!("spec.{field}: AWS publishes no such image for Kubernetes {kubernetes}");
            return Err(Problem::new("UnsupportedAlias", message));
        }
        let parameters = published(family, version, kubernetes).into_iter().map(|(path, variants)| Parameter {
            field: field.into(),
            name: format!("/aws/service/{path}/image_id"),
            variants,
        });
        Ok(parameters.collect())
    }
}

/// Where AWS publishes the images of a family.
fn published(family: Family, version: &str, k8s: &str) -> Vec<(String, Vec<Variant>)> {
    use Variant::{Neuron, Nvidia, Standard};
    let release =
        |stem: String| if version == "latest" { "recommended".into() } else { format!("{stem}-{k8s}-{version}") };
    let al2 = |suffix: &str| {
        format!("eks/optimized-ami/{k8s}/amazon-linux-2{suffix}/{}", release(format!("amazon-eks{suffix}-node")))
    };
    let al2023 = |arch: &str, variant: &str| {
        let release = release(format!("amazon-eks-node-al2023-{arch}-{variant}"));
        format!("eks/optimized-ami/{k8s}/amazon-linux-2023/{arch}/{variant}/{release}")
    };
    let bottlerocket = |suffix: &str, arch: &str| {
        format!("bottlerocket/aws-k8s-{k8s}{suffix}/{arch}/{}", version.trim_start_matches('v'))
    };
    match (family, family.windows()) {
        (_, Some((year, build))) => {
            let path = format!("ami-windows-latest/Windows_Server-{year}-English-Core-EKS_Optimized-{k8s}");
            vec![(path, vec![Variant::Windows(build)])]
        }
        (Family::Al2, _) => {
            vec![(al2(""), vec![Standard]), (al2("-arm64"), vec![Standard]), (al2("-gpu"), vec![Neuron, Nvidia])]
        }
        (Family::Al2023, _) => vec![
            (al2023("x86_64", "standard"), vec![Standard]),
            (al2023("x86_64", "nvidia"), vec![Nvidia]),
            (al2023("x86_64", "neuron"), vec![Neuron]),
            (al2023("arm64", "standard"), vec![Standard]),
            (al2023("arm64", "nvidia"), vec![Nvidia]),
        ],
        (Family::Bottlerocket, _) => vec![
            (bottlerocket("", "x86_64"), vec![Standard, Neuron]),
            (bottlerocket("", "arm64"), vec![Standard]),
            (bottlerocket("-nvidia", "x86_64"), vec![Nvidia]),
            (bottlerocket("-nvidia", "arm64"), vec![Nvidia]),
        ],
        _ => Vec::new(),
    }
}

/// For each kind of instance, the newest image that is not deprecated, or else the newest. Newest first.
pub fn choose_images(found: &[(Image, Variant)], now: Timestamp) -> Vec<Ami> {
    let is_deprecated = |image: &Image| image.deprecated_at.is_some_and(|at| at <= now);
    let second = |image: &Image| image.created_at.map(Timestamp::as_second);
    let rank = |image: &Image| (!is_deprecated(image), second(image), image.name.clone());
    let mut best: BTreeMap<Vec<ImageRequirement>, &Image> = BTreeMap::new();
    for (image, variant) in found {
        let Some(needs) = needs(image, *variant) else { continue };
        let known = best.entry(needs).or_insert(image);
        if rank(image) > rank(known) {
            *known = image;
        }
    }
    let mut chosen: Vec<_> = best.into_iter().collect();
    chosen.sort_by_key(|(_, image)| (Reverse(second(image)), image.id.clone()));
    let ami = |(requirements, image): (Vec<ImageRequirement>, &Image)| Ami {
        id: image.id.clone(),
        name: image.name.clone(),
        deprecated: is_deprecated(image),
        requirements,
    };
    chosen.into_iter().map(ami).collect()
}

fn needs(image: &Image, variant: Variant) -> Option<Vec<ImageRequirement>> {
    let presence =
        |key: &str, operator: &str| ImageRequirement { key: key.into(), operator: operator.into(), values: vec![] };
    let equals = |key: &str, value: &str| ImageRequirement { values: vec![value.into()], ..presence(key, "In") };
    let arch = match image.architecture.as_str() {
        "x86_64" => "amd64",
        "arm64" => "arm64",
        _ => return None,
    };
    let mut needs = match variant {
        Variant::Any => vec![],
        Variant::Standard => [keys::ACCELERATOR_COUNT, keys::GPU_COUNT].map(|key| presence(key, "DoesNotExist")).into(),
        Variant::Nvidia => vec![presence(keys::GPU_COUNT, "Exists")],
        Variant::Neuron => vec![presence(keys::ACCELERATOR_COUNT, "Exists")],
        Variant::Windows(build) => vec![equals(OS, "windows"), equals(keys::WINDOWS_BUILD, build)],
    };
    needs.insert(0, equals(ARCH, arch));
    Some(needs)
}
