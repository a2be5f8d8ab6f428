//! A testbed with Tenon's definitions installed, and the means to run Tenon on it.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

use serde_json::{Value, json};
use tenon_testbed::{
    Delays, Options, Process, Testbed, free_port, is_condition_true, is_terminating, items_at, path_of,
};

use crate::objects::{self, POOL_LABEL, Size, TYPE_LABEL};

pub const NODES: &str = "/api/v1/nodes";
pub const PODS: &str = "/api/v1/pods";
pub const CLAIMS: &str = "/apis/karpenter.sh/v1/nodeclaims";
pub const WEBHOOKS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
pub const POOLS: &str = "/apis/karpenter.sh/v1/nodepools";
pub const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/tenon/leases/karpenter-leader-election";
pub const DISRUPTED: &str = "karpenter.sh/disrupted";
pub const USER: &str = "system:serviceaccount:tenon:tenon";

pub struct World {
    pub bed: Testbed,
    /// The kubeconfig that Tenon is given.
    pub account: PathBuf,
    probe_ports: Mutex<BTreeMap<String, u16>>,
}

/// A running `tenon run`, killed on drop.
pub struct Tenon {
    process: Process,
    metrics_port: u16,
}

impl Deref for Tenon {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Tenon {
    /// The sum of the series whose name and labels contain all of these, if there are any.
    pub fn metric(&self, parts: &[&str]) -> Option<f64> {
        let page = fetch(self.metrics_port, "/metrics").unwrap();
        let series = page.lines().filter(|line| !line.starts_with('#') && parts.iter().all(|it| line.contains(it)));
        series.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).reduce(|sum: f64, value| sum + value)
    }
}

impl Deref for World {
    type Target = Testbed;

    fn deref(&self) -> &Testbed {
        &self.bed
    }
}

impl World {
    /// A whole control plane with the definitions, a node class, and the chart's roles, policies, Secret and PriorityClass.
    pub fn start(delays: Delays) -> Self {
        Self::with_values(delays, "steering=auto")
    }

    pub fn with_values(delays: Delays, values: &str) -> Self {
        let mut world = Self::without_definitions(Options { controller_manager: true, kubelets: Some(delays) });
        world.install(&["crds"]);
        world.create(&objects::node_class());
        world.install_chart(values);
        world.create(&objects::webhook_service("tenon", "localhost"));
        world.account = world.kubeconfig_of("tenon", "tenon");
        world
    }

    fn install_chart(&self, values: &str) {
        let mut helm = Command::new("helm");
        helm.args(["template", "tenon", concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/tenon")]);
        helm.args(["--namespace=tenon", "--set=provider=kwok", "--no-hooks", "--set", values])
            .env("KUBECONFIG", self.kubeconfig());
        let output = helm.output().expect("helm on PATH; scripts/test installs it");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let restricted = json!({"name": "tenon", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}});
        self.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": restricted}));
        let rendered = serde_saphyr::from_multiple::<Value>(&String::from_utf8_lossy(&output.stdout)).unwrap();
        for kind in ["AdmissionPolicy", "Secret", "PriorityClass", "Role"] {
            rendered.iter().filter(|it| text_at(it, "/kind").contains(kind)).for_each(|it| drop(self.create(it)));
        }
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
            "spec": {
                "user": USER,
                "resourceAttributes": {
                    "namespace": "tenon", "group": "coordination.k8s.io", "resource": "leases", "verb": "create",
                },
            },
        });
        self.wait_until("the roles are in force", || self.create(&review)["status"]["allowed"] == true);
        if rendered.iter().any(|object| name_of(object) == "tenon-pod-creation") {
            let (path, pod) = ("/api/v1/namespaces/tenon/pods?dryRun=All", objects::replica_pod("tenon", "other"));
            self.wait_until("the policies are in force", || {
                self.call_as(USER, "POST", path, &pod).is_err_and(|it| it.message.contains("tenon-pod-creation"))
            });
        }
    }

    pub fn without_definitions(options: Options) -> Self {
        let bed = Testbed::start(options);
        fs::write(bed.folder().join("instance-types.json"), objects::instance_types().to_string()).unwrap();
        Self { account: bed.kubeconfig(), bed, probe_ports: Mutex::default() }
    }

    /// Creates the definitions that `tenon` prints for these arguments, unless they exist.
    pub fn install(&self, arguments: &[&str]) {
        let mut files = vec![self.output_of(arguments)];
        if let Some(folder) = std::env::var_os("TENON_TEST_CRDS") {
            files.extend(fs::read_dir(folder).unwrap().map(|file| fs::read_to_string(file.unwrap().path()).unwrap()));
        }
        let documents = files.iter().flat_map(|yaml| serde_saphyr::from_multiple::<Value>(yaml).unwrap());
        let by_path: BTreeMap<_, _> = documents.map(|definition| (path_of(&definition), definition)).collect();
        for (_, definition) in by_path.iter().filter(|(path, _)| self.get(path).is_none()) {
            self.create(definition);
        }
        self.wait_until("the definitions are served", || {
            by_path.keys().all(|path| is_condition_true(&self.get(path).unwrap(), "Established"))
        });
    }

    /// `tenon` with these arguments, and an environment that knows of the testbed alone.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tenon"));
        command.args(arguments).current_dir(self.folder()).env_clear().env("KUBECONFIG", &self.account);
        command.env("INSTANCE_TYPES_FILE_PATH", "instance-types.json").env("LOG_LEVEL", "debug");
        command.env("METRICS_PORT", "0").env("HEALTH_PROBE_PORT", "0");
        command
    }

    pub fn output_of(&self, arguments: &[&str]) -> String {
        let output = self.command(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Why `tenon run` does not start with these flags.
    pub fn refusal(&self, flags: &[&str]) -> String {
        let log = self.folder().join(format!("refusal-{}.log", free_port()));
        let tenon = Process::spawn(self.command(&["run", "--provider=kwok"]).args(flags), &log);
        assert_eq!(self.wait_for("Tenon refuses to start", || tenon.exit_status()).code(), Some(1));
        fs::read_to_string(log).unwrap()
    }

    /// Starts `tenon run` with no stabilization window, and waits until it says that it is ready.
    pub fn run_tenon(&self, flags: &[&str]) -> Tenon {
        self.run_replica("tenon-0", flags)
    }

    /// A replica of the same name has the same identity, as a container that is restarted.
    pub fn run_replica(&self, name: &str, flags: &[&str]) -> Tenon {
        let (port, metrics_port) =
            (*self.probe_ports.lock().unwrap().entry(name.into()).or_insert_with(free_port), free_port());
        let mut command = self.command(&["run", "--provider", "kwok", "--stabilization-window", "0s"]);
        command.args(flags).env("HEALTH_PROBE_PORT", port.to_string()).env("METRICS_PORT", metrics_port.to_string());
        command.env("POD_NAME", name);
        // The chart's policies let the webhook be reached only by its Service.
        if self.get(&path_of(&objects::webhook_service("tenon", ""))).is_some() {
            command.env("WEBHOOK_SERVICE", "tenon-webhook").env("WEBHOOK_PORT", free_port().to_string());
            let pod = objects::replica_pod("tenon", name);
            self.get(&path_of(&pod)).unwrap_or_else(|| self.create(&pod));
        }
        let tenon = Process::spawn(&mut command, &self.folder().join("tenon.log"));
        self.wait_until("Tenon is ready", || {
            assert_eq!(tenon.exit_status(), None, "{}", self.log());
            ["/healthz", "/readyz"].iter().all(|path| fetch(port, path).is_ok_and(|page| page == "ok"))
        });
        Tenon { process: tenon, metrics_port }
    }

    /// Waits until no step shows on the cluster, stops Tenon, and checks that it left nothing of its own.
    pub fn stop_and_check_tidy(&self, tenon: Tenon) {
        self.wait_until("no node is tainted or leaving, and each has one claim", || {
            let nodes = self.list(NODES);
            let ids = |objects: &[Value], pointer| sorted(objects.iter().map(|it| text_at(it, pointer)));
            nodes.iter().all(|node| items_at(node, "/spec/taints").is_empty() && !is_terminating(node))
                && ids(&nodes, "/spec/providerID") == ids(&self.list(CLAIMS), "/status/providerID")
        });
        self.stop(tenon);
        assert_eq!(text_at(&self.get(LEASE).unwrap_or_default(), "/spec/holderIdentity"), "");
        assert_eq!(self.list(WEBHOOKS), [Value::Null; 0]);
        assert!(self.list(PODS).iter().all(|pod| !pod["spec"]["schedulingGates"].to_string().contains("tenon.sh")));
    }

    /// Stops Tenon, and checks that its log is JSON and that it never lacked a right.
    pub fn stop(&self, tenon: Tenon) {
        tenon.signal("TERM");
        assert!(self.wait_for("Tenon exits", || tenon.exit_status()).success(), "{}", self.log());
        for line in self.log().split_inclusive('\n').filter(|line| line.ends_with('\n')) {
            let entry: Value = serde_json::from_str(line).expect(line);
            assert!(["level", "time", "logger", "message"].iter().all(|field| entry[field].is_string()), "{line}");
        }
        assert_eq!(self.forbidden_writes(), [Value::Null; 0]);
    }

    /// The names of the webhooks that Tenon has registered.
    pub fn hooks(&self) -> Vec<String> {
        let registration = self.get(&format!("{WEBHOOKS}/tenon")).unwrap_or_default();
        items_at(&registration, "/webhooks").iter().map(|hook| text_at(hook, "/name")).collect()
    }

    /// Waits until one more line of the log than `before` contains this.
    pub fn wait_for_log(&self, words: &str, before: usize) {
        self.wait_until(&format!("the log says {words:?}"), || self.count_in_log(words) > before);
    }

    pub fn count_in_log(&self, words: &str) -> usize {
        self.log().lines().filter(|line| line.contains(words)).count()
    }

    /// The nodes or claims of a pool.
    pub fn of_pool(&self, collection: &str, pool: &str) -> Vec<Value> {
        self.list(&format!("{collection}?labelSelector={POOL_LABEL}={pool}"))
    }

    /// How many pods of an app Tenon has evicted.
    pub fn evictions_of(&self, app: &str) -> usize {
        self.count_changes(&format!("create pods/eviction {app}-"))
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder().join("tenon.log")).unwrap()
    }

    /// Adds a ready node with its claim, as Karpenter would have left them. A running Tenon might launch the claim
    /// before it has its status, so this comes first.
    pub fn add_node(&self, name: &str, size: Size, pool: &Value) {
        let claim = self.create_with_status(&objects::settled_claim(name, size, pool));
        self.create_with_status(&objects::settled_node(&claim));
    }

    /// Starts a Deployment on one node, from which its pods are then free to move.
    pub fn deploy_on(&self, node: &str, deployment: &Value) {
        let others: Vec<_> = self.list(NODES).iter().map(name_of).filter(|name| name != node).collect();
        let cordon = |on: bool| {
            let patch = json!({"spec": {"unschedulable": on}});
            others.iter().for_each(|name| drop(self.patch(&format!("{NODES}/{name}"), &patch)));
        };
        cordon(true);
        self.deploy(deployment);
        cordon(false);
    }

    /// Creates a Deployment and waits until it is ready.
    pub fn deploy(&self, deployment: &Value) {
        self.create(deployment);
        let app = name_of(deployment);
        self.wait_until("the Deployment is ready", || deployment["spec"]["replicas"] == self.serving(&app).len());
    }

    /// An app's pods that are ready and not terminating.
    pub fn serving(&self, app: &str) -> Vec<Value> {
        let pods = self.list(&format!("{PODS}?labelSelector=app={app}")).into_iter();
        pods.filter(|pod| is_condition_true(pod, "Ready") && !is_terminating(pod)).collect()
    }

    /// The instance types of all nodes, sorted.
    pub fn fleet(&self) -> Vec<String> {
        sorted(self.list(NODES).iter().map(|node| node["metadata"]["labels"][TYPE_LABEL].as_str().unwrap().to_owned()))
    }

    /// Tenon's successful writes, as in `create pods/eviction web-1`. Dry runs are left out.
    pub fn changes(&self) -> Vec<String> {
        let took_effect = |write: &&Value| {
            write["responseStatus"]["code"].as_u64() < Some(300) && !text_at(write, "/requestURI").contains("dryRun")
        };
        let describe = |write: &Value| {
            let [resource, part, name] =
                ["resource", "subresource", "name"].map(|field| text_at(write, &format!("/objectRef/{field}")));
            let slash = if part.is_empty() { "" } else { "/" };
            format!("{} {resource}{slash}{part} {name}", text_at(write, "/verb"))
        };
        self.writes().iter().filter(took_effect).map(describe).collect()
    }

    /// How many of [`Self::changes`] start with `prefix`.
    pub fn count_changes(&self, prefix: &str) -> usize {
        self.changes().iter().filter(|change| change.starts_with(prefix)).count()
    }
}

pub fn name_of(object: &Value) -> String {
    text_at(object, "/metadata/name")
}

pub fn has_taint(node: &Value, key: &str) -> bool {
    items_at(node, "/spec/taints").iter().any(|taint| taint["key"] == key)
}

/// The string at a JSON pointer, or an empty one.
pub fn text_at(object: &Value, pointer: &str) -> String {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned()
}

pub fn sorted(names: impl Iterator<Item = String>) -> Vec<String> {
    let mut names: Vec<_> = names.collect();
    names.sort();
    names
}

/// The body of the answer.
fn fetch(port: u16, path: &str) -> std::io::Result<String> {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    write!(stream, "GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply)?;
    Ok(reply.split_once("\r\n\r\n").unwrap_or_default().1.to_owned())
}
