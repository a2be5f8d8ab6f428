//! What kube-state-metrics has recorded. Prometheus does the joins and sums, so no answer lists a replica.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use tenon_model::{Key, Labels, Name, Resources, Timestamp, keys};

use crate::coverage::Coverage;
use crate::demand::Curves;
use crate::prometheus::{SHORTEST_SPAN, STEP, Series, Span};
use crate::{Error, Prometheus};

const PIECE: i64 = 6 * 3600;
/// A pod is scraped within this time of its creation.
const SCRAPE_LAG: i64 = 5 * STEP;
const NODES: &str = "kube_node_created";
pub(crate) const REQUESTS: &str = "kube_pod_container_resource_requests";
pub(crate) const REPLICA_SETS: &str = "kube_replicaset_spec_replicas";
pub(crate) const BIRTHS: &str = "kube_pod_created";
const REPLICAS: &str = r#"created_by_kind=~"ReplicaSet|StatefulSet""#;
const OTHERS: &str = r#"created_by_kind!~"ReplicaSet|StatefulSet|DaemonSet|Node""#;
/// A node's labels, with their names in `kube_node_labels` and in Karpenter's series.
const NODE_LABELS: [(&str, &str, &str); 4] = [
    (keys::INSTANCE_TYPE, "label_node_kubernetes_io_instance_type", "instance_type"),
    (keys::ZONE, "label_topology_kubernetes_io_zone", "zone"),
    (keys::CAPACITY_TYPE, "label_karpenter_sh_capacity_type", "capacity_type"),
    (keys::NODE_POOL, "label_karpenter_sh_nodepool", "nodepool"),
];

/// A kind and a key.
pub(crate) type Owner = (Name, Key);

/// A cluster over some time.
#[derive(Debug, Default)]
pub struct Past {
    pub(crate) span: Span,
    pub(crate) gaps: Vec<Span>,
    /// By name and creation.
    pub(crate) nodes: BTreeMap<(Name, i64), NodeLife>,
    pub(crate) deployments: Curves,
    pub(crate) stateful_sets: Curves,
    pub(crate) replica_sets: Curves,
    /// The owners of ReplicaSets and Jobs.
    pub(crate) parents: BTreeMap<Owner, Owner>,
    /// What one pod of a ReplicaSet or StatefulSet requests.
    pub(crate) requests: BTreeMap<Owner, Resources>,
    /// How many pods each has created.
    pub(crate) births: BTreeMap<Owner, i64>,
    /// The pods of all other owners, or of none, by UID.
    pub(crate) pods: BTreeMap<String, PodLife>,
    /// The series that it has not.
    pub missing: Vec<&'static str>,
    /// Whether Prometheus has warned that an answer may be partial.
    pub is_partial: bool,
    /// What the reader should know.
    pub notes: Vec<String>,
}

#[derive(Debug, Default)]
pub(crate) struct NodeLife {
    pub last_seen: i64,
    pub labels: Labels,
    pub capacity: Resources,
}

#[derive(Debug, Default)]
pub(crate) struct PodLife {
    pub key: Key,
    pub owner: Owner,
    pub created: Option<i64>,
    pub started: Option<i64>,
    pub completed: Option<i64>,
    pub last_seen: i64,
    pub requests: Resources,
}

impl Past {
    /// Reads as much of the time from `start` to `end` as Prometheus has.
    pub fn read(source: &Prometheus, start: Timestamp, end: Timestamp) -> Result<Self, Error> {
        let asked = start.as_second() / STEP * STEP..end.as_second() / STEP * STEP;
        source.require_one_cluster(NODES, asked.end)?;
        let (mut past, mut coverage) = (Self::default(), Coverage::default());
        source.in_pieces(&asked, PIECE, |piece| past.read_piece(source, piece, &mut coverage))?;
        let lack =
            || format!("it has no {NODES} for that time: kube-state-metrics is not scraped, or has other labels");
        (past.span, past.gaps) = (coverage.span().ok_or_else(|| Error::Lacking(lack()))?, coverage.gaps());
        let names: BTreeSet<&str> =
            past.nodes.values().flat_map(|it| it.labels.iter().map(|(key, _)| &**key)).collect();
        let series = [
            ("kube_deployment_spec_replicas", past.deployments.0.is_empty()),
            (REPLICA_SETS, past.replica_sets.0.is_empty()),
            (REQUESTS, past.requests.is_empty()),
            (BIRTHS, !past.has(source, BIRTHS)?),
            ("kube_pod_info", !past.has(source, "kube_pod_info")?),
            ("kube_node_labels or karpenter_nodes_allocatable", !names.contains(keys::INSTANCE_TYPE)),
        ];
        past.missing = series.into_iter().filter_map(|(name, is_missing)| is_missing.then_some(name)).collect();
        past.notes = source.warnings();
        past.is_partial = !past.notes.is_empty();
        if past.span.end - past.span.start + SHORTEST_SPAN < asked.end - asked.start {
            past.notes.push(format!("Prometheus has only the time from {:.0} to {:.0}.", past.start(), past.end()));
        }
        Ok(past)
    }

    /// When it begins.
    pub fn start(&self) -> Timestamp {
        Timestamp::from_second(self.span.start).unwrap_or_default()
    }

    /// When it ends.
    pub fn end(&self) -> Timestamp {
        Timestamp::from_second(self.span.end).unwrap_or_default()
    }

    /// How long nothing was scraped in between.
    pub fn gap_seconds(&self) -> i64 {
        self.gaps.iter().map(|gap| gap.end - gap.start).sum()
    }

    fn has(&self, source: &Prometheus, metric: &str) -> Result<bool, Error> {
        let query = format!("count(last_over_time({}[{SHORTEST_SPAN}s]))", source.select(metric, ""));
        Ok(!source.instant(&query, self.span.end)?.is_empty())
    }

    /// A piece that fails comes again in halves, so all but the last step here may be repeated.
    fn read_piece(&mut self, source: &Prometheus, piece: &Span, coverage: &mut Coverage) -> Result<(), Error> {
        let newest = source.range(&format!("max(timestamp({}))", source.select(NODES, "")), piece)?;
        let seen: Vec<(i64, i64)> = newest.iter().flat_map(Series::points).map(|(at, it)| (at, it as i64)).collect();
        if seen.is_empty() {
            return Ok(());
        }
        let window = Window { source, piece };
        self.read_nodes(&window)?;
        self.read_owners(&window)?;
        self.read_other_pods(&window)?;
        let steps: Vec<i64> = seen.iter().map(|(at, _)| *at).collect();
        for (curves, metric, label) in [
            (&mut self.deployments, "kube_deployment_spec_replicas", "deployment"),
            (&mut self.stateful_sets, "kube_statefulset_replicas", "statefulset"),
            (&mut self.replica_sets, REPLICA_SETS, "replicaset"),
        ] {
            let query = format!("max by (namespace, {label}) ({} > 0)", source.select(metric, ""));
            curves.extend(&source.range(&query, piece)?, label, &steps);
        }
        let Range { start, end } = piece;
        let later = Window { source, piece: &(*start..end + SCRAPE_LAG) };
        let (pods, created) = (later.owners(REPLICAS), later.most(BIRTHS, "", "uid"));
        let query = format!("count by ({OWNER}) ({pods} and on (uid) ({created} > {start} <= {end}))");
        later.ask(&query)?.iter().for_each(|it| *self.births.entry(owner_of(it)).or_default() += it.value() as i64);
        coverage.0.extend(seen);
        Ok(())
    }

    fn read_nodes(&mut self, window: &Window) -> Result<(), Error> {
        let created = window.most(NODES, "", "node");
        let reused = format!("{created} != min by (node) (min_over_time({}))", window.range(NODES, ""));
        let Range { start, end } = *window.piece;
        // Two nodes have had one name.
        if end - start > SHORTEST_SPAN && !window.ask(&reused)?.is_empty() {
            let halves = [start..start.midpoint(end), start.midpoint(end)..end];
            return halves.iter().try_for_each(|piece| self.read_nodes(&Window { piece, ..*window }));
        }
        let created = window.ask(&created)?;
        let created: BTreeMap<&str, i64> = created.iter().map(|it| (it.label("node"), it.value() as i64)).collect();
        let mut each = |query: &str, label: &str, edit: &dyn Fn(&mut NodeLife, &Series)| {
            for series in window.ask(query)? {
                let id = created.get_key_value(series.label(label)).map(|(name, at)| (Name::from(*name), *at));
                id.into_iter().for_each(|id| edit(self.nodes.entry(id).or_default(), &series));
            }
            Ok(())
        };
        each(&window.last_seen(NODES, "", "node"), "node", &|life, it| {
            life.last_seen = life.last_seen.max(it.value() as i64)
        })?;
        let sizes = window.most("kube_node_status_capacity", r#"resource=~"cpu|memory""#, "node, resource");
        each(&sizes, "node", &|life, it| set_amount(&mut life.capacity, it))?;
        for (metric, node, names) in [
            ("karpenter_nodes_allocatable", "node_name", NODE_LABELS.map(|(key, _, name)| (key, name))),
            ("kube_node_labels", "node", NODE_LABELS.map(|(key, name, _)| (key, name))),
        ] {
            let by = format!("{node}, {}", names.map(|(_, name)| name).join(", "));
            each(&window.most(metric, "", &by), node, &|life, series| {
                let given = names.iter().filter(|(_, name)| !series.label(name).is_empty());
                given.for_each(|(key, name)| life.labels.insert(*key, series.label(name)));
            })?;
        }
        Ok(())
    }

    fn read_owners(&mut self, window: &Window) -> Result<(), Error> {
        let query = format!(
            "max by ({OWNER}, resource) ({} * on (uid) group_left ({OWNER}) {})",
            window.requests(),
            window.owners(REPLICAS)
        );
        window.ask(&query)?.iter().for_each(|it| set_amount(self.requests.entry(owner_of(it)).or_default(), it));
        for (kind, metric, label) in
            [("ReplicaSet", "kube_replicaset_owner", "replicaset"), ("Job", "kube_job_owner", "job_name")]
        {
            let by = format!("namespace, {label}, owner_kind, owner_name");
            let owned = window.ask(&window.most(metric, r#"owner_kind!~"|<none>""#, &by))?;
            let parent =
                |it: &Series| ((kind.into(), it.key(label)), (it.label("owner_kind").into(), it.key("owner_name")));
            self.parents.extend(owned.iter().map(parent));
        }
        Ok(())
    }

    fn read_other_pods(&mut self, window: &Window) -> Result<(), Error> {
        for series in window.ask(&window.last_seen("kube_pod_info", OTHERS, &format!("uid, pod, {OWNER}")))? {
            let life = self.pods.entry(series.label("uid").to_owned()).or_default();
            (life.key, life.owner) = (series.key("pod"), owner_of(&series));
            life.last_seen = life.last_seen.max(series.value() as i64);
        }
        let mut each = |query: String, edit: fn(&mut PodLife, &Series)| {
            for series in window.ask(&format!("{query} and on (uid) {}", window.owners(OTHERS)))? {
                self.pods.get_mut(series.label("uid")).into_iter().for_each(|life| edit(life, &series));
            }
            Ok(())
        };
        each(window.most(BIRTHS, "", "uid"), |life, it| life.created = Some(it.value() as i64))?;
        each(window.most("kube_pod_start_time", "", "uid"), |life, it| life.started = Some(it.value() as i64))?;
        each(window.most("kube_pod_completion_time", "", "uid"), |life, it| life.completed = Some(it.value() as i64))?;
        each(window.requests(), |life, it| set_amount(&mut life.requests, it))
    }
}

const OWNER: &str = "namespace, created_by_kind, created_by_name";

/// Instant queries over one piece of time. Each takes a maximum first, so that a second exporter changes nothing.
struct Window<'a> {
    source: &'a Prometheus<'a>,
    piece: &'a Span,
}

impl Window<'_> {
    fn ask(&self, query: &str) -> Result<Vec<Series>, Error> {
        self.source.instant(query, self.piece.end)
    }

    fn range(&self, metric: &str, matchers: &str) -> String {
        format!("{}[{}s]", self.source.select(metric, matchers), self.piece.end - self.piece.start)
    }

    fn most(&self, metric: &str, matchers: &str, by: &str) -> String {
        format!("max by ({by}) (max_over_time({}))", self.range(metric, matchers))
    }

    fn last_seen(&self, metric: &str, matchers: &str, by: &str) -> String {
        let (selector, length) = (self.source.select(metric, matchers), self.piece.end - self.piece.start);
        format!("max by ({by}) (max_over_time(timestamp({selector})[{length}s:{STEP}s]))")
    }

    /// One series for each pod, though it is adopted or released meanwhile.
    fn owners(&self, matchers: &str) -> String {
        format!("topk by (uid) (1, {})", self.most("kube_pod_info", matchers, &format!("uid, {OWNER}")))
    }

    fn requests(&self) -> String {
        let containers = self.most(REQUESTS, r#"resource=~"cpu|memory""#, "uid, container, resource");
        format!("sum by (uid, resource) ({containers})")
    }
}

fn owner_of(series: &Series) -> Owner {
    (series.label("created_by_kind").into(), series.key("created_by_name"))
}

fn set_amount(resources: &mut Resources, series: &Series) {
    let resource = series.label("resource");
    resources
        .set(resource, (series.value() * if resource == "cpu" { 1e3 } else { 1.0 }).round().clamp(0.0, 1e15) as i64);
}
