//! Turns watches into the driver's messages.

use std::convert::Infallible;

use tenon_control::{Event, PAUSE};
use tenon_model::Kind;
use tokio::sync::watch::Receiver;

use crate::client::{ApiError, Client};
use crate::decode::SharedDecoder;
use crate::driver::{Inbox, Message};
use crate::paths;
use crate::view::Feed;
use crate::watch::{Change, key_of};

#[derive(Clone)]
pub(crate) struct Feeder {
    pub(crate) client: Client,
    pub(crate) decoder: SharedDecoder,
    pub(crate) inbox: Inbox,
}

impl Feeder {
    /// Follows a kind, and lists it anew at each signal. It ends with the signal's sender.
    pub(crate) async fn follow_anew_on(self, kind: Kind, mut signal: Receiver<()>) {
        loop {
            tokio::select! {
                never = self.follow(kind) => match never {},
                signalled = signal.changed() => if signalled.is_err() { return },
            }
        }
    }

    pub(crate) async fn follow(&self, kind: Kind) -> Infallible {
        let (feed, mut watch) = (Feed::Objects(kind), self.client.watch(&paths::collection(kind)));
        let may_be_absent = paths::resource(kind).optional && !matches!(kind, Kind::Pool | Kind::Claim);
        let (mut is_listing, mut is_forbidden) = (false, false);
        loop {
            let change = watch.next().await;
            let was_listing = std::mem::replace(&mut is_listing, matches!(change, Change::Listing));
            let message = match change {
                Change::Listing => Message::ListingStarted(kind),
                Change::Listed => Message::ListingEnded(feed),
                Change::Applied(json) => self.read(kind, json),
                Change::Removed(key) => Message::Event(Event::Removed(kind, key)),
                // The definition may be installed later.
                Change::Broken(error) if may_be_absent && was_listing && error.code() == Some(404) => {
                    Message::ListingEnded(feed)
                }
                Change::Broken(error) if paths::resource(kind).dispensable && error.code() == Some(403) => {
                    if !std::mem::replace(&mut is_forbidden, true) {
                        tracing::warn!(watch = %feed, "may not watch, and goes on as if there were none");
                    }
                    self.inbox.send(Message::ListingStarted(kind)).await;
                    Message::ListingEnded(feed)
                }
                Change::Broken(error) => broken(feed, &error),
                Change::Resumed => Message::Resumed(feed),
            };
            self.inbox.send(message).await;
        }
    }

    pub(crate) async fn follow_pause(&self) -> Infallible {
        let mut watch = self.client.watch(&format!("{}?fieldSelector=metadata.name%3D{PAUSE}", paths::STATES));
        let mut exists = false;
        loop {
            let change = watch.next().await;
            exists = matches!(change, Change::Applied(_)) || (exists && !matches!(change, Change::Listing));
            let message = match change {
                Change::Listing => continue,
                Change::Listed => {
                    self.inbox.send(Message::Event(Event::Paused(exists))).await;
                    Message::ListingEnded(Feed::Pause)
                }
                Change::Applied(_) => Message::Event(Event::Paused(true)),
                Change::Removed(_) => Message::Event(Event::Paused(false)),
                Change::Broken(error) => broken(Feed::Pause, &error),
                Change::Resumed => Message::Resumed(Feed::Pause),
            };
            self.inbox.send(message).await;
        }
    }

    fn read(&self, kind: Kind, json: String) -> Message {
        if kind == Kind::Policy {
            return Message::Policy(json);
        }
        let error = match self.decoder.decode(kind, &json) {
            Ok(object) => return Message::Event(Event::Applied(object)),
            Err(error) => error,
        };
        if kind == Kind::Pool {
            // Its last readable version might allow what it now forbids. Nodes without a pool are left running.
            tracing::warn!(%error, "leaving a NodePool and its nodes alone until it can be read");
            return Message::Event(Event::Removed(kind, key_of(&json)));
        }
        tracing::warn!(%error, "keeping the last readable version of an object");
        Message::Unreadable(kind, key_of(&json))
    }
}

fn broken(feed: Feed, error: &ApiError) -> Message {
    if error.code() == Some(410) {
        tracing::debug!(watch = %feed, "a watch has expired, and lists anew");
    } else {
        tracing::warn!(watch = %feed, %error, "cannot watch, and will try again");
    }
    Message::Broken(feed)
}
