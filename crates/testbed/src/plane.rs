//! The control plane's processes and files.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::Options;
use crate::process::{Process, free_port};

/// The `schedulerName` of a second profile of kube-scheduler.
pub const SECOND_SCHEDULER: &str = "second";
pub(crate) const ADMIN: &str = "admin";
pub(crate) const SUBJECT: &str = "under-test";

const CONTROLLERS: &str = "deployment,replicaset,statefulset,daemonset,job,disruption,garbagecollector,resourcequota,\
                           resourceclaim-controller";
const ALPHA_DEVICES: &str = "--feature-gates=DRAConsumableCapacity=true,DRAExtendedResource=true,DRADeviceTaints=true";

fn feature_gates(options: Options) -> &'static str {
    if options.alpha_devices { ALPHA_DEVICES } else { "" }
}

pub(crate) struct ControlPlane {
    /// Each program's flags and process.
    processes: BTreeMap<&'static str, (String, Process)>,
    folder: TempDir,
}

impl ControlPlane {
    pub(crate) fn start_api_server(options: Options) -> Self {
        let (gates, alpha) = (feature_gates(options), options.alpha_devices);
        let folder = TempDir::with_prefix("tenon-testbed-").expect("a temporary folder");
        let mut plane = Self { processes: BTreeMap::new(), folder };
        let (port, store, peer) = (free_port(), free_port(), free_port());
        plane.write_credentials(port);
        plane.write_audit_policy();
        plane.spawn(
            "etcd",
            &format!(
                "--data-dir=etcd --unsafe-no-fsync --listen-peer-urls=http://127.0.0.1:{peer}
                 --listen-client-urls=http://127.0.0.1:{store} --advertise-client-urls=http://127.0.0.1:{store}"
            ),
        );
        // No controller here creates service accounts.
        plane.spawn(
            "kube-apiserver",
            &format!(
                "--etcd-servers=http://127.0.0.1:{store} --secure-port={port} --bind-address=127.0.0.1
                 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/16
                 --tls-cert-file=server.crt --tls-private-key-file=server.key --cert-dir=.
                 --token-auth-file=tokens.csv --authorization-mode=RBAC --service-account-issuer=testbed
                 --service-account-key-file=server.pub --service-account-signing-key-file=server.key
                 --audit-policy-file=audit-policy.json --audit-log-path=audit.log
                 --disable-admission-plugins=ServiceAccount {gates} --runtime-config=resource.k8s.io/v1alpha3={alpha}"
            ),
        );
        plane
    }

    pub(crate) fn start_controllers(&mut self, options: Options) {
        let gates = feature_gates(options);
        let scheduler = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": self.kubeconfig(ADMIN), "qps": 200, "burst": 400},
            "leaderElection": {"leaderElect": false},
            "profiles": [{"schedulerName": "default-scheduler"}, {"schedulerName": SECOND_SCHEDULER}],
        });
        self.write("scheduler.json", &scheduler.to_string());
        self.spawn("kube-scheduler", &format!("--config=scheduler.json --secure-port=0 {gates}"));
        if options.controller_manager {
            let flags = format!(
                "--kubeconfig={ADMIN}.kubeconfig --leader-elect=false --secure-port=0
                 --kube-api-qps=200 --kube-api-burst=400 --controllers={CONTROLLERS} {gates}"
            );
            self.spawn("kube-controller-manager", &flags);
        }
    }

    pub(crate) fn restart_api_server(&mut self) {
        let (flags, process) = self.processes.remove("kube-apiserver").expect("a running API server");
        drop(process);
        self.spawn("kube-apiserver", &flags);
    }

    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) fn kubeconfig(&self, user: &str) -> PathBuf {
        self.folder().join(format!("{user}.kubeconfig"))
    }

    /// Writes an edited copy of the subject's kubeconfig.
    pub(crate) fn derive_kubeconfig(&self, name: &str, edit: impl FnOnce(&mut Value)) -> PathBuf {
        let config = fs::read_to_string(self.kubeconfig(SUBJECT)).expect("the subject's kubeconfig");
        let mut config = serde_json::from_str(&config).expect("JSON");
        edit(&mut config);
        self.write(&format!("{name}.kubeconfig"), &config.to_string());
        self.kubeconfig(name)
    }

    pub(crate) fn audit_records(&self) -> Vec<Value> {
        let log = fs::read_to_string(self.folder().join("audit.log")).expect("the audit log");
        // The last line may be half written.
        let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        lines.map(|line| serde_json::from_str(line).expect("an audit record")).collect()
    }

    pub(crate) fn assert_alive(&self) {
        for (name, (_, process)) in &self.processes {
            assert_eq!(process.exit_status(), None, "{name} stopped");
        }
    }

    fn write_credentials(&self, port: u16) {
        let pair = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).expect("a certificate");
        self.write("server.crt", &pair.cert.pem());
        self.write("server.key", &pair.signing_key.serialize_pem());
        self.write("server.pub", &pair.signing_key.public_key_pem());
        let secret = self.folder().file_name().expect("a random name").display();
        let mut tokens = String::new();
        for user in [ADMIN, SUBJECT] {
            tokens += &format!("{user}-{secret},{user},{user},system:masters\n");
            let cluster = json!({
                "server": format!("https://127.0.0.1:{port}"),
                "certificate-authority": self.folder().join("server.crt"),
            });
            let config = json!({
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": "testbed",
                "clusters": [{"name": "testbed", "cluster": cluster}],
                "users": [{"name": user, "user": {"token": format!("{user}-{secret}")}}],
                "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": user}}],
            });
            self.write(&format!("{user}.kubeconfig"), &config.to_string());
        }
        self.write("tokens.csv", &tokens);
    }

    fn write_audit_policy(&self) {
        let writes = ["create", "update", "patch", "delete", "deletecollection"];
        let policy = json!({
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["RequestReceived"],
            "rules": [{"level": "Request", "users": [SUBJECT], "verbs": writes}],
        });
        self.write("audit-policy.json", &policy.to_string());
        self.write("audit.log", "");
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.folder().join(name), text).expect("a writable folder");
    }

    fn spawn(&mut self, program: &'static str, flags: &str) {
        let mut command = Command::new(program);
        command.args(flags.split_whitespace()).current_dir(self.folder());
        // Trades memory for CPU, which tests are short of.
        command.env("GOGC", "400");
        let process = Process::spawn(&mut command, &self.folder().join(format!("{program}.log")));
        self.processes.insert(program, (flags.to_owned(), process));
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.folder.disable_cleanup(true);
            eprintln!("the testbed's logs are in {}", self.folder().display());
        }
    }
}
