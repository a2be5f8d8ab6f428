//! What users of other Kubernetes tools expect.

use std::fs;
use std::io::Write;
use std::process::Command;

use tempfile::TempDir;

use crate::{DEPLOYMENT, EXAMPLE, assert_fails, command, example, run, tenon};

#[test]
fn a_closed_pipe_is_no_error() {
    let calls = [
        "plan - -o text",
        "plan - -o json",
        "plan - -o html",
        "simulate - -q --for 1m -o html",
        "explain pod new-0 -",
        "explain nodepool tenon-default - -o json",
    ];
    for call in calls {
        let mut child = command(&Vec::from_iter(call.split(' '))).spawn().unwrap();
        drop(child.stdout.take());
        child.stdin.take().unwrap().write_all(DEPLOYMENT.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]), "{call}");
    }
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = command(&["completions", "zsh"]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]));
}

#[test]
fn bash_completes_subcommands_flags_and_values() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("script"), tenon(&["completions", "bash"], "").stdout).unwrap();
    let complete = |line: &str| {
        let script = format!(
            "source ./script; COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _tenon tenon \"${{COMP_WORDS[COMP_CWORD]}}\" \"${{COMP_WORDS[COMP_CWORD - 1]}}\"; echo \"${{COMPREPLY[*]}}\""
        );
        let output = Command::new("bash").args(["-c", &script]).current_dir(&folder).output().unwrap();
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    };
    assert_eq!(
        ["tenon expl", "tenon plan --ignore", "tenon plan -o h"].map(complete),
        ["explain", "--ignore-pdb", "html"]
    );
}

#[test]
fn names_labels_and_annotations_stay_text_in_every_output() {
    const ODD: &str = r"<img src=x>\e[2J\u009b\u202e";
    let mut input = example();
    for name in ["general", "ip-10-0-2-90", "r6i.xlarge", "eu-west-1b", "sales-report-x4j6d", "recommender-9b7f4-h3c5s"]
    {
        input = input.replace(&format!(": {name}\n"), &format!(": \"{name}{ODD}\"\n"));
    }
    input =
        input.replace("labels: {app: sales-report}", &format!("annotations: {{tenon.sh/eviction-cost: \"{ODD}\"}}"));
    let odd = |name: &str| format!("{name}<img src=x>\u{1b}[2J\u{9b}\u{202e}");
    let (node, pool, pod) = (odd("ip-10-0-2-90"), odd("general"), odd("recommender-9b7f4-h3c5s"));
    let calls: [(&[&str], &[&str]); 7] = [
        (&["plan", "-", "--replans", "2"], &["text", "json", "html"]),
        (&["plan", "-", "--remove-node", &node], &["text", "html"]),
        (&["simulate", "-", "--for", "1m", "--compare", "payback=1h"], &["text", "html"]),
        (&["explain", "node", &node, "-"], &["text", "json"]),
        (&["explain", "pod", &pod, "-"], &["text"]),
        (&["explain", "nodepool", &pool, "-"], &["text"]),
        (&["explain", "node", &pod, "-"], &["text"]),
    ];
    for (call, format) in calls.iter().flat_map(|(call, formats)| formats.iter().map(move |format| (call, format))) {
        let outcome = run(command(call).args(["-o", format]), &input);
        let all = format!("{}{}", outcome.stdout, outcome.stderr);
        assert!(all.contains("img src=x"), "{call:?} {format}: {all}");
        assert!(!all.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{call:?} {format}: {all}");
        assert!(
            *format != "html" || outcome.stdout.contains("</html>") && !outcome.stdout.contains("<img"),
            "{call:?}"
        );
    }
}

#[test]
fn a_variable_stands_for_its_flag_unless_it_is_empty() {
    let status = |value| run(command(&["plan", EXAMPLE, "-o", "json"]).env("MIN_VALUES_POLICY", value), "").status;
    assert_eq!(["", "BestEffort", "Sloppy"].map(status), [Some(0), Some(0), Some(2)]);
}

#[test]
fn the_spellings_of_kubectl_mean_the_same() {
    let answer = |call: &str| {
        let words = call.split(' ').map(|word| if word == "FILE" { EXAMPLE } else { word });
        let outcome = tenon(&Vec::from_iter(words), DEPLOYMENT);
        assert_eq!(outcome.status, Some(0), "{call}: {}", outcome.stderr);
        (outcome.stdout, outcome.stderr)
    };
    for (theirs, ours) in [
        ("version", "--version"),
        ("plan -f FILE --filename - --replans 0", "plan FILE - --replans 0"),
        ("simulate -q --for 1m -f FILE", "simulate -q --for 1m FILE"),
        ("check -f - FILE", "check - FILE"),
        ("convert -f FILE", "convert FILE"),
        ("explain node/ip-10-0-2-90 FILE", "explain node ip-10-0-2-90 FILE"),
        ("explain nodepool.karpenter.sh/general -f FILE", "explain nodepool general FILE"),
        ("explain -n shop pod/web-7d4b9-k2x8p FILE", "explain pod shop/web-7d4b9-k2x8p FILE"),
    ] {
        assert_eq!(answer(theirs), answer(ours), "{theirs}");
    }
    assert_fails(&["explain", "service/web", EXAMPLE], "", 2, "invalid value 'service'");
    assert_fails(&["convert"], "", 2, "required");
    for subcommand in ["plan", "simulate", "check"] {
        assert_fails(&[subcommand, "-f", EXAMPLE, "--context", "prod"], "", 2, "cannot be used with");
    }
}

#[test]
fn a_kubeconfig_that_leads_nowhere_is_named_in_plain_words() {
    let folder = TempDir::new().unwrap();
    let empty = folder.path().join("config");
    fs::write(&empty, "{apiVersion: v1, kind: Config}").unwrap();
    let empty = empty.to_str().unwrap();
    let calls: [(&[&str], &str); 5] = [
        (&["plan"], "cannot be read: there is no kubeconfig at /nonexistent\n"),
        (&["check", "--context", "prod"], "cannot be read: there is no kubeconfig at /nonexistent\n"),
        (&["snapshot", "--kubeconfig", "/absent"], "there is no kubeconfig at /absent\n"),
        (&["plan", "--kubeconfig", empty], "the kubeconfig has no current context; pass --context\n"),
        (&["pause", "--kubeconfig", empty, "--context", "prod"], "the kubeconfig has no context \"prod\"\n"),
    ];
    calls.into_iter().for_each(|(call, message)| assert_fails(call, "", 1, message));
}
