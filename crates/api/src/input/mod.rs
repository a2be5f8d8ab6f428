//! Gathers one cluster from files, folders and listings.

mod classify;
mod documents;
mod file;
mod files;
mod gaps;
mod item;
mod manifests;
mod object_type;
mod old;
mod yaml;

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::num::NonZeroUsize;
use std::path::Path;

use rustc_hash::{FxBuildHasher, FxHashMap};
use tenon_model::{Cluster, Kind, Name, NodeClass, Object};

pub use self::file::{Document, File, Parsed, Reading};
pub use self::files::read_bytes;
use self::item::Item;
use self::manifests::Manifests;
use self::old::Old;
pub use self::yaml::Typing;
use crate::decode::Workload;
use crate::error::Fault;
use crate::{CronJob, Decoded, Decoder, InputError, Resource, decode, decode_text, resource, without_byte_order_marks};

/// A cluster being read. Of two objects with one kind and name, the later replaces the earlier.
#[derive(Debug)]
pub struct Input {
    decoders: Vec<Decoder>,
    found: Found,
}

/// A cluster that has been read.
#[derive(Debug)]
pub struct Loaded {
    /// The objects.
    pub cluster: Cluster,
    /// What was ignored, replaced or assumed.
    pub warnings: Vec<String>,
}

/// What has been read so far.
#[derive(Clone, Debug, Default)]
struct Found {
    cluster: Cluster,
    manifests: Manifests,
    old: Old,
    /// The source and JSON of each. Only a simulation reads them.
    cron_jobs: Vec<(Name, String)>,
    warnings: Vec<String>,
    /// The source of each object, by the hash of its kind and key. A collision would cost only a false warning.
    sources: FxHashMap<u64, Name>,
    /// For each pair of sources, how many objects the second replaced, and the first of them.
    replaced: BTreeMap<(Name, Name), (usize, String)>,
    /// The kinds that were ignored, and what follows.
    unread: BTreeMap<String, &'static str>,
    has_dump: bool,
    check_class: Option<fn(&NodeClass) -> Vec<Fault>>,
}

/// How a file came to be read.
#[derive(Clone, Copy, PartialEq)]
enum Chosen {
    ByName,
    WithFolder,
}

impl Default for Input {
    fn default() -> Self {
        Self::new(NonZeroUsize::MIN)
    }
}

impl Clone for Input {
    fn clone(&self) -> Self {
        Self { decoders: self.decoders.iter().map(|_| Decoder::default()).collect(), found: self.found.clone() }
    }
}

impl Input {
    /// An empty input that decodes large files on up to this many threads. The result does not depend on it.
    pub fn new(threads: NonZeroUsize) -> Self {
        Self { decoders: item::decoders(threads), found: Found::default() }
    }

    /// Has it warn of what `check` finds in a node class, whose settings only a provider can read.
    pub fn checking_classes(mut self, check: fn(&NodeClass) -> Vec<Fault>) -> Self {
        self.found.check_class = Some(check);
        self
    }

    /// Reads a file, the JSON and YAML files under a folder, or standard input for `-`.
    pub fn add_path(&mut self, path: &Path) -> Result<(), InputError> {
        if !path.is_dir() {
            return self.add_text(&files::name(path), &decode_text(&read_bytes(path)?));
        }
        files::under(path)?.iter().try_for_each(|file| {
            self.read(&files::name(file).into(), &decode_text(&read_bytes(file)?), Chosen::WithFolder)
        })
    }

    /// Reads JSON or YAML, which messages call `source`.
    pub fn add_text(&mut self, source: &str, text: &str) -> Result<(), InputError> {
        // A failed `kubectl get` leaves an empty file.
        if text.trim_start().is_empty() {
            return Err(InputError::in_file(source, "is empty"));
        }
        self.read(&source.into(), text, Chosen::ByName)
    }

    /// Reads one object of a known kind, as a listing gives it.
    pub fn add_object(&mut self, source: &Name, resource: &Resource, json: &str) -> Result<(), InputError> {
        let decoded = self.decoders[0].decode(resource, json).map_err(|error| error.of_file(source))?;
        self.found.old.add_current(source, resource, json);
        self.found.add_object(source, resource, json, decoded);
        self.found.cron_jobs.extend((resource.kind == Kind::CronJob).then(|| (source.clone(), json.into())));
        Ok(())
    }

    /// The CronJobs read so far, with their pods. One that is malformed is left out with a warning.
    pub fn cron_jobs(&mut self) -> Vec<CronJob> {
        let mut by_key = BTreeMap::new();
        for (source, json) in &self.found.cron_jobs {
            match self.decoders[0].cron_job(json) {
                Ok(job) => drop(by_key.insert(job.key.clone(), job)),
                Err(fault) => {
                    let error =
                        InputError::in_object(resource::describe("CronJob", json, true), fault.so("it is ignored"));
                    self.found.warnings.push(error.of_file(source).to_string());
                }
            }
        }
        by_key.into_values().collect()
    }

    /// Ends the reading: workloads that were never applied, and have no pods in the input, add pending pods.
    pub fn finish(mut self) -> Result<Loaded, InputError> {
        let converted = self.found.old.convert(&mut self.decoders[0], &mut self.found.warnings)?;
        if !converted.is_empty() {
            for (source, resource, json, decoded) in converted {
                self.found.add_object(&source, resource, &json, decoded);
            }
            old::adopt_nodes(&mut self.found.cluster);
        }
        let Found { mut cluster, manifests, mut warnings, replaced, unread, has_dump, .. } = self.found;
        warnings.extend(replaced.into_iter().map(|((earlier, later), (count, first))| match count {
            1 => format!("{later}: {first} replaces the earlier one in {earlier}"),
            _ => format!("{later}: {first} and {} more replace the earlier ones in {earlier}", count - 1),
        }));
        warnings.extend(unread.iter().map(|(kind, effect)| format!("{kind} objects are not read; {effect}")));
        warnings.extend(gaps::missing_pods(&cluster, has_dump));
        warnings.extend(gaps::missing_nodes(&cluster));
        manifests.add_pods(&mut cluster, &mut warnings)?;
        warnings.extend(cluster.resolve_buffers());
        Ok(Loaded { cluster, warnings })
    }

    fn read(&mut self, source: &Name, text: &str, chosen: Chosen) -> Result<(), InputError> {
        let in_file = |cause| InputError::in_file(source, cause);
        let text = &*without_byte_order_marks(text);
        self.found.has_dump |= documents::is_cluster_info_dump(text);
        let json = documents::as_json(text, Typing::AsSpelled).map_err(in_file)?;
        let (mut count, mut foreign, mut first_kindless) = (0, 0, None);
        item::for_each(&documents::split(&json).map_err(in_file)?, &mut self.decoders, |item| {
            count += 1;
            match item {
                Item::Object { resource, json, decoded, manifest } => {
                    self.found.old.add_current(source, resource, json);
                    self.found.add_object(source, resource, json, decoded);
                    self.found
                        .cron_jobs
                        .extend((resource.kind == Kind::CronJob).then(|| (source.clone(), json.into())));
                    manifest.into_iter().for_each(|workload| self.found.add_manifest(source, *workload));
                }
                Item::Manifest(workload) => self.found.add_manifest(source, *workload),
                Item::Old(object) => self.found.old.add(source, object),
                Item::Unread { kind, consequence } => drop(self.found.unread.insert(kind, consequence)),
                Item::Irrelevant => {}
                Item::Versionless => foreign += 1,
                Item::Kindless => (foreign, first_kindless) = (foreign + 1, first_kindless.or(Some(count))),
                Item::Faulty(error) => return Err(error.numbered(count).of_file(source)),
            }
            Ok(())
        })?;
        match first_kindless {
            _ if foreign == count && count > 0 && (chosen == Chosen::WithFolder || first_kindless.is_none()) => {
                self.found.warnings.push(format!("{source}: holds no Kubernetes object; it is ignored"));
            }
            None => {}
            Some(position) => {
                let fault = Fault::new("kind", "missing; expected Kubernetes objects, as from kubectl get -o json");
                return Err(InputError::in_object(format_args!("object {position}"), fault).of_file(source));
            }
        }
        Ok(())
    }
}

impl Found {
    fn add_manifest(&mut self, source: &Name, workload: Workload) {
        self.manifests.add(source, workload, &mut self.warnings);
    }

    fn add_object(&mut self, source: &Name, resource: &Resource, json: &str, Decoded { object, warnings }: Decoded) {
        self.warnings.extend(warnings.into_iter().map(|warning| format!("{source}: {warning}")));
        if let (Object::NodeClass(class), Some(check)) = (&object, self.check_class) {
            let warning = |fault| format!("{source}: {}: {fault}", resource.describe(json));
            self.warnings.extend(check(class).into_iter().map(warning));
        }
        let (kind, key) = object.id();
        if let Some(earlier) = self.sources.insert(FxBuildHasher.hash_one((kind, &key)), source.clone()) {
            self.replaced.entry((earlier, source.clone())).or_insert_with(|| (0, resource.describe(json))).0 += 1;
        }
        if kind == Kind::StorageClass && decode::is_default_class(json) {
            self.manifests.default_class = Some(key.name);
        }
        self.cluster.apply(object);
    }
}
