//! Gathers one cluster from files, folders and listings.

mod classify;
mod documents;
mod files;
mod gaps;
mod manifests;
mod yaml;

use std::collections::BTreeMap;
use std::path::Path;

use rustc_hash::FxHashMap;
use tenon_model::{Cluster, Key, Kind, Name};

use self::classify::{Class, classify};
use self::documents::{Item, Stop};
pub use self::files::read_bytes;
use self::manifests::Manifests;
use crate::error::Fault;
use crate::{Decoded, Decoder, InputError, Resource, decode, decode_text, resource, wire};

/// A cluster being read. Of two objects with one kind and name, the later replaces the earlier.
#[derive(Debug, Default)]
pub struct Input {
    decoder: Decoder,
    cluster: Cluster,
    manifests: Manifests,
    warnings: Vec<String>,
    /// The source that each object came from.
    sources: FxHashMap<(Kind, Key), Name>,
    /// For each pair of sources, how many objects the second replaced, and the first of them.
    replaced: BTreeMap<(Name, Name), (usize, String)>,
    /// The kinds that were ignored, and what follows.
    unread: BTreeMap<String, &'static str>,
    has_dump: bool,
}

/// A cluster that has been read.
#[derive(Debug)]
pub struct Loaded {
    /// The objects.
    pub cluster: Cluster,
    /// What was ignored, replaced or assumed.
    pub warnings: Vec<String>,
}

/// How a file came to be read.
#[derive(Clone, Copy, PartialEq)]
enum Found {
    ByName,
    InFolder,
}

impl Input {
    /// Reads a file, the JSON and YAML files under a folder, or standard input for `-`.
    pub fn add_path(&mut self, path: &Path) -> Result<(), InputError> {
        if !path.is_dir() {
            return self.add_text(&files::name(path), &decode_text(&read_bytes(path)?));
        }
        let files = files::under(path)?;
        if files.is_empty() {
            return Err(InputError::in_file(&files::name(path), "holds no .json, .yaml or .yml file"));
        }
        files.iter().try_for_each(|file| {
            self.read(&files::name(file).into(), &decode_text(&read_bytes(file)?), Found::InFolder)
        })
    }

    /// Reads JSON or YAML, which messages call `source`.
    pub fn add_text(&mut self, source: &str, text: &str) -> Result<(), InputError> {
        self.read(&source.into(), text, Found::ByName)
    }

    /// Reads one object of a known kind, as a listing gives it.
    pub fn add_object(&mut self, source: &Name, resource: &Resource, json: &str) -> Result<(), InputError> {
        let Decoded { object, warnings } = self.decoder.decode(resource, json).map_err(|e| e.of_file(source))?;
        self.warnings.extend(warnings.into_iter().map(|warning| format!("{source}: {warning}")));
        let (kind, key) = object.id();
        if kind == Kind::StorageClass && decode::is_default_class(json) {
            self.manifests.default_class = Some(key.name.clone());
        }
        if let Some(earlier) = self.sources.insert((kind, key), source.clone()) {
            self.replaced.entry((earlier, source.clone())).or_insert_with(|| (0, resource.describe(json))).0 += 1;
        }
        self.cluster.apply(object);
        Ok(())
    }

    /// Ends the reading: workloads that were never applied, and have no pods in the input, add pending pods.
    pub fn finish(self) -> Result<Loaded, InputError> {
        let Self { mut cluster, mut warnings, .. } = self;
        warnings.extend(self.replaced.into_iter().map(|((earlier, later), (count, first))| match count {
            1 => format!("{later}: {first} replaces the earlier one in {earlier}"),
            _ => format!("{later}: {first} and {} more replace the earlier ones in {earlier}", count - 1),
        }));
        warnings.extend(self.unread.iter().map(|(kind, effect)| format!("{kind} objects are not read; {effect}")));
        warnings.extend(gaps::missing_pods(&cluster, self.has_dump));
        warnings.extend(gaps::missing_nodes(&cluster));
        self.manifests.add_pods(&mut cluster, &mut warnings)?;
        Ok(Loaded { cluster, warnings })
    }

    fn read(&mut self, source: &Name, text: &str, found: Found) -> Result<(), InputError> {
        self.has_dump |= documents::is_cluster_info_dump(text);
        let (mut count, mut kindless) = (0, Vec::new());
        let outcome = documents::for_each(text, &mut |item| {
            count += 1;
            if item.kind.is_empty() {
                kindless.push(count);
                return Ok(());
            }
            self.add_item(source, &item).map_err(|error| error.numbered(count))
        });
        match (outcome, kindless.first()) {
            (Err(Stop::Syntax(cause)), _) => Err(InputError::in_file(source, cause)),
            (Err(Stop::Item(error)), _) => Err(error.of_file(source)),
            (Ok(()), None) if text.trim().is_empty() && found == Found::ByName => {
                Err(InputError::in_file(source, "is empty"))
            }
            (Ok(()), None) => Ok(()),
            (Ok(()), Some(_)) if kindless.len() == count && found == Found::InFolder => {
                self.warnings.push(format!("{source}: holds no Kubernetes object; it is ignored"));
                Ok(())
            }
            (Ok(()), Some(position)) => {
                let fault = Fault::new("kind", "missing; expected Kubernetes objects, as from kubectl get -o json");
                Err(InputError::in_object(format_args!("object {position}"), fault).of_file(source))
            }
        }
    }

    fn add_item(&mut self, source: &Name, item: &Item) -> Result<(), InputError> {
        let locate =
            |namespaced, fault| InputError::in_object(resource::describe(item.kind, item.json, namespaced), fault);
        match classify(item.api_version, item.kind).map_err(|fault| locate(has_namespace(item.json), fault))? {
            Class::Read(resource) => self.add_object(source, resource, item.json)?,
            Class::Workload(kind) => {
                let named = wire::parse::<wire::Named>(item.json).map_err(|fault| locate(true, fault))?;
                // One that has been applied has its pods in the cluster, if it is to have any.
                if named.metadata.uid.is_empty() {
                    let workload = self.decoder.workload(kind, item.json).map_err(|fault| locate(true, fault))?;
                    self.manifests.add(source, workload, &mut self.warnings);
                }
            }
            Class::Unread(consequence) => drop(self.unread.insert(item.kind.to_owned(), consequence)),
            Class::Irrelevant => {}
        }
        Ok(())
    }
}

fn has_namespace(json: &str) -> bool {
    wire::parse::<wire::Named>(json).is_ok_and(|named| !named.metadata.namespace.is_empty())
}
