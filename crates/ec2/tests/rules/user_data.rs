//! User data is read back as a node would: MIME by Python's parser, which cloud-init uses, and scripts by bash.

use std::process::Command;

use serde_json::{Value, json};
use tenon_ec2::{ClusterInfo, Stock};
use tenon_model::{Claim, Effect, Taint};

use crate::{claim, cluster_info, first_template, launch_spec, minute, resolved};

const SPLIT: &str = "import email, json, sys
archive = email.message_from_string(sys.argv[1])
assert not archive.defects, archive.defects
print(json.dumps([[part.get_content_type(), part.get_payload()] for part in archive.get_payload()]))";
const LABELS: &str = "karpenter.k8s.aws/ec2nodeclass=default,karpenter.sh/capacity-type=spot,\
    karpenter.sh/do-not-sync-taints=true,karpenter.sh/nodepool=web,on=1e3";

fn output_of(program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn parts(archive: &str) -> Vec<(String, String)> {
    serde_json::from_str(&output_of("python3", &["-c", SPLIT, archive])).unwrap()
}

/// Its label and taint would be a Boolean and a number in careless YAML.
fn tainted() -> Claim {
    let mut claim = claim(&["m5.large"], &["spot"]);
    claim.labels.insert("on", "1e3");
    claim.labels.insert("node-role.kubernetes.io/web", "");
    claim.taints.push(Taint { value: "010".into(), ..Taint::new("no", Effect::NoSchedule) });
    claim
}

fn user_data(alias: &str, mut changes: Value, cluster_info: ClusterInfo) -> String {
    changes["amiSelectorTerms"] = json!([{"alias": format!("{alias}@latest")}]);
    first_template(&launch_spec(tainted(), &resolved(changes), cluster_info)).user_data
}

#[test]
fn al2023_gets_a_node_config_after_the_users_own() {
    let own = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: {featureGates: {FastImagePull: true}}\n";
    let kubelet = json!({"kubeReserved": {"cpu": 1}, "podPidsLimit": 99});
    let parts = parts(&user_data(
        "al2023",
        json!({"userData": own, "kubelet": kubelet, "instanceStorePolicy": "RAID0"}),
        cluster_info(),
    ));
    assert_eq!(parts[0], ("application/node.eks.aws".into(), own.into()));
    assert_eq!((parts.len(), &parts[1].0), (2, &parts[0].0));
    let taints = json!([
        {"key": "karpenter.sh/unregistered", "value": "", "effect": "NoExecute"},
        {"key": "no", "value": "010", "effect": "NoSchedule"},
    ]);
    let expected = json!({
        "cluster": {"name": "shop", "apiServerEndpoint": "https://shop.example", "certificateAuthority": "Q0E=", "cidr": "10.100.0.0/16"},
        "instance": {"localStorage": {"strategy": "RAID0"}},
        "kubelet": {
            "config": {
                "clusterDNS": ["10.100.0.10"], "kubeReserved": {"cpu": "1"}, "maxPods": 29, "podPidsLimit": 99,
                "registerWithTaints": taints,
            },
            "flags": [format!("--node-labels=\"{LABELS}\"")],
        },
    });
    assert_eq!(serde_saphyr::from_str::<Value>(&parts[1].1).unwrap()["spec"], expected);
}

#[test]
fn the_users_parts_survive_however_they_are_written() {
    let script = "#!/bin/bash\ncat <<END\n--//\nkey: é\nEND\n";
    let archive = |header: &str| {
        format!(
            "{header}\n\nignored\n--B\nContent-Type: text/x-shellscript\n\n{script}\n--B  \nContent-Type: text/cloud-config\n\na: b\n--B--\n"
        )
    };
    let plain = archive("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"B\"");
    let two = [("text/x-shellscript", script), ("text/cloud-config", "a: b")];
    let cases = [
        (script.to_owned(), &two[..1]),
        (format!("\u{feff}\n{}", script.replace('\n', "\r\n")), &two[..1]),
        (format!("Content-Type: text/x-shellscript\n\n{script}"), &two[..1]),
        ("#cloud-config\na: b\n".into(), &[("text/cloud-config", "#cloud-config\na: b\n")]),
        ("echo hello".into(), &[("text/x-shellscript", "echo hello")]),
        (" \n".into(), &[]),
        (plain.replace('\n', "\r\n"), &two),
        (plain.replace("--B--\n", ""), &two),
        (archive("\ncontent-type: Multipart/Mixed;\n\tBoundary=B\nMime-Version: 1.0"), &two),
        (plain, &two),
    ];
    for ((own, expected), family) in cases.into_iter().zip(["al2023", "al2"].into_iter().cycle()) {
        let parts = parts(&user_data(family, json!({"userData": own}), cluster_info()));
        let kept: Vec<(&str, &str)> = parts[..parts.len() - 1].iter().map(|(kind, body)| (&**kind, &**body)).collect();
        assert_eq!(kept, expected, "{own:?}");
    }
}

#[test]
fn al2_passes_each_value_to_the_bootstrap_script_as_one_word() {
    let endpoint = "https://it's/$(echo run) `echo run`";
    let changes = json!({"kubelet": {"evictionHard": {"memory.available": "5%"}, "cpuCFSQuota": false}, "instanceStorePolicy": "RAID0"});
    let script =
        parts(&user_data("al2", changes, ClusterInfo { endpoint: endpoint.into(), ..cluster_info() })).remove(0).1;
    let words = output_of("bash", &["-c", &script.replace("/etc/eks/bootstrap.sh", r"printf '%s\n'")]);
    let flags = format!(
        "--node-labels=\"{LABELS}\" --register-with-taints=\"karpenter.sh/unregistered:NoExecute,no=010:NoSchedule\" \
         --max-pods=29 --eviction-hard=\"memory.available<5%\" --cpu-cfs-quota=false"
    );
    let options = [
        ["--apiserver-endpoint", endpoint],
        ["--b64-cluster-ca", "Q0E="],
        ["--dns-cluster-ip", "10.100.0.10"],
        ["--use-max-pods", "false"],
        ["--kubelet-extra-args", &flags],
        ["--local-disks", "raid0"],
    ];
    assert_eq!(words.lines().collect::<Vec<_>>(), [&["shop"], options.as_flattened()].concat());
}

#[test]
fn bottlerocket_keeps_the_users_settings_under_tenons() {
    let own = "[settings]\nmotd = \"it's\"\n[settings.kubernetes]\ncluster-name = 'x'\nkube-api-qps = 30\n\
        node-labels = {mine = 'y', on = 'z'}\nnode-taints = {old = ['a:NoSchedule']}\n";
    let changes =
        json!({"userData": own, "kubelet": {"imageGCHighThresholdPercent": 80}, "instanceStorePolicy": "RAID0"});
    let merged: Value = toml::from_str(&user_data("bottlerocket", changes, cluster_info())).unwrap();
    let kubernetes = json!({
        "api-server": "https://shop.example", "cluster-certificate": "Q0E=", "cluster-dns-ip": "10.100.0.10",
        "cluster-name": "shop", "image-gc-high-threshold-percent": "80", "kube-api-qps": 30, "max-pods": 29,
        "node-labels": {
            "karpenter.k8s.aws/ec2nodeclass": "default", "karpenter.sh/capacity-type": "spot",
            "karpenter.sh/do-not-sync-taints": "true", "karpenter.sh/nodepool": "web", "mine": "y", "on": "1e3",
        },
        "node-taints": {"karpenter.sh/unregistered": [":NoExecute"], "no": ["010:NoSchedule"]},
    });
    assert_eq!((&merged["settings"]["kubernetes"], &merged["settings"]["motd"]), (&kubernetes, &json!("it's")));
    let commands = &merged["settings"]["bootstrap-commands"]["000-mount-instance-storage"]["commands"];
    assert_eq!(commands[1], json!(["apiclient", "ephemeral-storage", "bind"]));
}

#[test]
fn windows_runs_the_users_text_and_then_the_bootstrap_script() {
    for own in ["Write-Host 1", "<powershell>\r\nWrite-Host 1\r\n</powershell>\r\n"] {
        let text = user_data(
            "windows2022",
            json!({"userData": own}),
            ClusterInfo { endpoint: "https://a'b’c".into(), ..cluster_info() },
        );
        let lines: Vec<&str> = text.lines().collect();
        assert_eq!([lines[0], lines[1], lines[3]], ["<powershell>", "Write-Host 1", "</powershell>"]);
        assert!(
            lines[2].contains("-EKSClusterName 'shop' -APIServerEndpoint 'https://a''b’’c' -Base64ClusterCA 'Q0E='")
        );
        assert!(lines[2].ends_with("--max-pods=110' -DNSClusterIP '10.100.0.10'"), "{text}");
    }
}

#[test]
fn custom_user_data_is_untouched() {
    let own = "\u{feff}anything\r\n";
    assert_eq!(user_data("al2023", json!({"amiFamily": "Custom", "userData": own}), cluster_info()), own);
}

#[test]
fn a_label_that_would_not_stay_one_value_starts_no_node() {
    for value in ["a,b=c", "a b", "\"", "$(x)", "a\nb"] {
        let mut claim = tainted();
        claim.labels.insert("team", value);
        let launch_spec = launch_spec(claim, &resolved(json!({})), cluster_info());
        let problem = launch_spec.templates(&launch_spec.order(&Stock::default(), minute(0)).unwrap()).unwrap_err();
        assert_eq!(problem.to_string(), format!("\"team\"={value:?} is not a valid label or taint"));
    }
}

/// `TENON_TEST_MANIFESTS` may name a folder with further manifests.
#[test]
fn every_class_of_a_manifest_yields_user_data_that_parses() {
    let families = ["al2", "al2023", "bottlerocket"]
        .map(|family| json!({"amiSelectorTerms": [{"alias": format!("{family}@latest")}]}));
    let files =
        std::env::var_os("TENON_TEST_MANIFESTS").into_iter().flat_map(|folder| std::fs::read_dir(folder).unwrap());
    let texts = files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap());
    let objects = texts
        .filter(|text| text.contains("EC2NodeClass"))
        .flat_map(|text| serde_saphyr::from_multiple::<Value>(&text).unwrap_or_default());
    let classes = objects.filter(|it| it["apiVersion"] == "karpenter.k8s.aws/v1").map(|it| it["spec"].clone());
    for spec in families.into_iter().chain(classes) {
        let resolved = resolved(spec);
        let text = first_template(&launch_spec(tainted(), &resolved, cluster_info())).user_data;
        println!("{:?}: {} bytes", resolved.class.spec.family(), text.len());
        if resolved.class.spec.family() == tenon_ec2::spec::Family::Bottlerocket {
            assert!(toml::from_str::<Value>(&text).unwrap()["settings"]["kubernetes"].is_object());
            continue;
        }
        for (kind, body) in parts(&text) {
            match kind.as_str() {
                "application/node.eks.aws" => {
                    assert_eq!(serde_saphyr::from_str::<Value>(&body).unwrap()["kind"], "NodeConfig")
                }
                _ => drop(output_of("bash", &["-n", "-c", &body])),
            }
        }
    }
}
