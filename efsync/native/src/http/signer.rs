//! Builds the head of a request, and signs it with SigV4.

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings,
    UriPathNormalizationMode, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use hyper::header::{CONTENT_LENGTH, HOST, HeaderName, HeaderValue, USER_AGENT};
use hyper::{Request, Uri};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyDict;

use super::failure::Failure;

const SESSION_TOKEN: &str = "x-amz-s3session-token";

/// The access key, the secret key, the token, and the header that carries the token.
#[derive(FromPyObject)]
pub struct Keys(String, String, Option<String>, String);

/// The method, the target below the bucket, the headers, the body's length, and its x-amz-content-sha256.
#[derive(FromPyObject)]
pub struct Head(PyBackedStr, PyBackedStr, Headers, pub Option<u64>, PyBackedStr);

struct Headers(Vec<(String, String)>);

impl<'py> FromPyObject<'_, 'py> for Headers {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let pairs =
            object.cast::<PyDict>()?.iter().map(|(name, value)| Ok((name.extract()?, value.extract()?)));
        pairs.collect::<PyResult<_>>().map(Self)
    }
}

pub struct Signer {
    /// Of the bucket, with no slash at the end.
    pub url: String,
    pub user_agent: String,
    pub region: String,
    pub service: String,
}

impl Signer {
    /// The request has a whole URL. Without keys it is anonymous.
    pub fn request(&self, head: &Head, keys: Option<&Keys>) -> Result<Request<()>, Failure> {
        let Head(method, target, Headers(headers), length, payload) = head;
        let url = format!("{}{}", self.url, &**target);
        let uri = Uri::try_from(&url).map_err(Failure::malformed)?;
        let host = host_header(&uri).to_owned();
        let mut request = Request::builder()
            .method(&**method)
            .uri(uri)
            .header(HOST, &host)
            .header(USER_AGENT, &self.user_agent);
        if let Some(length) = length {
            request = request.header(CONTENT_LENGTH, *length);
        }
        let mut request = request.body(()).map_err(Failure::malformed)?;
        let mut add = |name: &str, value: &str| {
            let wrong =
                || Failure::Malformed(format!("the header {name} holds a character that HTTP forbids"));
            let name = HeaderName::try_from(name).map_err(|_| wrong())?;
            request
                .headers_mut()
                .insert(name, HeaderValue::from_bytes(value.as_bytes()).map_err(|_| wrong())?);
            Ok::<_, Failure>(())
        };
        for (name, value) in headers {
            add(name, value)?;
        }
        let Some(Keys(access_key, secret_key, token, token_header)) = keys else {
            if payload.starts_with("STREAMING") {
                add("x-amz-content-sha256", payload)?;
            }
            return Ok(request);
        };

        let identity = Credentials::new(access_key, secret_key, token.clone(), None, "efsync").into();
        let mut settings = SigningSettings::default();
        settings.percent_encoding_mode = PercentEncodingMode::Single;
        settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        settings.session_token_name_override = (token_header == SESSION_TOKEN).then_some(SESSION_TOKEN);
        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(&self.region)
            .name(&self.service)
            .time(SystemTime::now())
            .settings(settings)
            .build()
            .map_err(Failure::malformed)?;
        // Servers and botocore take a tab for a space when they sign. aws-sigv4 does not.
        let spaced: Vec<_> = headers.iter().map(|(_, value)| value.replace('\t', " ")).collect();
        let signed = headers.iter().zip(&spaced).map(|((name, _), value)| (name.as_str(), value.as_str()));
        let signed = signed.chain([("host", host.as_str())]);
        let body = SignableBody::Precomputed(payload.to_string());
        let signable = SignableRequest::new(method, url, signed, body).map_err(Failure::malformed)?;
        let signature = sign(signable, &parameters.into()).map_err(Failure::malformed)?;
        for (name, value) in signature.output().headers() {
            add(name, value)?;
        }
        Ok(request)
    }
}

/// Leaves out a default port, as a proxy on the way would, which would otherwise break the signature.
fn host_header(uri: &Uri) -> &str {
    let authority = uri.authority().map_or("", |authority| authority.as_str());
    let default_port = if uri.scheme_str() == Some("https") { ":443" } else { ":80" };
    authority.strip_suffix(default_port).unwrap_or(authority)
}
