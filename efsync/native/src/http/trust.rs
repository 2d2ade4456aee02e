//! Decides which servers' certificates are trusted.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use pyo3::prelude::*;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_rustls::TlsConnector;

const COMMON_NAME: [u64; 4] = [2, 5, 4, 3];

/// `Endpoint.verify`: whether to check certificates against the system's store, or a bundle to use instead.
#[derive(FromPyObject)]
pub enum Verify {
    Flag(bool),
    Bundle(PathBuf),
}

/// None if there is no certificate to trust.
pub fn connector(verify: &Verify) -> Option<TlsConnector> {
    #[allow(deprecated)] // for its lack of post-quantum key exchange; aws-lc takes minutes to build
    let provider = Arc::new(ring::default_provider());
    let trusted = match verify {
        Verify::Flag(false) => Vec::new(),
        Verify::Flag(true) => rustls_native_certs::load_native_certs().certs,
        Verify::Bundle(path) => read_bundle(path),
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().cloned());
    let checks = !matches!(verify, Verify::Flag(false));
    if checks && roots.is_empty() {
        return None;
    }
    let verifier =
        Verifier { checks, trusted, roots, algorithms: provider.signature_verification_algorithms };
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions of TLS")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    Some(Arc::new(config).into())
}

fn read_bundle(path: &Path) -> Vec<CertificateDer<'static>> {
    use rustls::pki_types::pem::PemObject;

    if path.is_dir() {
        return rustls_native_certs::load_certs_from_paths(None, Some(path)).certs;
    }
    let text = std::fs::read(path).unwrap_or_default();
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
    CertificateDer::pem_slice_iter(text).flatten().collect()
}

/// The checks of rustls, widened to two things that OpenSSL accepts and private servers often have:
/// a certificate that is itself in the bundle, and one that names its host only as the common name.
#[derive(Debug)]
struct Verifier {
    checks: bool,
    trusted: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.checks {
            let parsed = ParsedCertificate::try_from(certificate)?;
            match verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.roots,
                chain,
                now,
                self.algorithms.all,
            ) {
                Err(error) if lacks_only_an_issuer(&error) && self.trusted.contains(certificate) => {}
                other => other?,
            }
            match verify_server_name(&parsed, name) {
                Err(error) if lists_no_names(&error) && has_common_name(certificate, &name.to_str()) => {}
                other => other?,
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if !self.checks {
            return Ok(HandshakeSignatureValid::assertion()); // rustls may not even parse the certificate
        }
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if !self.checks {
            return Ok(HandshakeSignatureValid::assertion());
        }
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// Both errors come only after the certificate's dates have passed their check. `openssl req -x509` marks
/// what it makes as a CA, which gives the second.
fn lacks_only_an_issuer(error: &Error) -> bool {
    match error {
        Error::InvalidCertificate(CertificateError::UnknownIssuer) => true,
        Error::InvalidCertificate(CertificateError::Other(other)) => {
            matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity))
        }
        _ => false,
    }
}

fn lists_no_names(error: &Error) -> bool {
    use CertificateError::NotValidForNameContext;
    matches!(error, Error::InvalidCertificate(NotValidForNameContext { presented, .. }) if presented.is_empty())
}

fn has_common_name(certificate: &CertificateDer<'_>, host: &str) -> bool {
    let Ok(parsed) = webpki::EndEntityCert::try_from(certificate) else { return false };
    let wildcard = host.split_once('.').map(|(_, domain)| format!("*.{domain}"));
    let names_host = |name: &[u8]| {
        [Some(host), wildcard.as_deref()].iter().flatten().any(|it| it.as_bytes().eq_ignore_ascii_case(name))
    };
    // webpki gives the subject's content without its SEQUENCE header.
    let content = yasna::models::TaggedDerValue::from_tag_pc_and_bytes(
        yasna::tags::TAG_SEQUENCE,
        yasna::PCBit::Constructed,
        parsed.subject().to_vec(),
    );
    let subject = yasna::construct_der(|writer| writer.write_tagged_der(&content));
    let fields = yasna::parse_der(&subject, |subject| {
        subject.collect_sequence_of(|set| {
            set.collect_set_of(|pair| {
                pair.read_sequence(|pair| Ok((pair.next().read_oid()?, pair.next().read_tagged_der()?)))
            })
        })
    });
    let mut fields = fields.into_iter().flatten().flatten();
    fields.any(|(kind, name)| *kind.components() == COMMON_NAME && names_host(name.value()))
}

/// Why a certificate was refused, for the user. None if the error is about something else.
pub fn objection(error: &Error) -> Option<String> {
    let Error::InvalidCertificate(cause) = error else { return None };
    Some(match cause {
        _ if lacks_only_an_issuer(error) => "its certificate is not trusted".into(),
        CertificateError::NotValidForNameContext { expected, .. } => {
            format!("its certificate is not valid for {}", expected.to_str())
        }
        CertificateError::ExpiredContext { .. } => "its certificate has expired".into(),
        CertificateError::NotValidYetContext { .. } => "its certificate is not valid yet".into(),
        other => format!("its certificate is not trusted: {other}"),
    })
}
