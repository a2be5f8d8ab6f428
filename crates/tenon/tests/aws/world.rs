//! A control plane, and Tenon between it and an AWS endpoint on loopback.

use std::fs;
use std::ops::Deref;
use std::process::Command;

use serde_json::Value;
use tenon_fake_aws::{CLUSTER, REGION};
use tenon_testbed::{Delays, Options, Process, Testbed, is_condition_true, is_terminating, path_of};

use crate::objects;

pub const CLAIMS: &str = "/apis/karpenter.sh/v1/nodeclaims";
pub const CLASSES: &str = "/apis/karpenter.k8s.aws/v1/ec2nodeclasses";
pub const NODES: &str = "/api/v1/nodes";

/// `tenon`, with an environment that knows of no AWS but this endpoint.
pub fn tenon(endpoint: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tenon"));
    command.env_clear().envs([
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_ENDPOINT_URL", endpoint),
        ("AWS_REGION", REGION),
        ("AWS_ACCESS_KEY_ID", "test"),
        ("AWS_SECRET_ACCESS_KEY", "test"),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
    ]);
    command
}

pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub struct World {
    bed: Testbed,
    endpoint: String,
}

impl Deref for World {
    type Target = Testbed;

    fn deref(&self) -> &Testbed {
        &self.bed
    }
}

impl World {
    /// `TENON_TEST_CRDS` may name a folder of definitions, which then beat Tenon's own.
    pub fn start(endpoint: &str) -> Self {
        let bed = Testbed::start(Options { controller_manager: true, kubelets: Some(Delays::default()) });
        let files = std::env::var_os("TENON_TEST_CRDS").into_iter().flat_map(|folder| fs::read_dir(folder).unwrap());
        let texts = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
        let texts = texts.chain([output_of(tenon(endpoint).arg("crds"))]);
        for definition in texts.flat_map(|yaml| serde_saphyr::from_multiple::<Value>(&yaml).unwrap()) {
            let path = path_of(&definition);
            bed.get(&path).unwrap_or_else(|| bed.create(&definition));
            bed.wait_until("a definition is served", || is_condition_true(&bed.get(&path).unwrap(), "Established"));
        }
        Self { bed, endpoint: endpoint.to_owned() }
    }

    /// Starts Tenon, which looks everything up each second and puts no change off.
    pub fn run_tenon(&self, flags: &[&str]) -> Process {
        let mut command = tenon(&self.endpoint);
        command
            .args(["run", "--provider", "aws", "--stabilization-window", "0s", "--min-node-lifetime", "0s"])
            .args(flags);
        command.env("KUBECONFIG", self.kubeconfig()).envs([
            ("CLUSTER_NAME", CLUSTER),
            ("INTERRUPTION_QUEUE", CLUSTER),
            ("AMI_REFRESH_INTERVAL", "1s"),
            ("SUBNET_REFRESH_INTERVAL", "1s"),
            ("DISABLE_LEADER_ELECTION", "true"),
            ("HEALTH_PROBE_PORT", "0"),
            ("METRICS_PORT", "0"),
            ("LOG_LEVEL", "debug"),
        ]);
        Process::spawn(&mut command, &self.folder().join("tenon.log"))
    }

    pub fn stop(&self, tenon: Process) {
        tenon.signal("TERM");
        assert!(self.wait_for("Tenon exits", || tenon.exit_status()).success(), "{}", self.log());
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder().join("tenon.log")).unwrap()
    }

    /// Whether one line of the log has all these words.
    pub fn has_logged(&self, words: &[&str]) -> bool {
        self.log().lines().any(|line| words.iter().all(|word| line.contains(word)))
    }

    pub fn class(&self, name: &str) -> Value {
        self.get(&format!("{CLASSES}/{name}")).unwrap()
    }

    /// Waits until the class has a condition that starts like this, and gives all of it.
    #[track_caller]
    pub fn wait_for_condition(&self, class: &str, kind: &str, start: &str) -> String {
        let what = format!("{class} has {kind} {start}");
        self.wait_for(&what, || Some(objects::condition(&self.class(class), kind)).filter(|it| it.starts_with(start)))
    }

    /// Registers a Node for each new instance, as its kubelet would.
    pub fn boot_instances(&self) {
        for claim in self.list(CLAIMS).iter().filter(|claim| claim["status"]["providerID"].is_string()) {
            let node = objects::node(claim);
            if !is_condition_true(claim, "Registered") && !is_terminating(claim) && self.get(&path_of(&node)).is_none()
            {
                self.create(&node);
            }
        }
    }

    /// Boots instances until so many pods serve on settled claims that `accepts`, and gives those.
    #[track_caller]
    pub fn settle(&self, what: &str, pods: usize, accepts: impl Fn(&[Value]) -> bool) -> Vec<Value> {
        self.wait_for(what, || {
            self.boot_instances();
            let (claims, all) = (self.list(CLAIMS), self.list("/api/v1/namespaces/default/pods"));
            let is_ready = |object: &Value| is_condition_true(object, "Ready") && !is_terminating(object);
            let is_settled = claims.iter().chain(&all).all(is_ready) && self.list(NODES).len() == claims.len();
            (is_settled && all.len() == pods && accepts(&claims)).then_some(claims)
        })
    }
}
