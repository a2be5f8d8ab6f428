//! A real Prometheus, and a kube-state-metrics that writes a simulated cluster's past into it.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::Command;

use tempfile::TempDir;
use tenon_model::{Cluster, Key, Phase, Timestamp, keys};
use tenon_testbed::{Process, free_port, http_get};

type Labels = Vec<(&'static str, String)>;

pub struct Prometheus {
    pub url: String,
    port: u16,
    unsent: BTreeMap<Labels, Vec<u8>>,
    _process: Process,
    _folder: TempDir,
}

impl Prometheus {
    pub fn start(flags: &[&str]) -> Self {
        let (folder, port, mut command) = (TempDir::new().unwrap(), free_port(), Command::new("prometheus"));
        command.args(["--config.file=/dev/null", "--web.enable-remote-write-receiver"]).args(flags);
        command.arg(format!("--web.listen-address=127.0.0.1:{port}")).current_dir(&folder);
        let process = Process::spawn(&mut command, &folder.path().join("log"));
        while !http_get(port, "/-/ready").is_some_and(|answer| answer.contains("is Ready")) {
            assert_eq!(process.exit_status(), None, "Prometheus has stopped");
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        Self {
            url: format!("http://127.0.0.1:{port}"),
            port,
            unsent: BTreeMap::new(),
            _process: process,
            _folder: folder,
        }
    }

    pub fn record(&mut self, at: Timestamp, metric: &str, labels: &[(&'static str, &str)], value: f64) {
        let mut labels: Labels =
            labels.iter().chain([&("__name__", metric)]).map(|(name, it)| (*name, it.to_string())).collect();
        labels.sort();
        let sample = [&[0x09][..], &value.to_le_bytes(), &[0x10], &varint(at.as_millisecond() as usize)].concat();
        self.unsent.entry(labels).or_default().extend(field(2, &sample));
    }

    /// One scrape of the exporter with this name.
    pub fn scrape(&mut self, at: Timestamp, instance: &str, cluster: &Cluster) {
        let mut record = |metric: &str, labels: &[(&'static str, &str)], value: f64| {
            self.record(at, metric, &[labels, &[("instance", instance)]].concat(), value);
        };
        let seconds = |time: Option<Timestamp>| time.unwrap().as_second() as f64;
        for node in cluster.nodes().values() {
            record("kube_node_created", &[("node", &node.name)], seconds(node.created_at));
            let label = |key| &**node.labels.get(key).unwrap();
            let labels = [
                ("node", &*node.name),
                ("label_node_kubernetes_io_instance_type", label(keys::INSTANCE_TYPE)),
                ("label_topology_kubernetes_io_zone", label(keys::ZONE)),
                ("label_karpenter_sh_capacity_type", label(keys::CAPACITY_TYPE)),
            ];
            record("kube_node_labels", &labels, 1.0);
        }
        let mut sets: BTreeMap<Key, u32> = BTreeMap::new();
        for (pod, owner) in
            cluster.pods().filter_map(|pod| Some((pod, pod.owner.as_ref().filter(|_| !pod.is_node_bound())?)))
        {
            let own = [("namespace", &*pod.key.namespace), ("pod", &pod.key.name), ("uid", &pod.uid)];
            let owned = [
                ("created_by_kind", &*owner.kind),
                ("created_by_name", &owner.name),
                ("node", pod.node.as_deref().unwrap_or("")),
            ];
            record("kube_pod_info", &[own, owned].concat(), 1.0);
            record("kube_pod_created", &own, seconds(pod.created_at));
            for (resource, amount) in
                [("cpu", pod.shape.requests.cpu as f64 / 1e3), ("memory", pod.shape.requests.memory as f64)]
            {
                record(
                    "kube_pod_container_resource_requests",
                    &[&own[..], &[("container", "main"), ("resource", resource)]].concat(),
                    amount,
                );
            }
            if &*owner.kind == "ReplicaSet" && pod.phase != Phase::Finished {
                *sets.entry(Key::new(pod.key.namespace.clone(), owner.name.clone())).or_default() +=
                    u32::from(pod.is_active());
            }
        }
        for (key, pods) in sets {
            record(
                "kube_replicaset_spec_replicas",
                &[("namespace", &key.namespace), ("replicaset", &key.name)],
                pods.into(),
            );
        }
        for it in cluster.deployments.values() {
            record(
                "kube_deployment_spec_replicas",
                &[("namespace", &it.key.namespace), ("deployment", &it.key.name)],
                it.replicas.into(),
            );
        }
    }

    /// Sends what has been recorded, by remote write. Prometheus takes nothing an hour older than its newest sample.
    pub fn flush(&mut self) {
        let series = |(labels, samples): (Labels, Vec<u8>)| {
            let labels = labels
                .iter()
                .flat_map(|(name, value)| field(1, &[field(1, name.as_bytes()), field(2, value.as_bytes())].concat()));
            field(1, &Vec::from_iter(labels.chain(samples)))
        };
        let message = std::mem::take(&mut self.unsent).into_iter().map(series).collect::<Vec<_>>().concat();
        let Some(last) = message.len().checked_sub(1) else { return };
        // A block of Snappy may be one literal.
        let body = [&varint(message.len())[..], &[63 << 2], &(last as u32).to_le_bytes(), &message].concat();
        let (mut stream, mut answer) = (TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).unwrap(), String::new());
        write!(stream, "POST /api/v1/write HTTP/1.0\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
        stream.write_all(&body).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.contains(" 204 "), "{answer}");
    }
}

fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2][..], &varint(bytes.len()), bytes].concat()
}

fn varint(number: usize) -> Vec<u8> {
    if number < 128 { vec![number as u8] } else { [vec![number as u8 | 128], varint(number >> 7)].concat() }
}
