//! The certificate authority that the replicas share, so that a new leader is trusted at once.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::tz::Offset;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use serde_json::{Value, json};
use tenon_model::{SignedDuration, Timestamp};

const DAY: SignedDuration = SignedDuration::from_hours(24);
const AUTHORITY_DAYS: i32 = 365;
/// A successor is made this long before the end, which is longer than any certificate lasts.
const OVERLAP_DAYS: i32 = 30;
const CERTIFICATE_DAYS: i32 = 7;

pub(super) struct Authority {
    certificate: String,
    /// The predecessor's certificate, which stays trusted.
    previous: String,
    key: KeyPair,
    issued: Timestamp,
}

impl Authority {
    /// The authority in a Secret's `data`, if that is whole.
    pub(super) fn read(data: &Value) -> Option<Self> {
        let text = |name: &str| String::from_utf8(BASE64_STANDARD.decode(data[name].as_str()?).ok()?).ok();
        Some(Self {
            certificate: text("ca.crt")?,
            previous: text("previous.crt").unwrap_or_default(),
            key: KeyPair::from_pem(&text("ca.key")?).ok()?,
            issued: text("issued")?.parse().ok()?,
        })
    }

    pub(super) fn data(&self) -> Value {
        let encode = |text: &str| BASE64_STANDARD.encode(text);
        json!({
            "ca.crt": encode(&self.certificate),
            "previous.crt": encode(&self.previous),
            "ca.key": encode(&self.key.serialize_pem()),
            "issued": encode(&self.issued.to_string()),
        })
    }

    pub(super) fn succeed(previous: Option<&Self>, now: Timestamp) -> Result<Self, rcgen::Error> {
        let key = KeyPair::generate()?;
        let certificate = parameters(now).self_signed(&key)?.pem();
        let previous = previous.map(|previous| previous.certificate.clone()).unwrap_or_default();
        Ok(Self { certificate, previous, key, issued: now })
    }

    pub(super) fn is_due(&self, now: Timestamp) -> bool {
        now.duration_since(self.issued) > DAY * (AUTHORITY_DAYS - OVERLAP_DAYS)
    }

    /// What the API server is to trust, as PEM.
    pub(super) fn bundle(&self) -> String {
        format!("{}{}", self.certificate, self.previous)
    }

    /// A server's certificate and key, as DER.
    pub(super) fn issue(&self, host: &str, now: Timestamp) -> Result<(Vec<u8>, Vec<u8>), rcgen::Error> {
        let mut server = lasting(CertificateParams::new([host.to_owned()])?, now, CERTIFICATE_DAYS);
        server.distinguished_name.push(DnType::CommonName, "tenon-webhook");
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        let certificate = server.signed_by(&key, &Issuer::new(parameters(self.issued), &self.key))?;
        Ok((certificate.der().to_vec(), key.serialize_der()))
    }
}

fn parameters(issued: Timestamp) -> CertificateParams {
    let mut authority = lasting(CertificateParams::default(), issued, AUTHORITY_DAYS);
    authority.distinguished_name.push(DnType::CommonName, format!("tenon-ca@{}", issued.as_second()));
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    authority
}

/// Validity starts the day before, since clocks differ.
fn lasting(mut parameters: CertificateParams, now: Timestamp, days: i32) -> CertificateParams {
    let midnight = |days: i32| {
        let date = Offset::UTC.to_datetime(now + DAY * days).date();
        rcgen::date_time_ymd(date.year().into(), date.month() as u8, date.day() as u8)
    };
    (parameters.not_before, parameters.not_after) = (midnight(-1), midnight(days));
    parameters
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rustls::RootCertStore;
    use rustls::client::WebPkiServerVerifier;
    use rustls::client::danger::ServerCertVerifier;
    use rustls::pki_types::pem::PemObject;
    use rustls::pki_types::{CertificateDer, UnixTime};

    use super::*;

    const HOST: &str = "tenon-webhook.tenon.svc";

    #[allow(deprecated, reason = "ring is the provider that Tenon is built with")]
    fn is_trusted(certificate: &[u8], by: &Authority, now: Timestamp) -> bool {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(by.bundle().as_bytes()).map(Result::unwrap));
        let provider = rustls::crypto::ring::default_provider();
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.into()).build().unwrap();
        let now = UnixTime::since_unix_epoch(Duration::from_secs(now.as_second() as u64));
        verifier.verify_server_cert(&certificate.into(), &[], &HOST.try_into().unwrap(), &[], now).is_ok()
    }

    #[test]
    fn a_certificate_is_trusted_for_a_week_and_across_a_change_of_authority() {
        let start: Timestamp = "2026-01-05T09:00:00Z".parse().unwrap();
        let first = Authority::read(&Authority::succeed(None, start).unwrap().data()).unwrap();
        let late = start + DAY * 336;
        assert!(!first.is_due(late - DAY * 2) && first.is_due(late));

        let second = Authority::succeed(Some(&first), late).unwrap();

        let [old, new] = [&first, &second].map(|authority| authority.issue(HOST, late).unwrap().0);
        assert!(is_trusted(&old, &second, late) && is_trusted(&new, &second, late + DAY * 6));
        assert!(!is_trusted(&new, &first, late) && !is_trusted(&new, &second, late + DAY * 8));
    }
}
