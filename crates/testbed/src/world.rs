//! The end-to-end harness: a testbed, and the means to install and run Tenon on it.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::manifests::{self, POOL_LABEL, Size, TYPE_LABEL};
use crate::paths::{CLAIMS, DEFINITIONS, LEASE, NODES, PODS, WEBHOOKS};
use crate::program::{self, output_of, result};
use crate::{
    Delays, Options, Process, Tenon, Testbed, aws, documents, free_port, helm, is_condition_true, is_terminating,
    items_at, label, name_of, path_of, sorted, text_at,
};

/// Tenon's service account in [`World::start`].
pub const USER: &str = "system:serviceaccount:tenon:tenon";

/// A control plane on which Tenon runs.
pub struct World {
    /// The control plane.
    pub bed: Testbed,
    /// The kubeconfig that Tenon is given.
    pub account: PathBuf,
    /// Where Tenon's pods and Service are.
    namespace: &'static str,
    /// The flags of `tenon run` that every test of this world has.
    flags: &'static [&'static str],
    environment: Vec<(&'static str, String)>,
    probe_ports: Mutex<BTreeMap<String, u16>>,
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

    /// Like [`Self::start`], with the rights that these values of the chart give.
    pub fn with_values(delays: Delays, values: &str) -> Self {
        let mut world = Self::without_definitions(Options::whole(delays));
        world.install_definitions(&["crds"]);
        world.create(&manifests::node_class());
        world.grant_rights(values);
        world.create(&manifests::webhook_service("tenon", "localhost"));
        world.account = world.kubeconfig_of("tenon", "tenon");
        world
    }

    /// Like [`Self::start`], for a Tenon beside [`Testbed::run_karpenter`], with the chart's smaller rights.
    pub fn beside_karpenter(delays: Delays) -> Self {
        Self { flags: &["--provider=karpenter"], ..Self::with_values(delays, "provider=karpenter") }
    }

    /// An empty control plane, on which Tenon has every right and the kwok provider.
    pub fn without_definitions(options: Options) -> Self {
        Self::new(options, &["--provider=kwok"], &[("INSTANCE_TYPES_FILE_PATH", "instance-types.json")])
    }

    /// A whole control plane with the definitions, on which Tenon has every right and calls this endpoint for AWS.
    pub fn on_aws(endpoint: &str) -> Self {
        let options = Options::whole(Delays::default());
        let environment = [&aws::environment(endpoint)[..], &aws::SETTINGS].concat();
        let world = Self::new(options, &["--provider=aws", "--min-node-lifetime=0s"], &environment);
        world.install_definitions(&["crds"]);
        world
    }

    /// A whole control plane with only a namespace for [`Self::install_chart`]. Tenon gets no setting but the chart's.
    pub fn for_chart(delays: Delays) -> Self {
        let mut world = Self::new(Options::whole(delays), &[], &[]);
        (world.namespace, world.environment) = (helm::NAMESPACE, Vec::new());
        world.create(&manifests::restricted_namespace(world.namespace));
        world
    }

    fn new(options: Options, flags: &'static [&'static str], variables: &[(&'static str, &str)]) -> Self {
        let bed = Testbed::start(options);
        fs::write(bed.folder().join("instance-types.json"), manifests::instance_types().to_string()).unwrap();
        let common = [("LOG_LEVEL", "debug"), ("METRICS_PORT", "0"), ("HEALTH_PROBE_PORT", "0")];
        let environment = variables.iter().chain(&common).map(|(name, value)| (*name, (*value).to_owned())).collect();
        Self { account: bed.kubeconfig(), bed, namespace: "tenon", flags, environment, probe_ports: Mutex::default() }
    }

    fn grant_rights(&self, values: &str) {
        let flags = ["--namespace=tenon", "--set=provider=kwok", "--no-hooks", "--set", values];
        let rendered = documents(&helm::template(helm::CHART, &flags).unwrap());
        self.create(&manifests::restricted_namespace("tenon"));
        for kind in ["AdmissionPolicy", "Secret", "PriorityClass", "Role"] {
            rendered.iter().filter(|it| text_at(it, "/kind").contains(kind)).for_each(|it| drop(self.create(it)));
        }
        let leases =
            json!({"namespace": "tenon", "group": "coordination.k8s.io", "resource": "leases", "verb": "create"});
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
            "spec": {"user": USER, "resourceAttributes": leases},
        });
        self.wait_until("the roles are in force", || self.create(&review)["status"]["allowed"] == true);
        if rendered.iter().any(|object| name_of(object) == "tenon-pod-creation") {
            let (path, pod) = ("/api/v1/namespaces/tenon/pods?dryRun=All", manifests::replica_pod("tenon", "other"));
            self.wait_until("the policies are in force", || {
                self.call_as(USER, "POST", path, &pod).is_err_and(|it| it.message.contains("tenon-pod-creation"))
            });
        }
    }

    /// Creates the definitions that `tenon` prints for these arguments, unless they exist. `TENON_TEST_CRDS` may name a
    /// folder of definitions, such as Karpenter's own, that take their place.
    pub fn install_definitions(&self, arguments: &[&str]) {
        let mut files = vec![self.output_of(arguments)];
        if let Some(folder) = std::env::var_os("TENON_TEST_CRDS") {
            files.extend(fs::read_dir(folder).unwrap().map(|file| fs::read_to_string(file.unwrap().path()).unwrap()));
        }
        let definitions = files.iter().flat_map(|yaml| documents(yaml));
        let by_path: BTreeMap<_, _> = definitions.map(|definition| (path_of(&definition), definition)).collect();
        for (_, definition) in by_path.iter().filter(|(path, _)| self.get(path).is_none()) {
            self.create(definition);
        }
        self.wait_for_definitions();
    }

    /// Waits until every definition is served.
    pub fn wait_for_definitions(&self) {
        let are_served = || self.list(DEFINITIONS).iter().all(|it| is_condition_true(it, "Established"));
        self.wait_until("the definitions are served", are_served);
    }

    /// Helm, as an administrator of this cluster runs it.
    pub fn helm(&self, arguments: &[&str]) -> Command {
        let mut command = helm::command(arguments);
        command.env("KUBECONFIG", self.kubeconfig());
        command
    }

    /// Installs or upgrades the chart, with no stabilization window.
    pub fn install_chart(&self, values: &str) -> Result<(), String> {
        let eager =
            "provider=kwok,controller.extraArgs={--stabilization-window=0s,--instance-types=instance-types.json}";
        result(self.helm(&["upgrade", "--install", "tenon", helm::CHART, "--set", eager, "--set", values]).output())?;
        self.wait_for_definitions();
        Ok(())
    }

    /// `tenon` with these arguments, and an environment that knows of the testbed alone.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = program::command(arguments);
        command.current_dir(self.folder()).env("KUBECONFIG", &self.account).envs(self.environment.clone());
        command
    }

    /// `tenon` with the arguments, variables and service account that a workload gives its container.
    pub fn container_of(&self, workload: &Value) -> Command {
        let pod = &workload["spec"]["template"]["spec"];
        let arguments: Vec<_> = items_at(pod, "/containers/0/args").iter().filter_map(Value::as_str).collect();
        let mut command = self.command(&arguments);
        for variable in items_at(pod, "/containers/0/env") {
            command.envs(variable["name"].as_str().zip(variable["value"].as_str()));
        }
        let account = self.kubeconfig_of(self.namespace, &text_at(pod, "/serviceAccountName"));
        command.env("KUBECONFIG", account).env("POD_NAMESPACE", self.namespace);
        command
    }

    /// What `tenon` prints for these arguments if it succeeds, and else all that it wrote.
    pub fn tenon(&self, arguments: &[&str]) -> Result<String, String> {
        result(self.command(arguments).output())
    }

    /// What `tenon` prints for these arguments, with which it must succeed.
    #[track_caller]
    pub fn output_of(&self, arguments: &[&str]) -> String {
        output_of(&mut self.command(arguments))
    }

    /// Why `tenon run` does not start with these flags.
    pub fn refusal(&self, flags: &[&str]) -> String {
        let log = self.folder().join(format!("refusal-{}.log", free_port()));
        let tenon = Process::spawn(self.command(&["run"]).args(self.flags).args(flags), &log);
        assert_eq!(self.wait_for("Tenon refuses to start", || tenon.exit_status()).code(), Some(1));
        fs::read_to_string(log).unwrap()
    }

    /// Starts `tenon run` with no stabilization window.
    pub fn spawn_tenon(&self, flags: &[&str]) -> Tenon {
        self.spawn("tenon-0", self.run_command(flags), free_port())
    }

    /// Like [`Self::spawn_tenon`], and waits until it says that it is ready.
    pub fn run_tenon(&self, flags: &[&str]) -> Tenon {
        self.run_replica("tenon-0", flags)
    }

    /// A replica of the same name has the same identity, as a container that is restarted.
    pub fn run_replica(&self, name: &str, flags: &[&str]) -> Tenon {
        let mut command = self.run_command(flags);
        // The chart's policies let the webhook be reached only by its Service.
        if self.get(&path_of(&manifests::webhook_service(self.namespace, ""))).is_some() {
            command.env("WEBHOOK_SERVICE", "tenon-webhook");
        }
        self.once_ready(self.spawn(name, command, free_port()))
    }

    /// Starts a replica as the chart's Deployment describes it, and waits until it is ready.
    pub fn run_deployed(&self, metrics_port: u16) -> Tenon {
        let deployment = self.get(&format!("/apis/apps/v1/namespaces/{}/deployments/tenon", self.namespace)).unwrap();
        self.once_ready(self.spawn(&format!("tenon-{metrics_port}"), self.container_of(&deployment), metrics_port))
    }

    fn run_command(&self, flags: &[&str]) -> Command {
        self.command(&[&["run", "--stabilization-window=0s"], self.flags, flags].concat())
    }

    /// If the webhook has a Service, that is made to lead to loopback, and the replica gets a pod.
    fn spawn(&self, name: &str, mut command: Command, metrics_port: u16) -> Tenon {
        let probe_port = *self.probe_ports.lock().unwrap().entry(name.into()).or_insert_with(free_port);
        command.env("HEALTH_PROBE_PORT", probe_port.to_string()).env("METRICS_PORT", metrics_port.to_string());
        let (service, pod) =
            (manifests::webhook_service(self.namespace, "localhost"), manifests::replica_pod(self.namespace, name));
        if let Some(stored) = self.get(&path_of(&service)) {
            if stored["spec"]["type"] != service["spec"]["type"] {
                self.patch(&path_of(&service), &service);
            }
            self.get(&path_of(&pod)).unwrap_or_else(|| self.create(&pod));
            command.env("WEBHOOK_PORT", free_port().to_string());
        }
        let process = Process::spawn(command.env("POD_NAME", name), &self.folder().join("tenon.log"));
        Tenon { process, probe_port, metrics_port }
    }

    fn once_ready(&self, tenon: Tenon) -> Tenon {
        self.wait_until("Tenon is ready", || {
            assert_eq!(tenon.exit_status(), None, "{}", self.log());
            tenon.is_ready()
        });
        tenon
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

    /// Stops Tenon, and checks that it ends well.
    pub fn terminate(&self, tenon: Tenon) {
        tenon.signal("TERM");
        assert!(self.wait_for("Tenon exits", || tenon.exit_status()).success(), "{}", self.log());
    }

    /// Stops Tenon, and checks that its log is JSON and that it never lacked a right.
    pub fn stop(&self, tenon: Tenon) {
        self.terminate(tenon);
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

    /// Whether one line of the log has all these words.
    pub fn has_logged(&self, words: &[&str]) -> bool {
        self.log().lines().any(|line| words.iter().all(|word| line.contains(word)))
    }

    /// How many lines of the log contain this.
    pub fn count_in_log(&self, words: &str) -> usize {
        self.log().lines().filter(|line| line.contains(words)).count()
    }

    /// The nodes or claims of a pool.
    pub fn of_pool(&self, collection: &str, pool: &str) -> Vec<Value> {
        self.list(&format!("{collection}?labelSelector={POOL_LABEL}={pool}"))
    }

    /// Every key in Tenon's domain that is a label, annotation, finalizer, taint or gate in these collections.
    pub fn marks(&self, collections: &[&str]) -> Vec<String> {
        let objects: Vec<_> = collections.iter().flat_map(|path| self.list(path)).collect();
        let places = [
            "/metadata/labels",
            "/metadata/annotations",
            "/metadata/finalizers",
            "/spec/taints",
            "/spec/schedulingGates",
        ];
        let text: String = objects
            .iter()
            .flat_map(|it| places.map(|place| it.pointer(place)))
            .flatten()
            .map(Value::to_string)
            .collect();
        text.split('"').filter(|word| word.starts_with("tenon.sh/")).map(str::to_owned).collect()
    }

    /// How many pods of an app Tenon has evicted.
    pub fn evictions_of(&self, app: &str) -> usize {
        self.count_changes(&format!("create pods/eviction {app}-"))
    }

    /// What all replicas have logged.
    pub fn log(&self) -> String {
        fs::read_to_string(self.folder().join("tenon.log")).unwrap()
    }

    /// Adds a ready node with its claim, as Karpenter would have left them. A running Tenon might launch the claim
    /// before it has its status, so this comes first.
    pub fn add_node(&self, name: &str, size: Size, pool: &Value) {
        self.add_annotated_node(name, size, pool, &Value::Null);
    }

    /// Like [`Self::add_node`], with these annotations on the claim.
    pub fn add_annotated_node(&self, name: &str, size: Size, pool: &Value, annotations: &Value) {
        let mut claim = manifests::settled_claim(name, size, pool);
        claim["metadata"]["annotations"] = annotations.clone();
        self.create_with_status(&manifests::settled_node(&self.create_with_status(&claim)));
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
        sorted(self.list(NODES).iter().map(|node| label(node, TYPE_LABEL).to_owned()))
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
