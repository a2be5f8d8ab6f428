//! Reads the items of a file, on several threads and with the result of one.

use std::num::NonZeroUsize;
use std::sync::mpsc;
use std::{fmt, thread};

use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};

use super::classify::{Class, classify};
use super::documents::{List, Type};
use crate::decode::Workload;
use crate::error::Fault;
use crate::wire::{self, Named, Text};
use crate::{Decoded, Decoder, InputError, Resource, resource};

const MAX_LIST_NESTING: usize = 8;
/// Beyond this, filing the objects is the bottleneck.
const MAX_THREADS: usize = 4;
const BATCH_SIZE: usize = 256;
const BATCHES_AHEAD: usize = 8;

/// What one object turned out to be.
pub(super) enum Item<'a> {
    Object {
        resource: &'static Resource,
        json: &'a str,
        decoded: Decoded,
    },
    /// A workload that has not been applied.
    Manifest(Workload),
    /// An object that is ignored, and the consequence.
    Unread {
        kind: String,
        consequence: &'static str,
    },
    Irrelevant,
    Kindless,
    Faulty(InputError),
}

/// A decoder for each thread that is worth having.
pub(super) fn decoders(threads: NonZeroUsize) -> Vec<Decoder> {
    (0..threads.get().min(MAX_THREADS)).map(|_| Decoder::default()).collect()
}

/// Passes every item of the lists to `each`, in order, until that fails.
pub(super) fn for_each<'a, E>(
    lists: &[List<'a>],
    decoders: &mut [Decoder],
    mut each: impl FnMut(Item<'a>) -> Result<(), E>,
) -> Result<(), E> {
    let items: Vec<_> = lists.iter().flat_map(|list| list.items.iter().map(|json| (&list.of, *json))).collect();
    let batches = || items.chunks(BATCH_SIZE);
    let read_batch = |batch: &[(&Type, &'a str)], decoder: &mut Decoder| {
        let mut read = Vec::with_capacity(batch.len());
        batch.iter().for_each(|(list, json)| read_into(&mut read, list, json, 1, decoder));
        read
    };
    let threads = decoders.len().min(batches().len());
    if threads <= 1 {
        return batches().flat_map(|batch| read_batch(batch, &mut decoders[0])).try_for_each(each);
    }
    thread::scope(|scope| {
        // The threads take turns, so taking turns among their channels restores the order.
        let channels = decoders[..threads].iter_mut().enumerate().map(|(turn, decoder)| {
            let (sender, receiver) = mpsc::sync_channel(BATCHES_AHEAD);
            let mut own = batches().skip(turn).step_by(threads);
            scope.spawn(move || own.try_for_each(|batch| sender.send(read_batch(batch, decoder)).ok()));
            receiver
        });
        let channels: Vec<_> = channels.collect();
        channels.iter().cycle().map_while(|channel| channel.recv().ok()).flatten().try_for_each(&mut each)
    })
}

fn read_into<'a>(read: &mut Vec<Item<'a>>, list: &Type, json: &'a str, depth: usize, decoder: &mut Decoder) {
    let own = Type::of(json);
    let listed_kind = list.kind.strip_suffix("List").unwrap_or_default();
    let api_version = own.api_version.or(if listed_kind.is_empty() { "" } else { &list.api_version });
    let kind = own.kind.or(listed_kind);
    if !kind.ends_with("List") {
        return read.push(object(api_version, kind, json, decoder).unwrap_or_else(Item::Faulty));
    }
    let too_deep = || Fault::because(format_args!("lists are nested deeper than the limit of {MAX_LIST_NESTING}"));
    match if depth < MAX_LIST_NESTING { List::parse(json) } else { Err(too_deep()) } {
        Ok(list) => list.items.iter().for_each(|json| read_into(read, &list.of, json, depth + 1, decoder)),
        Err(fault) => read.push(Item::Faulty(InputError::in_object(kind, fault))),
    }
}

/// Parses all of the object, even one that is of no use: a stray quote in it could hide others.
fn object<'a>(api_version: &str, kind: &str, json: &'a str, decoder: &mut Decoder) -> Result<Item<'a>, InputError> {
    let locate = |namespaced, fault| InputError::in_object(resource::describe(kind, json, namespaced), fault);
    let skipped = |item| wire::parse::<IgnoredAny>(json).map(|_| item).map_err(|fault| locate(false, fault));
    if kind.is_empty() {
        return skipped(Item::Kindless);
    }
    match classify(api_version, kind).map_err(|fault| locate(has_namespace(json), fault))? {
        Class::Read(resource) => Ok(Item::Object { resource, json, decoded: decoder.decode(resource, json)? }),
        Class::Workload(kind) => workload(kind, json, decoder).map_err(|fault| locate(true, fault)),
        Class::Unread(consequence) => skipped(Item::Unread { kind: kind.to_owned(), consequence }),
        Class::Irrelevant => skipped(Item::Irrelevant),
    }
}

fn workload(kind: &'static str, json: &str, decoder: &mut Decoder) -> Result<Item<'static>, Fault> {
    // One that has been applied has its pods in the cluster, if it is to have any.
    let is_applied = !wire::parse::<Named>(json)?.metadata.uid.is_empty();
    if is_applied { Ok(Item::Irrelevant) } else { decoder.workload(kind, json).map(Item::Manifest) }
}

fn has_namespace(json: &str) -> bool {
    wire::parse::<Named>(json).is_ok_and(|named| !named.metadata.namespace.is_empty())
}

impl<'a> Type<'a> {
    /// Reads no further than needed, which in kubectl's output is two fields.
    fn of(json: &'a str) -> Self {
        let mut found = Self::default();
        // Stopping early counts as an error. A real one leaves the kind empty, or shows when the object is parsed.
        let _ = serde_json::Deserializer::from_str(json).deserialize_map(&mut found);
        found
    }
}

impl<'a> Visitor<'a> for &mut Type<'a> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut fields: A) -> Result<(), A::Error> {
        while self.api_version.is_empty() || self.kind.is_empty() {
            match fields.next_key::<Text>()?.as_deref() {
                Some("apiVersion") => self.api_version = fields.next_value()?,
                Some("kind") => self.kind = fields.next_value()?,
                Some(_) => drop(fields.next_value::<IgnoredAny>()?),
                None => break,
            }
        }
        Ok(())
    }
}
