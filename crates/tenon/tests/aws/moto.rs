//! moto's server, and just enough of a client to set it up and look into it.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;
use tenon_catalog::ec2::{Listing, Shape};
use tenon_fake_aws::REGION;
use tenon_testbed::aws::tenon;
use tenon_testbed::manifests;
use tenon_testbed::program::output_of;
use tenon_testbed::{Process, free_port};

const PATIENCE: Duration = Duration::from_secs(180);

pub struct Moto {
    port: u16,
    _server: Process,
    folder: TempDir,
}

impl Moto {
    pub fn start() -> Self {
        let (port, folder, start) = (free_port(), TempDir::new().unwrap(), Instant::now());
        let mut command = Command::new("moto_server");
        command.args(["-H", "127.0.0.1", "-p", &port.to_string()]);
        command.envs([
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_ACCESS_KEY_ID", "test"),
            ("AWS_SECRET_ACCESS_KEY", "test"),
        ]);
        let _server = Process::spawn(&mut command, &folder.path().join("moto.log"));
        while TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err() {
            assert!(start.elapsed() < PATIENCE && _server.exit_status().is_none(), "moto does not start");
            std::thread::sleep(Duration::from_millis(100));
        }
        Self { port, _server, folder }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Sends a form to EC2 or IAM, and gives the text of each element of this name in the reply.
    #[track_caller]
    pub fn ask(&self, service: &str, form: &str, element: &str) -> Vec<String> {
        let reply =
            self.post(service, "/", "Content-Type: application/x-www-form-urlencoded", &format!("Action={form}"));
        reply
            .split(&format!("<{element}>"))
            .skip(1)
            .filter_map(|rest| rest.split('<').next())
            .map(str::to_owned)
            .collect()
    }

    #[track_caller]
    pub fn sqs(&self, operation: &str, input: Value) -> Value {
        let headers = format!("Content-Type: application/x-amz-json-1.0\r\nX-Amz-Target: AmazonSQS.{operation}");
        serde_json::from_str(&self.post("sqs", "/", &headers, &input.to_string())).unwrap()
    }

    #[track_caller]
    pub fn post(&self, service: &str, path: &str, headers: &str, body: &str) -> String {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).unwrap();
        let request = format!(
            "POST {path} HTTP/1.0\r\nHost: 127.0.0.1:{}\r\n{headers}\r\nContent-Length: {}\r\nAuthorization: \
             AWS4-HMAC-SHA256 Credential=test/20260101/{REGION}/{service}/aws4_request, Signature=0\r\n\r\n{body}",
            self.port,
            body.len(),
        );
        stream.write_all(request.as_bytes()).unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        assert!(head.contains(" 200 "), "{reply}");
        body.to_owned()
    }
}

/// The embedded shapes come from the same data as moto's, by way of a script that shares no code with the provider.
#[test]
fn a_saved_catalog_has_the_embedded_shapes_and_serves_a_plan() {
    let moto = Moto::start();
    let saved = output_of(tenon(&moto.url()).args(["catalog", "--region", REGION]));
    let listed: Value = serde_json::from_str(&saved).unwrap();
    let shapes =
        listed["types"].as_array().unwrap().iter().map(|it| serde_json::from_value(it["shape"].clone()).unwrap());
    let (shapes, embedded): (Vec<Shape>, _) = (shapes.collect(), Listing::embedded(REGION, &[]).types);
    assert!(embedded.len() > 500);
    for shape in embedded.iter().map(|it| &it.shape) {
        assert_eq!(shapes.iter().find(|it| it.name == shape.name), Some(shape));
    }
    if let Some(table) = std::env::var_os("TENON_TEST_ALLOCATABLE") {
        compare_allocatable(&shapes, &std::fs::read_to_string(table).unwrap());
    }

    let (catalog, cluster) = (moto.folder.path().join("catalog.json"), moto.folder.path().join("cluster.json"));
    let items = [manifests::ec2_pool("web", &["m5.large"], &["on-demand"], 1), manifests::large_deployment("web", 2)];
    std::fs::write(&cluster, json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()).unwrap();
    std::fs::write(&catalog, saved).unwrap();
    let plan =
        output_of(tenon(&moto.url()).args(["plan", "--output", "json", "--instance-types"]).args([catalog, cluster]));
    assert_eq!(serde_json::from_str::<Value>(&plan).unwrap()["hourlyCost"]["after"], 0.192);
}

/// `table` is CSV without quotes, of what Karpenter expects of each type.
fn compare_allocatable(shapes: &[Shape], table: &str) {
    let mut rows = table.lines().map(|line| line.split(',').collect::<Vec<_>>());
    let header = rows.next().unwrap();
    let columns = ["allocatable_cpu_m", "allocatable_memory_mib", "max_pods"];
    let columns = columns.map(|name| header.iter().position(|it| *it == name).unwrap());
    let (mut equal, mut as_one_card) = (0, Vec::new());
    for row in rows {
        let Some(shape) = shapes.iter().find(|it| it.name == row[0]) else { continue };
        let expected = columns.map(|at| row[at].parse::<i64>().unwrap());
        // The table counts the interfaces of some types as on one card, where EC2 describes two.
        let merged = Shape { network_interfaces: shape.network_cards.iter().sum(), ..shape.clone() };
        if allocatable(shape) == expected {
            equal += 1;
        } else {
            assert_eq!(allocatable(&merged), expected, "{}", shape.name);
            as_one_card.push(row[0]);
        }
    }
    println!("{equal} types have the expected allocatable, and these only as one card: {as_one_card:?}");
    assert!(equal > 100 * as_one_card.len());
}

fn allocatable(shape: &Shape) -> [i64; 3] {
    let own = shape.describe(&Default::default(), &Default::default()).allocatable;
    [own.cpu, own.memory >> 20, own.pods]
}
