//! `tenon explain` on a real API server.

use serde_json::{Value, json};
use tenon_testbed::{Options, Testbed, is_condition_true, path_of};

use crate::explain::STATE;
use crate::{NOW, example, tenon};

#[test]
fn explain_reads_a_live_cluster_as_it_does_its_snapshot_and_writes_nothing() {
    let bed = Testbed::start(Options::default());
    let objects = |yaml: &str| serde_saphyr::from_multiple::<Value>(yaml).unwrap();
    for definition in objects(&tenon(&["crds"], "").stdout) {
        let path = path_of(&bed.create(&definition));
        bed.wait_until("a definition is served", || is_condition_true(&bed.get(&path).unwrap(), "Established"));
    }
    let wanted = objects(&example()).into_iter().filter(|it| it["kind"] == "NodePool" || it["kind"] == "Node");
    wanted.chain(objects(STATE)).for_each(|object| drop(bed.create(&object)));
    let kubeconfig = bed.kubeconfig();
    let cluster = ["--kubeconfig", kubeconfig.to_str().unwrap(), "--context", "testbed"];
    let snapshot = tenon(&[&["snapshot"], &cluster[..]].concat(), "").stdout;

    for (kind, name) in [("node", "ip-10-0-9-9"), ("node", "ip-10-0-1-14"), ("nodepool", "general")] {
        let question = ["explain", kind, name, "--now", NOW, "-o", "json"];
        let live = tenon(&[&question[..], &cluster].concat(), "");
        let answer: Value = serde_json::from_str(&live.stdout).unwrap_or_else(|_| panic!("{}", live.stderr));
        assert_eq!(answer["decisions"][0]["launches"], json!(["ip-10-0-1-14"]), "{answer}");
        assert_eq!(tenon(&[&question[..], &["-"]].concat(), &snapshot).stdout, live.stdout);
    }
    assert_eq!(bed.writes(), [Value::Null; 0]);
}
