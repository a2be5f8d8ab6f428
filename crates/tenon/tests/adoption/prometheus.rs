//! A real Prometheus on loopback.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tenon_testbed::{Process, free_port, http_get};

pub struct Prometheus {
    port: u16,
    _process: Process,
}

impl Prometheus {
    /// Scrapes each port every second, under the label `cluster` that goes with it.
    pub fn start(folder: &Path, targets: &[(&str, u16)], rules: &Value) -> Self {
        let target = |(cluster, port): &(&str, u16)| json!({"targets": [format!("127.0.0.1:{port}")], "labels": {"cluster": cluster}});
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules.json"],
            "scrape_configs": [{"job_name": "karpenter", "static_configs": targets.iter().map(target).collect::<Vec<_>>()}],
        });
        fs::write(folder.join("rules.json"), rules.to_string()).unwrap();
        fs::write(folder.join("prometheus.json"), config.to_string()).unwrap();
        let (port, mut command) = (free_port(), Command::new("prometheus"));
        command.args(["--config.file=prometheus.json", &format!("--web.listen-address=127.0.0.1:{port}")]);
        Self { port, _process: Process::spawn(command.current_dir(folder), &folder.join("prometheus.log")) }
    }

    /// The series of an instant query. There are none while Prometheus starts, or if it refuses the query.
    pub fn query(&self, expression: &str) -> Vec<Value> {
        let encoded: String = expression.bytes().map(|byte| format!("%{byte:02X}")).collect();
        let answer = http_get(self.port, &format!("/api/v1/query?query={encoded}"));
        let answer: Value = answer.map_or(Value::Null, |json| serde_json::from_str(&json).unwrap());
        answer["data"]["result"].as_array().cloned().unwrap_or_default()
    }

    pub fn holds(&self, expression: &str) -> bool {
        !self.query(expression).is_empty()
    }
}

/// Answers the nth scrape of a loopback port with `page(n)`, for as long as the tests run.
pub fn serve(port: u16, page: fn(usize) -> String) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).unwrap();
    std::thread::spawn(move || {
        for (count, mut stream) in listener.incoming().flatten().enumerate() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            // Prometheus may have given up on this scrape.
            let _ = write!(stream, "HTTP/1.0 200 OK\r\nContent-Type: text/plain\r\n\r\n{}", page(count));
        }
    });
}
