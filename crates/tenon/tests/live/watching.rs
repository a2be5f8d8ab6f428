//! `tenon ui` in a browser, and `tenon status`, while a cluster shrinks.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Instant;

use serde_json::{Value, json};
use tenon_testbed::manifests::{self, LARGE, MEDIUM};
use tenon_testbed::paths::NODES;
use tenon_testbed::{Chromium, Delays, Process, World, free_port, http_get};

const MARKUP: &str = "<img src=x onerror=window.hacked=1>";
const DRAWN: &str = "document.querySelectorAll('#fleet [data-node]').length";

fn status_of(port: u16, headers: &str) -> String {
    let (mut stream, mut answer) = (TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap(), String::new());
    write!(stream, "GET /view HTTP/1.0\r\n{headers}\r\n\r\n").unwrap();
    stream.read_to_string(&mut answer).unwrap();
    answer.split(' ').nth(1).unwrap().to_owned()
}

#[test]
fn the_page_and_the_status_follow_a_shrinking_cluster_and_say_when_they_cannot() {
    let mut world = World::start(Delays::default());
    let pool = world.create(&manifests::pool("default"));
    (1..=4).for_each(|number| world.add_node(&format!("large-{number}"), LARGE, &pool));
    world.deploy(&manifests::deployment("web", 12));
    let mut lost = manifests::deployment("lost", 1);
    lost["spec"]["template"]["spec"]["volumes"] =
        json!([{"name": "v", "persistentVolumeClaim": {"claimName": MARKUP}}]);
    world.create(&lost);
    let (port, folder, writes) = (free_port(), world.folder(), world.writes().len());
    let start = |arguments: &[&str]| {
        let mut command = world.command(&[arguments, &["--instance-types=instance-types.json"]].concat());
        Process::spawn(command.env("KUBECONFIG", world.kubeconfig()), &folder.join(format!("{}.log", arguments[0])))
    };
    let (server, _watch) = (start(&["ui", "--port", &port.to_string()]), start(&["status", "--watch"]));
    let watched = || std::fs::read_to_string(folder.join("status.log")).unwrap();
    world.wait_for("the page is served", || http_get(port, "/"));
    let own = format!("Host: localhost:{port}");
    let foreign = [
        format!("Host: evil.example:{port}"),
        format!("{own}\r\nOrigin: http://evil.example"),
        format!("{own}\r\nSec-Fetch-Site: cross-site"),
    ];
    assert_eq!(
        (status_of(port, &own), foreign.map(|it| status_of(port, &it))),
        ("200".into(), ["403"; 3].map(String::from))
    );

    let mut browser = Chromium::start();
    browser.visit(&format!("http://127.0.0.1:{port}/"));
    world.wait_until("the page says what Tenon would do", || {
        browser.text("main").contains("One would end at $219 a month")
    });
    world.wait_until("it shows the pending pod's cause", || browser.text("main").contains(MARKUP));
    browser.tab_to("#find input");
    browser.type_in("deployment web");
    world.wait_until("the workload is found", || browser.text("#matches").contains("Deployment default/web"));
    browser.press("Enter");
    world.wait_until("it is explained", || browser.text("#why").contains("Pods: 12."));
    browser.tab_to("#fleet .explore");
    browser.press("Enter");
    world.wait_until("a node is explained", || browser.text("#why").starts_with("Node large-1"));
    browser.assert_legible("ui-before");
    assert_eq!(
        (browser.eval("[document.images.length, 'hacked' in window]"), browser.incidents()),
        (json!([0, false]), vec![])
    );
    assert_eq!(world.writes().len(), writes, "looking changes nothing");

    browser.tab_to("#fleet .explore");
    let tenon = world.run_tenon(&[]);
    world.wait_until("a step shows", || browser.text("#steps").contains("Under way"));
    assert!(browser.text("#steps").matches("Remove large-").count() <= 4, "a step is under way or next, not both");
    browser.screenshot("ui-during");
    world.wait_until("one node is left", || world.fleet() == [MEDIUM.name]);
    let changed = Instant::now();
    world.wait_until("the page shows that", || browser.eval(DRAWN) == world.list(NODES).len());
    println!("the page was {:?} behind", changed.elapsed());
    assert_eq!(browser.eval("document.activeElement.matches('#fleet .explore')"), true, "updates keep the focus");
    world.wait_until("the watch shows it too", || watched().contains("1 node at $219 a month"));

    let status = || world.output_of(&["status", "--since=1d", "-o=json", "--instance-types=instance-types.json"]);
    let sum = |status: &Value, field: &str| {
        status["pools"][0]["days"].as_array().unwrap().iter().map(|day| day[field].as_f64().unwrap()).sum::<f64>()
    };
    let status = world.wait_for("the steps' savings add up to the fall of the bill", || {
        let status: Value = serde_json::from_str(&status()).unwrap();
        ((sum(&status, "hourlySaving") - (4.0 * LARGE.price - MEDIUM.price)).abs() < 1e-6).then_some(status)
    });
    assert_eq!([sum(&status, "restarts"), sum(&status, "launches")], [world.evictions_of("web") as f64, 1.0]);
    browser.screenshot("ui-after");
    world.terminate(tenon);

    browser.eval(
        "faults = []; new MutationObserver(() => faults.push(fault.textContent)).observe(fault, {childList: true})",
    );
    world.bed.restart_api_server();
    world.wait_until("the page has said that the cluster was lost", || {
        browser.eval("faults.join()").to_string().contains("to the cluster is lost")
    });
    world.wait_until("it recovers", || browser.text("#fault").is_empty());
    drop(server);
    world.wait_until("the page says that its server is gone", || browser.text("#fault").contains("does not answer"));
}
