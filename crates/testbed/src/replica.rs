//! A running `tenon run`.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::ops::Deref;

use crate::Process;

/// One replica of Tenon, killed on drop.
pub struct Tenon {
    pub(crate) process: Process,
    pub(crate) probe_port: u16,
    pub(crate) metrics_port: u16,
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
        let page = http_get(self.metrics_port, "/metrics").expect("a scrape");
        let series = page.lines().filter(|line| !line.starts_with('#') && parts.iter().all(|it| line.contains(it)));
        series.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).reduce(|sum: f64, value| sum + value)
    }

    /// The value of a metric that has no labels.
    pub fn gauge(&self, name: &str) -> Option<f64> {
        let page = http_get(self.metrics_port, "/metrics")?;
        page.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
    }

    pub(crate) fn is_ready(&self) -> bool {
        ["/healthz", "/readyz"].iter().all(|path| http_get(self.probe_port, path).is_some_and(|page| page == "ok"))
    }
}

/// The body of a successful answer from a loopback port.
pub fn http_get(port: u16, path: &str) -> Option<String> {
    let (mut stream, mut answer) = (TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok()?, String::new());
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: localhost:{port}\r\n\r\n").as_bytes()).ok()?;
    stream.read_to_string(&mut answer).ok()?;
    let (head, body) = answer.split_once("\r\n\r\n")?;
    (head.split(' ').nth(1) == Some("200")).then(|| body.to_owned())
}
