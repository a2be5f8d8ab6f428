//! What concerns EC2: the classes' user data, and whether Tenon's role may launch. Only a pod of Tenon's has that role,
//! so a dry run asks EC2, and its metrics tell.

use serde_json::Value;
use tenon_ec2::Class;
use tenon_live::Client;

use super::{Finding, Level, some_of, webhook};
use crate::json::gather;

const CHECK: &str = "permissions";
const PROOF: &str = "that Tenon's IAM role may launch and terminate instances";
const SERIES: &str = "tenon_cloud_trial_allowed{";

pub(super) async fn judge(client: &Client) -> anyhow::Result<Vec<Finding>> {
    let read = |class: Value| Some(Class::read(&class));
    let classes = gather(client, "/apis/karpenter.k8s.aws/v1/ec2nodeclasses", read).await?;
    if classes.is_empty() {
        return Ok(Vec::new());
    }
    let mut findings: Vec<Finding> = classes.iter().flat_map(remarks).collect();
    let mut page = String::new();
    for (_, proxy) in webhook::proxies(client, "http-metrics").await? {
        page += &client.get(&format!("{proxy}/metrics")).await.unwrap_or_default();
    }
    findings.extend(classes.iter().map(|class| permissions(&class.name, &page)));
    Ok(findings)
}

fn remarks(class: &Class) -> Vec<Finding> {
    let finding = |level, problem| Finding::new("classes", level, format!("EC2NodeClass {}: {problem}", class.name));
    let remarks = tenon_ec2::remarks(&class.spec).into_iter().map(|remark| finding(Level::Warning, remark));
    class
        .fault
        .clone()
        .map(|fault| finding(Level::Unsafe, fault).advise("it would launch nothing"))
        .into_iter()
        .chain(remarks)
        .collect()
}

fn permissions(class: &str, page: &str) -> Finding {
    let label =
        |line: &'_ str, name: &str| Some(line.split_once(&format!("{name}=\""))?.1.split('"').next()?.to_owned());
    let own =
        page.lines().filter(|line| line.starts_with(SERIES) && label(line, "nodeclass").as_deref() == Some(class));
    let (allowed, refused): (Vec<_>, Vec<_>) = own
        .filter_map(|line| Some((label(line, "action")?, label(line, "code").unwrap_or_default())))
        .partition(|it| it.1.is_empty());
    let allowed: Vec<String> = allowed.into_iter().map(|(action, _)| action).collect();
    let refused: Vec<String> = refused.iter().map(|(action, code)| format!("{action} ({code})")).collect();
    if !refused.is_empty() {
        let message = format!("for EC2NodeClass {class}, EC2's dry runs refuse {}", some_of(&refused, ", "));
        return Finding::new(CHECK, Level::Unsafe, message)
            .advise("bind Karpenter's IAM role to Tenon's service account");
    }
    if allowed.is_empty() {
        return Finding::new(CHECK, Level::Warning, format!("no dry run has tried EC2NodeClass {class} out"))
            .advise("install the chart with dryRun=true, see that its log calls the class ready, and run this again")
            .without_proof(PROOF);
    }
    let finding = Finding::new(
        CHECK,
        Level::Ok,
        format!("for EC2NodeClass {class}, EC2's dry runs allow {}", allowed.join(", ")),
    );
    let is_whole =
        ["ec2:CreateFleet", "ec2:TerminateInstances"].iter().all(|action| allowed.iter().any(|it| it == action));
    if is_whole { finding } else { finding.without_proof(PROOF) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_classs_own_dry_runs_prove_its_permissions() {
        let line =
            |class, action, code| format!("{SERIES}nodeclass=\"{class}\",action=\"{action}\",code=\"{code}\"}} 1\n");
        let verdict = |lines: &[String]| {
            let finding = permissions("a", &lines.concat());
            (finding.level, finding.unproven.is_none())
        };
        let launch = || line("a", "ec2:CreateFleet", "");
        let terminate = |class, code| line(class, "ec2:TerminateInstances", code);
        assert_eq!(verdict(&[terminate("b", "")]), (Level::Warning, false));
        assert_eq!(verdict(&[launch(), terminate("b", "")]), (Level::Ok, false));
        assert_eq!(verdict(&[launch(), terminate("a", "")]), (Level::Ok, true));
        assert_eq!(verdict(&[launch(), terminate("a", "UnauthorizedOperation")]).0, Level::Unsafe);
    }
}
