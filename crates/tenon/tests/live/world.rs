//! A testbed with Tenon's definitions installed, and the means to run Tenon on it.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::ops::Deref;
use std::process::Command;

use serde_json::Value;
use tenon_testbed::{
    Delays, Options, Process, Testbed, free_port, is_condition_true, is_terminating, items_at, path_of,
};

use crate::objects::{self, Size, TYPE_LABEL};

pub const NODES: &str = "/api/v1/nodes";
pub const PODS: &str = "/api/v1/pods";
pub const CLAIMS: &str = "/apis/karpenter.sh/v1/nodeclaims";
pub const WEBHOOKS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
pub const DISRUPTED: &str = "karpenter.sh/disrupted";

pub struct World {
    pub bed: Testbed,
}

impl Deref for World {
    type Target = Testbed;

    fn deref(&self) -> &Testbed {
        &self.bed
    }
}

impl World {
    /// A whole control plane with the definitions and a node class.
    pub fn start(delays: Delays) -> Self {
        let world = Self::without_definitions(Options { controller_manager: true, kubelets: Some(delays) });
        world.install(&["crds"]);
        world.create(&objects::node_class());
        world
    }

    pub fn without_definitions(options: Options) -> Self {
        let bed = Testbed::start(options);
        fs::write(bed.folder().join("instance-types.json"), objects::instance_types().to_string()).unwrap();
        Self { bed }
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
        command.args(arguments).current_dir(self.folder()).env_clear().env("KUBECONFIG", self.kubeconfig());
        command.env("INSTANCE_TYPES_FILE_PATH", "instance-types.json").env("LOG_LEVEL", "debug");
        command
    }

    pub fn output_of(&self, arguments: &[&str]) -> String {
        let output = self.command(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Starts `tenon run` and waits until it says that it is ready.
    pub fn run_tenon(&self, flags: &[&str]) -> Process {
        let port = free_port();
        let mut command = self.command(&["run", "--provider", "kwok"]);
        command.args(flags).env("HEALTH_PROBE_PORT", port.to_string());
        let tenon = Process::spawn(&mut command, &self.folder().join("tenon.log"));
        self.wait_until("Tenon is ready", || {
            assert_eq!(tenon.exit_status(), None, "{}", self.log());
            ["/healthz", "/readyz"].iter().all(|path| answers_ok(port, path).unwrap_or(false))
        });
        tenon
    }

    /// Waits until no step shows on the cluster, stops Tenon, and checks that it left nothing of its own.
    pub fn stop_and_check_tidy(&self, tenon: Process) {
        self.wait_until("no node is tainted or leaving, and each has one claim", || {
            let nodes = self.list(NODES);
            let ids = |objects: &[Value], pointer| sorted(objects.iter().map(|it| text_at(it, pointer)));
            nodes.iter().all(|node| items_at(node, "/spec/taints").is_empty() && !is_terminating(node))
                && ids(&nodes, "/spec/providerID") == ids(&self.list(CLAIMS), "/status/providerID")
        });
        tenon.signal("TERM");
        assert!(self.wait_for("Tenon exits", || tenon.exit_status()).success(), "{}", self.log());
        assert_eq!(self.list(WEBHOOKS), [Value::Null; 0]);
        assert!(self.list(PODS).iter().all(|pod| items_at(pod, "/spec/schedulingGates").is_empty()));
        for line in self.log().lines() {
            assert!(serde_json::from_str::<Value>(line).is_ok_and(|entry| entry["message"].is_string()), "{line}");
        }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder().join("tenon.log")).unwrap()
    }

    /// Adds a ready node with its claim, as Karpenter would have left them.
    pub fn add_node(&self, name: &str, size: Size, pool: &Value) {
        let claim = self.create_with_status(&objects::settled_claim(name, size, pool));
        self.create_with_status(&objects::settled_node(&claim));
    }

    /// Starts a Deployment on one node, from which its pods are then free to move.
    pub fn deploy_on(&self, node: &str, deployment: &Value) {
        let others: Vec<_> = self.list(NODES).iter().map(name_of).filter(|name| name != node).collect();
        let cordon = |on: bool| {
            let patch = serde_json::json!({"spec": {"unschedulable": on}});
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

fn answers_ok(port: u16, path: &str) -> std::io::Result<bool> {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    write!(stream, "GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply)?;
    Ok(reply.starts_with("HTTP/1.1 200"))
}
