//! A copy of the cluster that watches keep current, for commands that only look.

use std::collections::{BTreeMap, BTreeSet};

use tenon_api::{Decoder, RESOURCES, Resource};
use tenon_model::{Cluster, Key};
use tokio::sync::watch::{Receiver, Sender, channel};

use crate::client::Client;
use crate::paths;
use crate::watch::{Change, key_of};

/// After so many objects, a decoder frees the names that it no longer needs.
const TIDY_AFTER: usize = 100_000;

/// The cluster as the watches have shown it.
#[derive(Debug, Default)]
pub struct Mirror {
    cluster: Cluster,
    unlisted: BTreeSet<&'static str>,
    faults: BTreeMap<&'static str, String>,
}

impl Mirror {
    /// Starts the watches. They end with the runtime.
    pub fn follow(client: &Client) -> Receiver<Mirror> {
        let (sender, receiver) =
            channel(Self { unlisted: RESOURCES.iter().map(|it| it.plural).collect(), ..Self::default() });
        RESOURCES.iter().for_each(|resource| drop(tokio::spawn(follow(client.clone(), resource, sender.clone()))));
        receiver
    }

    /// The cluster, once all of it has been listed.
    pub fn cluster(&self) -> Option<&Cluster> {
        self.unlisted.is_empty().then_some(&self.cluster)
    }

    /// Why changes are being missed, if any are.
    pub fn fault(&self) -> Option<String> {
        self.faults.first_key_value().map(|(plural, cause)| format!("cannot watch {plural}: {cause}"))
    }
}

async fn follow(client: Client, resource: &'static Resource, mirror: Sender<Mirror>) {
    let mut watch = client.watch(&format!("{}/{}", paths::group(resource.api_version), resource.plural));
    let (mut decoder, mut decoded) = (Decoder::default(), 0);
    // Two resources may be of one kind, so each keeps its own keys.
    let (mut known, mut unseen) = (BTreeSet::<Key>::new(), BTreeSet::<Key>::new());
    let is_dispensable = resource.supplementary || resource.dispensable || resource.needed_by.is_some();
    loop {
        let change = match watch.next().await {
            Change::Broken(error) if error.code() == Some(404) || (is_dispensable && error.code() == Some(403)) => {
                Change::Listed
            }
            change => change,
        };
        let edit = |mirror: &mut Mirror| match change {
            Change::Listing => {
                unseen.append(&mut known);
                false
            }
            Change::Listed => {
                let gone = std::mem::take(&mut unseen);
                gone.iter().for_each(|key| mirror.cluster.remove(resource.kind, key));
                mirror.unlisted.remove(resource.plural)
                    | mirror.faults.remove(resource.plural).is_some()
                    | !gone.is_empty()
            }
            Change::Applied(json) => {
                // An object that cannot be read keeps its last readable version.
                let object = decoder.decode(resource, &json).ok().map(|it| it.object);
                let key = object.as_ref().map_or_else(|| key_of(&json), |object| object.id().1);
                unseen.remove(&key);
                known.insert(key);
                decoded += 1;
                object.map(|object| mirror.cluster.apply(object)).is_some()
            }
            Change::Removed(key) => {
                mirror.cluster.remove(resource.kind, &key);
                known.remove(&key)
            }
            // A watch that has expired lists anew at once.
            Change::Broken(error) if error.code() == Some(410) => false,
            Change::Broken(error) => mirror.faults.insert(resource.plural, error.to_string()).is_none(),
            Change::Resumed => mirror.faults.remove(resource.plural).is_some(),
        };
        mirror.send_if_modified(edit);
        if decoded >= TIDY_AFTER {
            decoder.forget_unused();
            decoded = 0;
        }
    }
}
