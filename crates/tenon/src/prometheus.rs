//! The flags that say where Prometheus is, and how far back to read.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use http::{HeaderMap, HeaderName, HeaderValue, Uri, header};
use tenon_api::InputError;
use tenon_history::Prometheus;
use tenon_live::{Connection, Remote};
use tenon_model::{SignedDuration, Timestamp};

use crate::terminal::Status;

#[derive(Debug, clap::Args)]
#[group(id = "metrics")]
#[command(next_help_heading = "Prometheus")]
pub struct Args {
    /// Its URL, or NAMESPACE/SERVICE:PORT to reach it through the API server
    #[arg(long, value_name = "URL|SERVICE", value_parser = Address::parse)]
    prometheus: Option<Address>,
    /// How far back to read
    #[arg(long, value_name = "DURATION", default_value = "7d", requires = "prometheus")]
    #[arg(value_parser = tenon_scenario::run_length)]
    since: SignedDuration,
    /// A header for each request, such as "X-Scope-OrgID: shop". Repeatable
    #[arg(long, value_name = "NAME: VALUE", requires = "prometheus", value_parser = header)]
    prometheus_header: Vec<(HeaderName, HeaderValue)>,
    /// A file with a bearer token
    #[arg(long, value_name = "FILE", requires = "prometheus")]
    prometheus_token_file: Option<PathBuf>,
    /// Read only the series with this label, such as cluster=shop. Repeatable
    #[arg(long, value_name = "NAME=VALUE", requires = "prometheus", value_parser = label)]
    prometheus_label: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
enum Address {
    Url(Uri),
    /// The path of the API server's proxy.
    Service(String),
}

impl Args {
    /// Has `read` read the time up to `end`, if a Prometheus is given.
    pub fn read<T>(
        &self,
        cluster: &Connection,
        end: Timestamp,
        status: &Status,
        read: impl FnOnce(&Prometheus, Timestamp, Timestamp) -> Result<T, tenon_history::Error>,
    ) -> anyhow::Result<Option<T>> {
        let Some(address) = &self.prometheus else { return Ok(None) };
        let headers = self.headers()?;
        let (remote, name) = match address {
            Address::Url(url) => (Remote::at(url.clone(), headers)?, url.to_string()),
            Address::Service(path) => {
                ensure!(
                    !headers.contains_key(header::AUTHORIZATION),
                    "the API server hands on no token; give Prometheus' own URL"
                );
                (Remote::behind(cluster, path.clone(), headers)?, path.clone())
            }
        };
        let transport = |path: &str| remote.get(path).map_err(|error| error.root_cause().to_string());
        let progress = |share: f64| status.show(&format!("Reading Prometheus: {:.0}%", 100.0 * share));
        let source = Prometheus::new(&transport, &self.prometheus_label, &progress);
        read(&source, end.checked_sub(self.since)?, end).map(Some).with_context(|| format!("Prometheus at {name}"))
    }

    fn headers(&self) -> Result<HeaderMap, InputError> {
        let mut headers = HeaderMap::from_iter(self.prometheus_header.iter().cloned());
        if let Some(path) = &self.prometheus_token_file {
            let bytes = tenon_api::read_bytes(path)?;
            let text = tenon_api::decode_text(&bytes);
            let token = Some(text.trim().trim_start_matches("Bearer ")).filter(|token| !token.is_empty());
            let value = token.and_then(|token| HeaderValue::from_str(&format!("Bearer {token}")).ok());
            let refusal = || InputError::in_file(&path.to_string_lossy(), "is not one line with a token");
            headers.insert(header::AUTHORIZATION, value.ok_or_else(refusal)?);
        }
        Ok(headers)
    }
}

impl Address {
    fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim().trim_end_matches('/').trim_end_matches("/api/v1").trim_end_matches("/graph");
        let is_name =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-:".contains(c));
        match (text.parse::<Uri>(), text.split_once('/')) {
            (Ok(_), _) if text.contains('@') => {
                Err("give credentials with --prometheus-header, not in the URL".to_owned())
            }
            (Ok(url), _) if matches!(url.scheme_str(), Some("http" | "https")) && url.query().is_none() => {
                Ok(Self::Url(url))
            }
            (_, Some((namespace, service))) if is_name(namespace) && !namespace.contains(':') && is_name(service) => {
                Ok(Self::Service(format!("/api/v1/namespaces/{namespace}/services/{service}/proxy")))
            }
            _ => Err("expected a URL such as http://localhost:9090, or a Service such as monitoring/prometheus:9090"
                .to_owned()),
        }
    }
}

fn header(text: &str) -> Result<(HeaderName, HeaderValue), String> {
    let pair = text.split_once(':').and_then(|(name, value)| name.trim().parse().ok().zip(value.trim().parse().ok()));
    pair.ok_or_else(|| r#"expected a header such as "X-Scope-OrgID: shop""#.to_owned())
}

fn label(text: &str) -> Result<(String, String), String> {
    let is_name = |name: &str| {
        name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let pair = text.split_once('=').map(|(name, value)| (name.trim(), value.trim().trim_matches('"')));
    let pair = pair.filter(|(name, _)| is_name(name)).map(|(name, value)| (name.to_owned(), value.to_owned()));
    pair.ok_or_else(|| "expected a label such as cluster=shop".to_owned())
}
