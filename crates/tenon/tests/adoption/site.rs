//! A control plane on which the chart is installed, and the means to play the kubelet of the chart's pods.

use std::fs;
use std::ops::Deref;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use tenon_testbed::{Delays, Options, Process, Testbed, free_port, is_condition_true, items_at, path_of};

use crate::helm::{self, CHART, NAMESPACE, result};
use crate::objects::{self, Size};
use crate::prometheus::get;

pub const NODES: &str = "/api/v1/nodes";
pub const PODS: &str = "/api/v1/namespaces/default/pods";
pub const CLAIMS: &str = "/apis/karpenter.sh/v1/nodeclaims";
pub const STATES: &str = "/apis/tenon.sh/v1alpha1/nodepoolstates";
pub const WEBHOOKS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
pub const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

pub struct Site(Testbed);

/// A process that stands for one of the Deployment's pods.
pub struct Replica {
    _process: Process,
    metrics_port: u16,
}

impl Deref for Site {
    type Target = Testbed;

    fn deref(&self) -> &Testbed {
        &self.0
    }
}

impl Site {
    /// A control plane whose new nodes take this long, with a namespace that admits only restricted pods.
    pub fn start(node_boot: Duration) -> Self {
        let mut options = Options::default();
        (options.controller_manager, options.kubelets) = (true, Some(Delays { node_boot, ..Delays::default() }));
        let site = Self(Testbed::start(options));
        let metadata = json!({"name": NAMESPACE, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}});
        site.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
        fs::write(site.folder().join("instance-types.json"), objects::instance_types().to_string()).unwrap();
        site
    }

    pub fn helm(&self, arguments: &[&str]) -> Command {
        let mut command = helm::command(arguments);
        command.env("KUBECONFIG", self.kubeconfig());
        command
    }

    /// Installs or upgrades the chart, for a Tenon that does not hesitate.
    pub fn install(&self, values: &str) -> Result<(), String> {
        let eager =
            "provider=kwok,controller.extraArgs={--stabilization-window=0s,--instance-types=instance-types.json}";
        result(self.helm(&["upgrade", "--install", "tenon", CHART, "--set", eager, "--set", values]).output())?;
        self.wait_for_definitions();
        Ok(())
    }

    pub fn wait_for_definitions(&self) {
        let are_served = || self.list(DEFINITIONS).iter().all(|it| is_condition_true(it, "Established"));
        self.wait_until("the definitions are served", are_served);
    }

    /// `tenon`, as an administrator runs it.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tenon"));
        command.args(arguments).current_dir(self.folder()).env_clear().env("KUBECONFIG", self.kubeconfig());
        command
    }

    pub fn tenon(&self, arguments: &[&str]) -> Result<String, String> {
        result(self.command(arguments).output())
    }

    /// `tenon` with the arguments, variables and service account that a workload gives its container.
    pub fn container_of(&self, workload: &Value) -> Command {
        let pod = &workload["spec"]["template"]["spec"];
        let arguments: Vec<_> = items_at(pod, "/containers/0/args").iter().filter_map(Value::as_str).collect();
        let mut command = self.command(&arguments);
        for variable in items_at(pod, "/containers/0/env") {
            command.envs(variable["name"].as_str().zip(variable["value"].as_str()));
        }
        let account = pod["serviceAccountName"].as_str().unwrap();
        command.env("KUBECONFIG", self.kubeconfig_of(NAMESPACE, account)).env("POD_NAMESPACE", NAMESPACE);
        command
    }

    /// Starts a replica and waits until it is ready. The webhook's Service is made to lead to loopback.
    pub fn start_replica(&self, metrics_port: u16) -> Replica {
        let deployment = self.get(&format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/tenon")).unwrap();
        let (mut command, health_port) = (self.container_of(&deployment), free_port());
        command.env("HEALTH_PROBE_PORT", health_port.to_string()).env("METRICS_PORT", metrics_port.to_string());
        let (name, service) = (format!("tenon-{health_port}"), objects::webhook_service(NAMESPACE, "localhost"));
        command.env("POD_NAME", &name).env("WEBHOOK_PORT", free_port().to_string());
        if self.get(&path_of(&service)).is_some() {
            self.patch(&path_of(&service), &service);
            self.create(&objects::replica_pod(NAMESPACE, &name));
        }
        let process = Process::spawn(&mut command, &self.folder().join("tenon.log"));
        self.wait_until("Tenon is ready", || {
            assert_eq!(process.exit_status(), None, "{}", self.log());
            get(health_port, "/readyz").is_some()
        });
        Replica { _process: process, metrics_port }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder().join("tenon.log")).unwrap()
    }

    /// Adds a node that has long been ready, and whose claim has these annotations.
    pub fn add_node(&self, name: &str, size: Size, pool: &Value, annotations: &Value) {
        let mut claim = objects::settled_claim(name, size, pool);
        claim["metadata"]["annotations"] = annotations.clone();
        self.create_with_status(&objects::settled_node(&self.create_with_status(&claim)));
    }

    /// Creates a Deployment and waits until it is ready.
    pub fn deploy(&self, deployment: &Value) {
        let path = path_of(&self.create(deployment));
        let is_ready = || self.get(&path).unwrap()["status"]["readyReplicas"] == deployment["spec"]["replicas"];
        self.wait_until("the Deployment is ready", is_ready);
    }
}

impl Replica {
    /// The value of a metric that has no labels.
    pub fn gauge(&self, name: &str) -> Option<f64> {
        get(self.metrics_port, "/metrics")?
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
    }
}

pub fn names(objects: &[Value]) -> Vec<&str> {
    objects.iter().map(|object| object["metadata"]["name"].as_str().unwrap()).collect()
}
