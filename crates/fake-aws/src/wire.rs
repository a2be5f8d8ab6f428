//! AWS's protocols: forms and XML for EC2 and IAM, JSON for the rest.

use std::collections::BTreeMap;

use axum::http::request::Parts;
use axum::response::Response;
use serde_json::{Value, json};

use crate::Tags;

pub(crate) type Reply = Result<Value, Refusal>;

/// A request, or the parameters under one name of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Call {
    /// As IAM names it.
    pub action: String,
    /// The region that it is signed for.
    pub region: String,
    parameters: BTreeMap<String, String>,
}

#[derive(Debug)]
pub(crate) struct Refusal {
    status: u16,
    code: &'static str,
    message: String,
}

impl Refusal {
    pub fn new(status: u16, code: &'static str, message: &str) -> Self {
        Self { status, code, message: message.into() }
    }

    pub fn denied(call: &Call) -> Self {
        let code = match call.service() {
            "ec2" => "UnauthorizedOperation",
            "iam" => "AccessDenied",
            _ => "AccessDeniedException",
        };
        let noise = jiff::Timestamp::now().as_nanosecond();
        Self::new(
            403,
            code,
            &format!("You are not authorized to do this. Encoded authorization failure message: {noise}"),
        )
    }
}

impl Call {
    pub(crate) fn read(parts: &Parts, body: &[u8]) -> Self {
        let header = |name: &str| parts.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        // Credential=KEY/DATE/REGION/SERVICE/aws4_request
        let scope: Vec<&str> = header("authorization").split('/').collect();
        let (region, service) = (scope.get(2).unwrap_or(&""), scope.get(3).unwrap_or(&"unsigned"));
        let mut parameters = BTreeMap::new();
        match serde_json::from_slice(body) {
            Ok(json) => flatten("", &json, &mut parameters),
            Err(_) => parameters.extend(form_urlencoded::parse(body).into_owned()),
        }
        let operation = match parts.uri.path().strip_prefix("/clusters/") {
            Some(name) => {
                parameters.insert("name".into(), name.into());
                "DescribeCluster".to_owned()
            }
            None if parts.uri.path().starts_with("/managedresources/") => "GetManagedResource".to_owned(),
            None => parameters.remove("Action").unwrap_or_else(|| header("x-amz-target").rsplit('.').take(1).collect()),
        };
        Self { action: format!("{service}:{operation}"), region: (*region).to_owned(), parameters }
    }

    /// A parameter, or nothing.
    pub fn get(&self, name: &str) -> &str {
        self.parameters.get(name).map_or("", |value| value)
    }

    pub(crate) fn mentions(&self, text: &str) -> bool {
        self.parameters.values().any(|value| value.contains(text))
    }

    /// The parameters that start with `name` and a dot, without that.
    pub fn under(&self, name: &str) -> Call {
        let prefix = format!("{name}.");
        let inside =
            self.parameters.range(prefix.clone()..).map_while(|(key, value)| Some((key.strip_prefix(&prefix)?, value)));
        Call { parameters: inside.map(|(key, value)| (key.to_owned(), value.clone())).collect(), ..Call::default() }
    }

    /// A list of structures.
    pub fn items(&self, name: &str) -> Vec<Call> {
        (1..).map(|at| self.under(&format!("{name}.{at}"))).take_while(|item| !item.parameters.is_empty()).collect()
    }

    /// A list of texts.
    pub fn texts(&self, name: &str) -> Vec<String> {
        (1..).map_while(|at| self.parameters.get(&format!("{name}.{at}")).cloned()).collect()
    }

    /// A list of tags.
    pub fn tags(&self, name: &str) -> Tags {
        self.items(name).iter().map(|tag| (tag.get("Key").into(), tag.get("Value").into())).collect()
    }

    /// The tags that it gives a new resource of this type.
    pub fn tags_for(&self, resource: &str) -> Tags {
        let specifications = self.items("TagSpecification").into_iter();
        specifications.filter(|it| it.get("ResourceType") == resource).flat_map(|it| it.tags("Tag")).collect()
    }

    fn service(&self) -> &str {
        self.action.split(':').next().unwrap_or_default()
    }

    pub(crate) fn render(&self, reply: Reply) -> Response {
        let operation = self.action.rsplit(':').next().unwrap_or_default();
        let status = reply.as_ref().map_or_else(|refusal| refusal.status, |_| 200);
        let error = |it: Refusal| json!({"Error": {"Code": it.code, "Message": it.message}});
        let body = match (self.service(), reply) {
            ("ec2", Ok(reply)) => xml(&format!("{operation}Response"), &reply, "item"),
            ("ec2", Err(refusal)) => xml("Response", &json!({"Errors": error(refusal)}), "item"),
            ("iam", Ok(reply)) => {
                xml(&format!("{operation}Response"), &json!({format!("{operation}Result"): reply}), "member")
            }
            ("iam", Err(refusal)) => xml("ErrorResponse", &error(refusal), "member"),
            (_, Ok(reply)) => reply.to_string(),
            (_, Err(refusal)) => json!({"__type": refusal.code, "message": refusal.message}).to_string(),
        };
        Response::builder().status(status).body(body.into()).expect("a valid status")
    }
}

/// Names JSON's values as a form would.
fn flatten(name: &str, value: &Value, into: &mut BTreeMap<String, String>) {
    let inner =
        |part: &dyn std::fmt::Display| if name.is_empty() { part.to_string() } else { format!("{name}.{part}") };
    match value {
        Value::Object(fields) => fields.iter().for_each(|(key, value)| flatten(&inner(key), value, into)),
        Value::Array(items) => items.iter().zip(1..).for_each(|(value, at)| flatten(&inner(&at), value, into)),
        Value::String(text) => drop(into.insert(name.into(), text.clone())),
        other => drop(into.insert(name.into(), other.to_string())),
    }
}

fn xml(name: &str, value: &Value, item: &str) -> String {
    let inner: String = match value {
        Value::Null => return String::new(),
        Value::Object(fields) => fields.iter().map(|(key, value)| xml(key, value, item)).collect(),
        Value::Array(items) => items.iter().map(|value| xml(item, value, item)).collect(),
        Value::String(text) => text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        other => other.to_string(),
    };
    format!("<{name}>{inner}</{name}>")
}
