use serde_json::{Value, json};
use tenon_ec2::{Message, Notice, instance_id};

fn read(source: &str, kind: &str, detail: Value) -> Option<(Notice, Vec<String>)> {
    let event = json!({"version": "0", "source": source, "detail-type": kind, "time": "2026-01-01T00:00:00Z", "detail": detail});
    Message::read(&event.to_string()).map(|message| (message.notice, message.instances))
}

#[test]
fn each_event_names_its_instances() {
    let cases = [
        ("EC2 Spot Instance Interruption Warning", "", Some(Notice::SpotInterrupted)),
        ("EC2 Instance Rebalance Recommendation", "", Some(Notice::Rebalance)),
        ("EC2 Capacity Reservation Instance Interruption Warning", "", Some(Notice::ReservationInterrupted)),
        ("EC2 Instance State-change Notification", "stopping", Some(Notice::Stopped)),
        ("EC2 Instance State-change Notification", "shutting-down", Some(Notice::Terminated)),
        ("EC2 Instance State-change Notification", "running", None),
        ("EBS Volume Notification", "", None),
    ];
    for (kind, state, notice) in cases {
        let expected = notice.map(|notice| (notice, vec!["i-1".to_owned()]));
        assert_eq!(read("aws.ec2", kind, json!({"instance-id": "i-1", "state": state})), expected);
    }
    let health = |service, category| {
        let affected = json!([{"entityValue": "i-1"}, {"entityValue": "i-2"}]);
        read(
            "aws.health",
            "AWS Health Event",
            json!({"service": service, "eventTypeCategory": category, "affectedEntities": affected}),
        )
    };
    assert_eq!(health("EC2", "scheduledChange"), Some((Notice::ScheduledChange, vec!["i-1".into(), "i-2".into()])));
    assert_eq!([health("EC2", "issue"), health("RDS", "scheduledChange")], [None, None]);
}

#[test]
fn what_is_no_event_calls_for_nothing() {
    for body in ["", "hello", "[]", "{}", &"[".repeat(100_000)] {
        assert_eq!(Message::read(body), None);
    }
}

#[test]
fn a_provider_id_names_one_instance_or_none() {
    assert_eq!(instance_id("aws:///us-east-1a/i-0abc"), Some("i-0abc"));
    for other in ["aws:///us-east-1a/i-*", "aws:///us-east-1a/fargate-ip-1", "kwok://i-1", "aws:///", ""] {
        assert_eq!(instance_id(other), None);
    }
}
