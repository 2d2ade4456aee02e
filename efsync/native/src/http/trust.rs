//! TLS settings. Certificates are checked by rustls's own verifier, or not at all.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::ring;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_rustls::TlsConnector;

/// `bundles` are the PEM files that hold the trusted certificates. None turns the checks off.
pub fn connector(bundles: Option<&[PathBuf]>) -> TlsConnector {
    #[allow(deprecated)] // for its lack of post-quantum key exchange; aws-lc takes minutes to build
    let provider = Arc::new(ring::default_provider());
    let schemes = provider.signature_verification_algorithms.supported_schemes();
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions of TLS");
    let builder = match bundles {
        Some(bundles) => builder.with_root_certificates(roots_in(bundles)),
        None => builder.dangerous().with_custom_certificate_verifier(Arc::new(Unchecked(schemes))),
    };
    Arc::new(builder.with_no_client_auth()).into()
}

/// Skips what it cannot read. A server that needs such a certificate is refused, and OpenSSL then decides.
fn roots_in(bundles: &[PathBuf]) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    for text in bundles.iter().filter_map(|path| std::fs::read(path).ok()) {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(text).flatten());
    }
    roots
}

/// For --no-verify-ssl.
#[derive(Debug)]
struct Unchecked(Vec<SignatureScheme>);

impl ServerCertVerifier for Unchecked {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.clone()
    }
}
