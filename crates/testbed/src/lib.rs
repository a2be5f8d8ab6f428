//! A real Kubernetes control plane on loopback, for tests.
//!
//! [`Testbed::start`] runs etcd, kube-apiserver, kube-scheduler and, if asked, the controller manager from `PATH`,
//! and kills them on drop. Objects are plain JSON. Every method blocks, and panics when it fails, as a test should.
//! A [`World`] is a testbed on which the `tenon` binary runs, and [`manifests`] builds the objects.
//!
//! ```no_run
//! use tenon_testbed::{Options, Testbed, manifests};
//!
//! let bed = Testbed::start(Options::default());
//! bed.create(&manifests::namespace("apps", serde_json::json!({})));
//! bed.wait_until("the namespace exists", || bed.get("/api/v1/namespaces/apps").is_some());
//! ```

mod api;
pub mod aws;
mod chromium;
pub mod devices;
pub mod helm;
mod json;
mod karpenter;
mod kubelets;
pub mod manifests;
pub mod paths;
mod plane;
mod process;
pub mod program;
mod proxy;
mod relay;
mod replica;
mod world;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::api::Api;
pub use crate::api::{Refusal, path_of};
pub use crate::chromium::Chromium;
pub use crate::json::*;
pub use crate::karpenter::Karpenter;
pub use crate::kubelets::{Delays, NEVER_READY};
use crate::plane::ControlPlane;
pub use crate::plane::SECOND_SCHEDULER;
pub use crate::process::{Process, free_port};
use crate::proxy::Traffic;
pub use crate::proxy::{Hold, Proxy};
pub use crate::relay::Relay;
pub use crate::replica::{Tenon, http_get};
pub use crate::world::{USER, World};

/// How long a test waits. It is generous, since tests share a few cores with several control planes.
const PATIENCE: Duration = Duration::from_secs(180);
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// What runs besides etcd, kube-apiserver and kube-scheduler.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Run the workload, disruption, quota and garbage collection controllers.
    pub controller_manager: bool,
    /// Play every node's kubelet, with these delays.
    pub kubelets: Option<Delays>,
    /// Turn on the parts of DRA that are alpha: shares, taints and extended resources.
    pub alpha_devices: bool,
}

impl Options {
    /// The controller manager and the kubelets too.
    pub fn whole(delays: Delays) -> Self {
        Self { controller_manager: true, kubelets: Some(delays), ..Self::default() }
    }
}

/// A running control plane and an administrator's client for it.
pub struct Testbed {
    // Dropped first, so that the kubelets stop before the servers do.
    runtime: Runtime,
    api: Api,
    plane: ControlPlane,
    /// The writes, by position, that met an API server which was not ready.
    restarts: Vec<Range<usize>>,
}

impl Testbed {
    /// Starts a control plane and waits until it serves. The namespace `default` exists then.
    pub fn start(options: Options) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.expect("a runtime");
        let plane = ControlPlane::start_api_server(options);
        let api = runtime.block_on(Api::connect(&plane.kubeconfig(plane::ADMIN)));
        let mut bed = Self { runtime, api, plane, restarts: Vec::new() };
        bed.wait_for_api_server();
        bed.plane.start_controllers(options);
        if let Some(delays) = options.kubelets {
            bed.runtime.spawn(kubelets::play(bed.api.clone(), delays));
        }
        bed
    }

    /// Kills kube-apiserver and waits for a new one. Watches from before cannot resume, and must list again.
    pub fn restart_api_server(&mut self) {
        let before = self.writes().len();
        self.plane.restart_api_server();
        self.wait_for_api_server();
        self.restarts.push(before..self.writes().len());
    }

    /// Starts the Karpenter for KWOK that `TENON_TEST_KARPENTER` names, or else a stand-in. It takes no Lease.
    pub fn run_karpenter(&self) -> Karpenter {
        match std::env::var_os("TENON_TEST_KARPENTER") {
            Some(binary) => Karpenter::real(binary.as_ref(), &self.plane.kubeconfig(plane::ADMIN), self.plane.folder()),
            None => Karpenter::stand_in(&self.runtime, self.api.clone()),
        }
    }

    /// A folder that lives as long as the testbed. It holds the logs, and is kept if the test fails.
    pub fn folder(&self) -> PathBuf {
        self.plane.folder().to_owned()
    }

    /// A kubeconfig for the program under test, whose user may do anything and shows in [`Self::writes`].
    pub fn kubeconfig(&self) -> PathBuf {
        self.plane.kubeconfig(plane::SUBJECT)
    }

    /// Like [`Self::kubeconfig`], but with only the rights of a service account.
    pub fn kubeconfig_of(&self, namespace: &str, account: &str) -> PathBuf {
        self.plane.derive_kubeconfig(&format!("{namespace}.{account}"), |config| {
            config["users"][0]["user"]["as"] = format!("system:serviceaccount:{namespace}:{account}").into();
        })
    }

    /// Starts a proxy that passes requests on as the user of this kubeconfig.
    pub fn proxy(&self, kubeconfig: &Path) -> Proxy {
        let traffic = Traffic::default();
        let port = self.runtime.block_on(async { traffic.serve(Api::connect(kubeconfig).await.0).await });
        let kubeconfig = self.plane.derive_kubeconfig(&format!("proxy-{port}"), |config| {
            config["clusters"][0]["cluster"] = json!({"server": format!("http://127.0.0.1:{port}")});
            config["users"][0]["user"] = json!({});
        });
        Proxy { kubeconfig, traffic }
    }

    /// The API server's audit records of every write tried with [`Self::kubeconfig`], in order.
    pub fn writes(&self) -> Vec<Value> {
        self.plane.audit_records()
    }

    /// The writes that lacked a right, or that an admission policy of Tenon's chart refused. A restarting API server
    /// forbids all until it has read the roles; those are left out.
    pub fn forbidden_writes(&self) -> Vec<Value> {
        let is_forbidden = |write: &Value| {
            let answer = write["responseStatus"]["message"].as_str().unwrap_or_default();
            write["annotations"]["authorization.k8s.io/decision"] == "forbid"
                || answer.contains("ValidatingAdmissionPolicy 'tenon-")
        };
        let counts = |position: &usize| !self.restarts.iter().any(|restart| restart.contains(position));
        let writes = self.writes().into_iter().enumerate();
        writes.filter_map(|(position, write)| (counts(&position) && is_forbidden(&write)).then_some(write)).collect()
    }

    /// Sends any request. `PATCH` is a JSON merge patch, and a null body is none.
    pub fn call(&self, method: &str, path: &str, body: &Value) -> Result<Value, Refusal> {
        self.runtime.block_on(self.api.call(method, path, body))
    }

    /// Like [`Self::call`], with the rights of another user. It does not show in [`Self::writes`].
    pub fn call_as(&self, user: &str, method: &str, path: &str, body: &Value) -> Result<Value, Refusal> {
        self.runtime.block_on(self.api.call_as(Some(user), method, path, body))
    }

    /// Creates an object and returns it as stored. The API server drops the status of most kinds.
    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.insist("POST", &api::collection_of(object), object)
    }

    /// Creates an object as given: with its status and, for a node, without the `not-ready` taint of admission.
    #[track_caller]
    pub fn create_with_status(&self, object: &Value) -> Value {
        let path = path_of(&self.create(object));
        if object["kind"] == "Node" {
            return self.patch(&path, &json!({"spec": {"taints": object["spec"]["taints"]}}));
        }
        self.patch(&format!("{path}/status"), &json!({"status": object["status"]}))
    }

    /// Applies a JSON merge patch and returns the result.
    #[track_caller]
    pub fn patch(&self, path: &str, patch: &Value) -> Value {
        self.insist("PATCH", path, patch)
    }

    /// Deletes an object or a whole collection. Add `?gracePeriodSeconds=0` to remove pods at once.
    #[track_caller]
    pub fn delete(&self, path: &str) {
        self.insist("DELETE", path, &Value::Null);
    }

    /// The object at `path`, if there is one.
    #[track_caller]
    pub fn get(&self, path: &str) -> Option<Value> {
        match self.call("GET", path, &Value::Null) {
            Ok(object) => Some(object),
            Err(refusal) if refusal.code == 404 => None,
            Err(refusal) => panic!("GET {path}: {}", refusal.message),
        }
    }

    /// The objects of a collection such as `/api/v1/pods`.
    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        items_at(&self.insist("GET", path, &Value::Null), "/items").to_vec()
    }

    /// Polls until `probe` gives a value.
    #[track_caller]
    pub fn wait_for<T>(&self, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
        let start = Instant::now();
        loop {
            if let Some(value) = probe() {
                // Shown if the test fails, as the story so far.
                println!("after {:.1?}: {what}", start.elapsed());
                return value;
            }
            self.plane.assert_alive();
            assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// Polls until `holds`.
    #[track_caller]
    pub fn wait_until(&self, what: &str, mut holds: impl FnMut() -> bool) {
        self.wait_for(what, || holds().then_some(()));
    }

    fn wait_for_api_server(&self) {
        self.wait_until("kube-apiserver is ready", || {
            ["/readyz", "/api/v1/namespaces/default"].iter().all(|path| self.call("GET", path, &Value::Null).is_ok())
        });
    }

    #[track_caller]
    fn insist(&self, method: &str, path: &str, body: &Value) -> Value {
        match self.call(method, path, body) {
            Ok(reply) => reply,
            Err(refusal) => panic!("{method} {path}: {}", refusal.message),
        }
    }
}
