//! Looks for an autoscaler that the election does not keep away.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, bail};
use tenon_control::Event;
use tenon_model::{Key, Name};
use tokio::time::sleep;

use crate::client::{ApiError, Client};
use crate::driver::{Inbox, Message};
use crate::election::BESIDE_LEASE;
use crate::leases::{self, LeaseHolder, Program, autoscaler_leases};

const INTERVAL: Duration = Duration::from_secs(5);
/// A rival's Lease is free for a moment whenever its replicas change places.
const LOOKS_UNTIL_GONE: u32 = 3;

/// Where another autoscaler would lead.
#[derive(Clone, Debug)]
pub struct Rivals {
    /// The only namespaces that count, since whoever may write a Lease in one of them can hold Tenon back.
    pub namespaces: BTreeSet<Name>,
    /// The name of Karpenter's Lease, if that is not the default.
    pub lease_name: Name,
    /// Leases whose holders manage other nodes.
    pub ignored: Vec<Key>,
    /// Whether Tenon runs beside Karpenter, so that only another Tenon is in its way.
    pub expects_karpenter: bool,
}

pub(crate) struct RivalWatch {
    client: Client,
    rivals: Rivals,
    identity: String,
    /// The Lease that this process contends for, whose holder it waits for.
    own: Option<Key>,
    /// For how many more empty looks a rival counts as there.
    looks_left: u32,
}

impl RivalWatch {
    pub(crate) fn new(client: Client, rivals: Rivals, identity: String, own: Option<Key>) -> Self {
        Self { client, rivals, identity, own, looks_left: 0 }
    }

    /// Fails, saying what to do, if there is a rival. Warns of one that is outside the namespaces that count.
    pub(crate) async fn require_none(&self) -> anyhow::Result<()> {
        if let Some(rival) = self.find().await.context("cannot list Leases, to look for Karpenter")? {
            bail!(objection(&rival));
        }
        let everywhere = autoscaler_leases(&self.client).await.unwrap_or_default();
        for LeaseHolder { lease, holder, .. } in everywhere.iter().filter(|it| self.is_rival(it)) {
            let advice = "if it manages the same nodes, stop it, and add its namespace to --karpenter-namespaces";
            tracing::warn!(%lease, holder, "an autoscaler seems to lead in a namespace that does not count; {advice}");
        }
        Ok(())
    }

    /// Tells the loop whenever a rival comes or goes.
    pub(crate) async fn keep_watch(mut self, inbox: Inbox) -> Infallible {
        loop {
            sleep(INTERVAL).await;
            if let Err(error) = self.look(&inbox).await {
                tracing::debug!(%error, "cannot list Leases, to look for Karpenter");
            }
        }
    }

    pub(crate) async fn look(&mut self, inbox: &Inbox) -> Result<(), ApiError> {
        let (rival, had_rival) = (self.find().await?, self.looks_left > 0);
        self.looks_left = if rival.is_some() { LOOKS_UNTIL_GONE } else { self.looks_left.saturating_sub(1) };
        if had_rival != (self.looks_left > 0) {
            rival.iter().for_each(|rival| tracing::error!("{}", objection(rival)));
            inbox.send(Message::Event(Event::Rival(rival.is_some()))).await;
        }
        Ok(())
    }

    async fn find(&self) -> Result<Option<LeaseHolder>, ApiError> {
        let collections: Vec<_> = self.rivals.namespaces.iter().map(|name| leases::collection(name)).collect();
        let holders = leases::holders(&self.client, &collections, &self.rivals.lease_name).await?;
        Ok(holders.into_iter().find(|it| self.is_rival(it)))
    }

    fn is_rival(&self, it: &LeaseHolder) -> bool {
        let is_harmless = self.own.iter().chain(&self.rivals.ignored).any(|lease| *lease == it.lease);
        // A Tenon beside Karpenter pauses for one that takes over, which must be able to start in a rolling update.
        let gives_way = !self.rivals.expects_karpenter && *it.lease.name == *BESIDE_LEASE;
        let is_expected = self.rivals.expects_karpenter && it.program == Program::Karpenter;
        let is_harmless = is_harmless || gives_way || is_expected;
        it.is_active && it.program != Program::Unknown && it.holder != self.identity && !is_harmless
    }
}

fn objection(LeaseHolder { lease, holder, program, .. }: &LeaseHolder) -> String {
    format!(
        "{} leads on the Lease {lease} (as {holder}), and two autoscalers would launch twice and undo each other's \
         drains. To take over when it stops, run with leader election on and --leader-election-namespace {} \
         --leader-election-name {}. To run beside it, use --provider karpenter or --dry-run. If it manages other nodes, add --ignore-leases \
         {lease}",
        if *program == Program::Tenon { "another Tenon" } else { "Karpenter" },
        lease.namespace,
        lease.name,
    )
}
