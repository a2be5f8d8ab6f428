//! The policies that a simulation lays side by side.

use std::path::{Path, PathBuf};

use tenon_api::{Input, InputError, setting};
use tenon_model::{Cluster, Kind, Object, Policy, Settings, SettingsPatch};
use tenon_sim::Options;

use crate::terminal;

const MAX_COMPARISONS: usize = 16;

/// One `--compare`.
#[derive(Clone, Debug)]
pub struct Comparison {
    name: String,
    change: Change,
}

#[derive(Clone, Debug)]
enum Change {
    File(PathBuf),
    Settings(Box<SettingsPatch>),
}

/// One run's own cluster and options.
pub struct Variant {
    pub name: String,
    pub cluster: Cluster,
    pub options: Options,
}

/// The inputs as they are, and then each comparison.
pub fn all(cluster: &Cluster, options: &Options, comparisons: Vec<Comparison>) -> anyhow::Result<Vec<Variant>> {
    if comparisons.len() > MAX_COMPARISONS {
        return Err(
            InputError::in_file("--compare", format_args!("may be given at most {MAX_COMPARISONS} times")).into()
        );
    }
    let unchanged = |name| Variant { name, cluster: cluster.clone(), options: options.clone() };
    let is_default = cluster.policies.is_empty() && options.tenon.overrides == SettingsPatch::default();
    let mut variants = vec![unchanged(if is_default { "defaults" } else { "as given" }.to_owned())];
    for Comparison { name, change } in comparisons {
        let mut variant = unchanged(name);
        match change {
            Change::File(path) => {
                policies(&path)?.for_each(|policy| variant.cluster.apply(Object::Policy(policy.into())))
            }
            Change::Settings(patch) => variant.options.tenon.overrides = patch.or(&options.tenon.overrides),
        }
        if variant.settings() == variants[0].settings() {
            let cause = "its values are in force already, it names no pool of the input, or a flag or policy beats it";
            terminal::warnings(&[format!("--compare {}: changes no pool's settings: {cause}", variant.name)]);
        }
        variants.push(variant);
    }
    Ok(variants)
}

impl Comparison {
    pub fn parse(text: &str) -> Result<Self, String> {
        let is_inline = text.contains('=') && !Path::new(text).exists();
        let change =
            if is_inline { Change::Settings(setting::inline(text)?.into()) } else { Change::File(text.into()) };
        Ok(Self { name: text.to_owned(), change })
    }

    pub fn named(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }
}

impl Variant {
    fn settings(&self) -> Vec<Settings> {
        self.cluster.pools.keys().map(|pool| self.cluster.settings(pool, &self.options.tenon.overrides)).collect()
    }
}

fn policies(path: &Path) -> Result<impl Iterator<Item = Policy> + use<>, InputError> {
    let mut input = Input::default();
    input.add_path(path)?;
    let loaded = input.finish()?;
    terminal::warnings(&loaded.warnings);
    let (source, cluster) = (path.to_string_lossy(), loaded.cluster);
    let mut others = tenon_api::RESOURCES.iter().filter(|resource| resource.kind != Kind::Policy);
    if let Some(other) = others.find(|resource| !cluster.keys(resource.kind).is_empty()) {
        let kind = if other.kind == Kind::NodeClass { "node class" } else { other.kind_name };
        let cause = format!("holds a {kind}, but --compare takes only NodePoolPolicies");
        return Err(InputError::in_file(&source, cause));
    }
    if cluster.policies.is_empty() {
        return Err(InputError::in_file(&source, "holds no NodePoolPolicy"));
    }
    Ok(cluster.policies.into_values())
}
