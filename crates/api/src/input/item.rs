//! Reads the items of a file, on several threads and with the result of one.

use std::num::NonZeroUsize;
use std::sync::mpsc;
use std::thread;

use serde_json::Value;
use tenon_model::Kind;

use super::classify::{Class, classify};
use super::documents::{self, Found, List};
use super::object_type::Type;
use crate::decode::Workload;
use crate::error::Fault;
use crate::wire::{self, Named};
use crate::{Decoded, Decoder, InputError, Resource, resource};

/// This limit is several times what the API server stores.
const MAX_OBJECT_MIB: usize = 8;
/// With more threads, filing the objects is the bottleneck.
const MAX_THREADS: usize = 4;
const BATCH_SIZE: usize = 256;
const BATCHES_AHEAD: usize = 8;

/// What one object turned out to be.
pub(super) enum Item<'a> {
    Object {
        resource: &'static Resource,
        json: &'a str,
        decoded: Decoded,
        /// The pods of a Deployment, StatefulSet or Job that has not been applied.
        manifest: Option<Box<Workload>>,
    },
    /// A ReplicaSet that has not been applied.
    Manifest(Box<Workload>),
    /// An object of one of Karpenter's older APIs.
    Old(Value),
    /// An object that is ignored, and the consequence.
    Unread {
        kind: String,
        consequence: &'static str,
    },
    Irrelevant,
    Kindless,
    /// An object with a kind that Tenon does not know and no `apiVersion`, such as an entry of a timeline.
    Versionless,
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
        batch.iter().for_each(|(list, json)| read_into(&mut read, list, json, decoder));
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

fn read_into<'a>(read: &mut Vec<Item<'a>>, list: &Type, json: &'a str, decoder: &mut Decoder) {
    documents::open_lists(list, json, &mut |Found { api_version, kind, json, fault }| {
        read.push(match fault {
            Some(fault) => Item::Faulty(InputError::in_object(kind, fault)),
            None => object(api_version, kind, json, decoder).unwrap_or_else(Item::Faulty),
        });
    });
}

pub(super) fn object<'a>(
    api_version: &str,
    kind: &str,
    json: &'a str,
    decoder: &mut Decoder,
) -> Result<Item<'a>, InputError> {
    let locate = |namespaced, fault| InputError::in_object(resource::describe(kind, json, namespaced), fault);
    if kind.is_empty() {
        return Ok(Item::Kindless);
    }
    match classify(api_version, kind).map_err(|fault| locate(has_namespace(json), fault))? {
        Class::Read(resource) => {
            within_limit(json).map_err(|fault| locate(resource.namespaced, fault))?;
            let has_pods = matches!(resource.kind, Kind::Deployment | Kind::StatefulSet | Kind::Job);
            let manifest = has_pods.then(|| manifest(resource.kind_name, json, decoder));
            let manifest = manifest.unwrap_or(Ok(None)).map_err(|fault| locate(true, fault))?;
            Ok(Item::Object { resource, json, decoded: decoder.decode(resource, json)?, manifest })
        }
        Class::Workload(kind) => match manifest(kind, json, decoder) {
            Ok(manifest) => Ok(manifest.map_or(Item::Irrelevant, Item::Manifest)),
            Err(fault) => Err(locate(true, fault)),
        },
        Class::Old => tree(api_version, kind, json).map(Item::Old).map_err(|fault| locate(false, fault)),
        Class::Unread(consequence) => Ok(Item::Unread { kind: kind.to_owned(), consequence }),
        Class::Irrelevant if api_version.is_empty() => Ok(Item::Versionless),
        Class::Irrelevant => Ok(Item::Irrelevant),
    }
}

fn manifest(kind: &'static str, json: &str, decoder: &mut Decoder) -> Result<Option<Box<Workload>>, Fault> {
    within_limit(json)?;
    // One that has been applied has its pods in the cluster, if it is to have any.
    let is_applied = !wire::parse::<Named>(json)?.metadata.uid.is_empty();
    if is_applied { Ok(None) } else { Ok(Some(Box::new(decoder.workload(kind, json)?))) }
}

/// The object as a tree, with the type that its list may have given it.
pub(super) fn tree(api_version: &str, kind: &str, json: &str) -> Result<Value, Fault> {
    within_limit(json)?;
    let mut object = Value::Object(wire::parse(json)?);
    object["apiVersion"] = api_version.into();
    object["kind"] = kind.into();
    Ok(object)
}

fn within_limit(json: &str) -> Result<(), Fault> {
    if json.len() > MAX_OBJECT_MIB << 20 {
        return Err(Fault::because(format_args!("larger than the limit of {MAX_OBJECT_MIB} MiB for one object")));
    }
    Ok(())
}

pub(super) fn has_namespace(json: &str) -> bool {
    wire::parse::<Named>(json).is_ok_and(|named| !named.metadata.namespace.is_empty())
}
