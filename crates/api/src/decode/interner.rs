//! One copy of each name, label set and pod shape.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tenon_model::{Labels, Name, PodShape};

use crate::error::Fault;
use crate::wire::{Raw, Text, TextMap};

/// Values by content, and shortcuts to them from the bytes that they were converted from.
#[derive(Debug, Default)]
pub(super) struct Interner {
    names: FxHashSet<Name>,
    label_sets: FxHashSet<Arc<Labels>>,
    shapes: FxHashSet<Arc<PodShape>>,
    labels_by_source: FxHashMap<Box<str>, Arc<Labels>>,
    shapes_by_source: FxHashMap<Box<[u8]>, Arc<PodShape>>,
    source: Transcript,
}

impl Interner {
    pub(super) fn name(&mut self, text: &str) -> Name {
        self.names.get(text).cloned().unwrap_or_else(|| {
            let name = Name::from(text);
            self.names.insert(name.clone());
            name
        })
    }

    /// The name, unless the text is empty.
    pub(super) fn given(&mut self, text: &Text) -> Option<Name> {
        text.given().map(|text| self.name(text))
    }

    pub(super) fn names(&mut self, texts: &[Text]) -> Vec<Name> {
        texts.iter().map(|text| self.name(text)).collect()
    }

    pub(super) fn labels(&mut self, raw: Raw) -> Result<Labels, Fault> {
        Ok(raw.parse::<TextMap>()?.iter().map(|(key, value)| (self.name(key), self.name(value))).collect())
    }

    /// Labels that many objects have alike.
    pub(super) fn shared_labels(&mut self, raw: Raw) -> Result<Arc<Labels>, Fault> {
        let source = raw.json().unwrap_or_default();
        if let Some(labels) = self.labels_by_source.get(source) {
            return Ok(labels.clone());
        }
        let labels = self.labels(raw)?;
        let labels = share(&mut self.label_sets, labels);
        self.labels_by_source.insert(source.into(), labels.clone());
        Ok(labels)
    }

    /// The shape that `convert` makes of `source`, which must hold all that it depends on.
    pub(super) fn shape<S: Hash>(
        &mut self,
        source: &S,
        convert: impl FnOnce(&S, &mut Self) -> Result<PodShape, Fault>,
    ) -> Result<Arc<PodShape>, Fault> {
        self.source.0.clear();
        source.hash(&mut self.source);
        if let Some(shape) = self.shapes_by_source.get(self.source.0.as_slice()) {
            return Ok(shape.clone());
        }
        let key = self.source.0.as_slice().into();
        let shape = convert(source, self)?;
        let shape = share(&mut self.shapes, shape);
        self.shapes_by_source.insert(key, shape.clone());
        Ok(shape)
    }

    pub(super) fn forget_unused(&mut self) {
        // Each table holds references into those after it.
        self.labels_by_source = FxHashMap::default();
        self.shapes_by_source = FxHashMap::default();
        keep_used(&mut self.shapes);
        keep_used(&mut self.label_sets);
        keep_used(&mut self.names);
    }
}

fn share<T: Eq + Hash>(known: &mut FxHashSet<Arc<T>>, value: T) -> Arc<T> {
    known.get(&value).cloned().unwrap_or_else(|| {
        let value = Arc::new(value);
        known.insert(value.clone());
        value
    })
}

fn keep_used<T: Eq + Hash + ?Sized>(known: &mut FxHashSet<Arc<T>>) {
    known.retain(|value| Arc::strong_count(value) > 1);
    known.shrink_to_fit();
}

/// Records what a value feeds to a hasher. That makes an exact key, which no new field can be left out of.
#[derive(Debug, Default)]
struct Transcript(Vec<u8>);

impl Hasher for Transcript {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.len() as u64
    }
}
