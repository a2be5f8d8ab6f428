//! Removing what Tenon leaves on a cluster, however it stopped.

mod marks;
mod spares;
mod stamps;

use std::time::Duration;

use anyhow::{Context, bail};
use serde_json::Value;
use tenon_control::{Outcome, Target};
use tenon_live::{
    ApiError, Client, LEADER_LABEL, LeaseHolder, PLACEHOLDER_CLASS, Patch, Program, Ungated, WEBHOOK_REGISTRATION,
    autoscaler_leases, paths, probe_webhook, readopt, ungate,
};
use tenon_model::{Key, Kind, keys};
use tokio::time::{Instant, sleep};

use self::marks::{Drains, Erasure};
use crate::json::{find, gather, items, key, probed_namespace, text};

const EC2_NODE_CLASSES: &str = "/apis/karpenter.k8s.aws/v1/ec2nodeclasses";
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Kubelets write to their nodes all the time.
const CONFLICT_ATTEMPTS: u32 = 10;

/// How to clean up.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Only say what would be removed.
    pub dry_run: bool,
    /// When to begin.
    pub start: Start,
    /// A Karpenter runs, though its Lease may not show.
    pub beside_karpenter: bool,
}

/// When a cleanup begins.
#[derive(Clone, Copy, Debug)]
pub enum Start {
    /// Once no Tenon leads. It fails if one still does after so long.
    OnceStopped(Duration),
    /// If no Tenon leads for so long. Otherwise there is nothing to do.
    IfAbandoned(Duration),
}

/// What happens in a cleanup.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// These marks are off this object, or in a dry run would be.
    Removed {
        /// Its kind and name.
        object: String,
        /// What was removed.
        marks: String,
    },
    /// Something could not be done. The rest goes on.
    Failed(String),
    /// Something that the operator should know.
    Note(String),
}

/// Removes Tenon's marks, once no Tenon leads, and returns whether it came to that. No pod that has run is evicted or
/// deleted, and no node but an empty one that Tenon had Karpenter launch.
pub async fn run(client: &Client, options: Options, mut report: impl FnMut(Progress)) -> anyhow::Result<bool> {
    let Some(leaders) = wait_for_stop(client, options, &mut report).await? else { return Ok(false) };
    let karpenter_leads = options.beside_karpenter || leaders.iter().any(|lease| lease.program == Program::Karpenter);
    if karpenter_leads {
        let note = format!("Karpenter leads, so {} and DisruptionReason are left to it", keys::DISRUPTED);
        report(Progress::Note(note));
    }
    let mut sweep = Sweep { client, dry_run: options.dry_run, report: &mut report };
    // What holds pods back comes first, and no part depends on the success of another.
    let outcomes = [
        sweep.webhook().await,
        sweep.gates().await,
        sweep.states().await,
        sweep.machines(karpenter_leads).await,
        sweep.released_pods().await,
        if options.beside_karpenter { sweep.stalled_pools().await } else { sweep.pools_and_classes().await },
        sweep.placeholders().await,
        sweep.deletion_costs().await,
        sweep.leader_labels().await,
        // The cleanup's own pod may be on one.
        sweep.spares().await,
    ];
    outcomes.into_iter().filter_map(Result::err).for_each(|error| report(Progress::Failed(format!("{error:#}"))));
    Ok(true)
}

/// The autoscalers that lead when the cleanup may begin, or nothing if it is not called for.
async fn wait_for_stop(
    client: &Client,
    options: Options,
    report: &mut impl FnMut(Progress),
) -> anyhow::Result<Option<Vec<LeaseHolder>>> {
    let (started, mut has_said) = (Instant::now(), false);
    loop {
        let mut leaders = autoscaler_leases(client).await.context("cannot tell whether a Tenon still leads")?;
        leaders.retain(|lease| lease.is_active);
        let sign = match leaders.iter().find(|lease| lease.program == Program::Tenon) {
            Some(tenon) => Some(format!("{} leads on the Lease {}", tenon.holder, tenon.lease)),
            None if !options.dry_run && webhook_answers(client).await => Some("Tenon's webhook still answers".into()),
            None => None,
        };
        match (sign, options.start) {
            (None, Start::IfAbandoned(span)) if started.elapsed() < span => {}
            (None, _) => return Ok(Some(leaders)),
            (Some(_), Start::IfAbandoned(_)) => return Ok(None),
            (Some(sign), _) if options.dry_run => {
                report(Progress::Note(format!("{sign}, so these marks are in use")));
                return Ok(Some(leaders));
            }
            (Some(sign), Start::OnceStopped(wait)) if started.elapsed() >= wait => {
                bail!("{sign}, and a cleanup would pull its steps from under it. Stop every replica of Tenon first")
            }
            (Some(sign), Start::OnceStopped(wait)) => {
                if !std::mem::replace(&mut has_said, true) {
                    report(Progress::Note(format!("{sign}; waiting up to {} s for it to stop", wait.as_secs())));
                }
            }
        }
        sleep(POLL_INTERVAL).await;
    }
}

/// The only sign of a Tenon that runs without leader election.
async fn webhook_answers(client: &Client) -> bool {
    let registration = find(client, WEBHOOK_REGISTRATION).await.ok().flatten();
    match registration.as_ref().and_then(probed_namespace) {
        Some(namespace) => probe_webhook(client, namespace).await.is_ok(),
        None => false,
    }
}

struct Sweep<'a> {
    client: &'a Client,
    dry_run: bool,
    report: &'a mut dyn FnMut(Progress),
}

impl Sweep<'_> {
    async fn webhook(&mut self) -> anyhow::Result<()> {
        if let Some(registration) = find(self.client, WEBHOOK_REGISTRATION).await? {
            self.delete("MutatingWebhookConfiguration", WEBHOOK_REGISTRATION, &target(&registration)).await;
        }
        Ok(())
    }

    async fn gates(&mut self) -> anyhow::Result<()> {
        let is_gated =
            |pod: &Value| items(&pod["spec"]["schedulingGates"]).iter().any(|it| it["name"] == keys::STEERING_GATE);
        for pod in self.pods("fieldSelector=spec.nodeName%3D", |pod| is_gated(&pod).then(|| target(&pod))).await? {
            let ungated = if self.dry_run { Ok(Ungated::Lifted) } else { ungate(self.client, &pod).await };
            let marks = match ungated {
                Ok(Ungated::Deleted) => format!("the whole object, since {} may not be lifted", keys::STEERING_GATE),
                _ => format!("gate {}", keys::STEERING_GATE),
            };
            self.write("Pod", &pod.key, marks, async { Ok(ungated.map(drop)?) }).await;
        }
        Ok(())
    }

    async fn released_pods(&mut self) -> anyhow::Result<()> {
        let read = |pod: Value| Some((target(&pod), text(&pod["metadata"]["labels"][keys::RELEASED]).to_owned()));
        for (pod, hash) in self.pods(&format!("labelSelector={}", keys::RELEASED), read).await? {
            let (client, marks) =
                (self.client, format!("label {}, so that its ReplicaSet has it back", keys::RELEASED));
            self.write("Pod", &pod.key, marks, async { settled(readopt(client, &pod, &hash).await) }).await;
        }
        Ok(())
    }

    async fn placeholders(&mut self) -> anyhow::Result<()> {
        // A workload may have copied the label, but only a placeholder has a Node for its owner too.
        let is_placeholder = |pod: &Value| pod["metadata"]["ownerReferences"][0]["kind"] == "Node";
        let query = format!("labelSelector={}", keys::PLACEHOLDER);
        for pod in self.pods(&query, |pod| is_placeholder(&pod).then(|| target(&pod))).await? {
            self.delete("Pod", &paths::object(Kind::Pod, &pod.key), &pod).await;
        }
        // The chart's goes with the chart, whose Tenon has no right to make another.
        let path = format!("/apis/scheduling.k8s.io/v1/priorityclasses/{PLACEHOLDER_CLASS}");
        let is_tenons = |class: &Value| class["metadata"]["labels"]["app.kubernetes.io/managed-by"].is_null();
        if let Some(class) = find(self.client, &path).await?.filter(is_tenons) {
            self.delete("PriorityClass", &path, &target(&class)).await;
        }
        Ok(())
    }

    async fn deletion_costs(&mut self) -> anyhow::Result<()> {
        let is_ranked = |pod: &Value| pod["metadata"]["annotations"][keys::SHEDDING_RANK].is_string();
        for pod in self.pods("", |pod| is_ranked(&pod).then_some(pod)).await? {
            self.erase("Pod", &paths::object(Kind::Pod, &key(&pod)), pod, marks::on_pod).await;
        }
        Ok(())
    }

    async fn leader_labels(&mut self) -> anyhow::Result<()> {
        for pod in self.pods(&format!("labelSelector={LEADER_LABEL}"), Some).await? {
            self.erase("Pod", &paths::object(Kind::Pod, &key(&pod)), pod, marks::in_labels).await;
        }
        Ok(())
    }

    async fn states(&mut self) -> anyhow::Result<()> {
        for state in gather(self.client, paths::STATES, Some).await? {
            self.erase("NodePoolState", &format!("{}/{}", paths::STATES, key(&state)), state, marks::in_state).await;
        }
        Ok(())
    }

    /// Karpenter does not remove an empty node of a pool that it has been told not to consolidate.
    async fn spares(&mut self) -> anyhow::Result<()> {
        let is_tenons = spares::is_tenons;
        let claims = gather(self.client, &paths::collection(Kind::Claim), |it| is_tenons(&it).then_some(it)).await?;
        for claim in claims {
            let (node, pods) = match text(&claim["status"]["nodeName"]) {
                "" => Default::default(),
                name => (
                    find(self.client, &paths::object(Kind::Node, &Key::new("", name))).await?.unwrap_or_default(),
                    self.pods(&format!("fieldSelector=spec.nodeName%3D{name}"), Some).await?,
                ),
            };
            let path = paths::object(Kind::Claim, &key(&claim));
            if spares::is_spare(&claim, &node, &pods) {
                self.delete("NodeClaim", &path, &target(&claim)).await;
            } else {
                self.erase("NodeClaim", &path, claim, marks::in_metadata).await;
            }
        }
        Ok(())
    }

    async fn stalled_pools(&mut self) -> anyhow::Result<()> {
        let is_stalled = |pool: &Value| pool["spec"]["disruption"]["consolidateAfter"] == "Never";
        for pool in gather(self.client, &paths::collection(Kind::Pool), |it| is_stalled(&it).then(|| key(&it))).await? {
            let note = format!("nothing consolidates the NodePool {pool} while its consolidateAfter is Never");
            (self.report)(Progress::Note(note));
        }
        Ok(())
    }

    async fn machines(&mut self, karpenter_leads: bool) -> anyhow::Result<()> {
        let without_status = |mut node: Value| {
            node["status"].take();
            Some(node)
        };
        let nodes = gather(self.client, &paths::collection(Kind::Node), without_status).await?;
        let claims = gather(self.client, &paths::collection(Kind::Claim), Some).await?;
        let deleting = nodes.iter().chain(&claims).filter(|object| marks::is_deleting(object)).map(marks::provider_id);
        let drains =
            Drains { karpenter_leads, deleting: deleting.filter(|id| !id.is_empty()).map(Into::into).collect() };
        for node in nodes {
            self.erase("Node", &paths::object(Kind::Node, &key(&node)), node, |node| marks::on_node(node, &drains))
                .await;
        }
        for claim in claims {
            let path = paths::object(Kind::Claim, &key(&claim));
            let in_status = |claim: &Value| marks::in_claim_status(claim, &drains);
            self.erase("NodeClaim", &format!("{path}/status"), claim.clone(), in_status).await;
            if !spares::is_tenons(&claim) {
                self.erase("NodeClaim", &path, claim, marks::in_metadata).await;
            }
        }
        Ok(())
    }

    async fn pools_and_classes(&mut self) -> anyhow::Result<()> {
        let claims = gather(self.client, &paths::collection(Kind::Claim), Some).await?;
        let (of_pool, of_class) = (stamps::POOLS.handover(&claims), stamps::CLASSES.handover(&claims));
        for pool in gather(self.client, &paths::collection(Kind::Pool), Some).await? {
            self.erase("NodePool", &paths::object(Kind::Pool, &key(&pool)), pool, &of_pool).await;
        }
        for class in gather(self.client, EC2_NODE_CLASSES, Some).await? {
            let path = format!("{EC2_NODE_CLASSES}/{}", key(&class));
            self.erase("EC2NodeClass", &format!("{path}/status"), class.clone(), marks::in_class_status).await;
            self.erase("EC2NodeClass", &path, class.clone(), &of_class).await;
            self.erase("EC2NodeClass", &path, class, marks::in_metadata).await;
        }
        Ok(())
    }

    async fn pods<T>(&self, query: &str, keep: impl FnMut(Value) -> Option<T>) -> anyhow::Result<Vec<T>> {
        gather(self.client, &format!("{}?{query}", paths::collection(Kind::Pod)), keep).await
    }

    async fn erase(&mut self, kind: &str, path: &str, object: Value, marks_of: impl Fn(&Value) -> Erasure) {
        let marks = marks_of(&object).marks;
        if !marks.is_empty() {
            self.write(kind, &key(&object), marks.join(", "), patch(self.client, path, object, marks_of)).await;
        }
    }

    async fn delete(&mut self, kind: &str, path: &str, object: &Target) {
        let client = self.client;
        let deletion = async {
            match client.delete(path, Some(&object.uid)).await {
                Err(error) if !matches!(error.code(), Some(404 | 409)) => Err(error.into()),
                _ => Ok(()),
            }
        };
        self.write(kind, &object.key, "the whole object".into(), deletion).await;
    }

    async fn write(&mut self, kind: &str, key: &Key, marks: String, work: impl Future<Output = anyhow::Result<()>>) {
        let (object, result) = (format!("{kind} {key}"), if self.dry_run { Ok(()) } else { work.await });
        (self.report)(match result {
            Ok(()) => Progress::Removed { object, marks },
            Err(error) => Progress::Failed(format!("{object}: cannot remove {marks}: {error:#}")),
        });
    }
}

/// A merge patch replaces whole lists, so each names the version that it was made from.
async fn patch(
    client: &Client,
    path: &str,
    mut object: Value,
    marks_of: impl Fn(&Value) -> Erasure,
) -> anyhow::Result<()> {
    for _ in 0..CONFLICT_ATTEMPTS {
        let Erasure { marks, mut patch } = marks_of(&object);
        if marks.is_empty() {
            return Ok(());
        }
        patch["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].take();
        match client.patch(path, Patch::Merge, &patch).await {
            Err(error) if error.code() == Some(409) => {
                object = find(client, path.strip_suffix("/status").unwrap_or(path)).await?.unwrap_or_default();
            }
            Err(error) if error.code() != Some(404) => return Err(error.into()),
            _ => return Ok(()),
        }
    }
    bail!("others keep changing it")
}

fn settled(outcome: Result<Outcome, ApiError>) -> anyhow::Result<()> {
    match outcome? {
        Outcome::Blocked(cause) | Outcome::Refused(cause) | Outcome::Failed(cause) => bail!(cause),
        _ => Ok(()),
    }
}

fn target(object: &Value) -> Target {
    Target { key: key(object), uid: text(&object["metadata"]["uid"]).into() }
}
