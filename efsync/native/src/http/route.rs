//! The way to a server: its addresses, TLS, and perhaps a proxy.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::{Request, Uri};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::BufReader;
use tokio::net::{TcpStream, lookup_host};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;

use super::connection::{Connection, Outgoing, Stream, Traffic, Watched};
use super::failure::{Failure, describe};

/// rustls asks for a few KiB at a time, and each read would be a system call.
const READ_AHEAD: usize = 128 << 10;
/// For each address, before the next one is tried too (RFC 8305).
const HEAD_START: Duration = Duration::from_millis(250);

pub struct Server {
    host: String, // an IPv6 address is in brackets
    port: u16,
    pub is_secure: bool,
}

impl Server {
    pub fn parse(url: &str) -> Result<Self, Failure> {
        let uri = Uri::try_from(url).map_err(Failure::malformed)?;
        let is_secure = match uri.scheme_str() {
            Some("https") => true,
            Some("http") => false,
            _ => return Err(Failure::malformed("a server or proxy must have an http or https URL")),
        };
        let port = uri.port_u16().unwrap_or(if is_secure { 443 } else { 80 });
        Ok(Self { host: uri.host().unwrap_or_default().to_owned(), port, is_secure })
    }

    fn name(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }
}

pub struct Route {
    pub server: Server,
    pub proxy: Option<Server>,
    pub proxy_authorization: Option<HeaderValue>,
    pub tls: Option<TlsConnector>,
    /// For each address that is tried.
    pub connect_timeout: Duration,
}

impl Route {
    /// Gives a request, which has a whole URL, the form that the next hop expects.
    pub fn address(&self, request: &mut Request<()>) -> Result<(), Failure> {
        if self.proxy.is_some() && !self.server.is_secure {
            self.authorize(request);
            return Ok(());
        }
        let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
        *request.uri_mut() =
            format!("{}{query}", request.uri().path()).parse().map_err(Failure::malformed)?;
        Ok(())
    }

    fn authorize<B>(&self, request: &mut Request<B>) {
        if let Some(value) = &self.proxy_authorization {
            request.headers_mut().insert(PROXY_AUTHORIZATION, value.clone());
        }
    }

    pub async fn connect(&self) -> Result<Connection, Failure> {
        let first_hop = self.proxy.as_ref().unwrap_or(&self.server);
        let socket = self.dial(first_hop).await.map_err(|error| {
            let whose = if self.proxy.is_some() { "its proxy does not answer: " } else { "" };
            Failure::Unreachable(format!("{whose}{}", describe(&error)))
        })?;
        let traffic = Arc::new(Traffic::default());
        let handshakes = async {
            let mut stream = self.secure(first_hop, Box::new(Watched::new(socket, &traffic))).await?;
            if self.proxy.is_some() && self.server.is_secure {
                stream = self.secure(&self.server, self.tunnel(stream).await?).await?;
            }
            Connection::over(stream, traffic.clone()).await
        };
        // A busy machine that opens hundreds of connections at once needs some seconds for them.
        match timeout(3 * self.connect_timeout, handshakes).await {
            Ok(Err(Failure::Dropped)) => Err(Failure::Unreachable("the connection was dropped".into())),
            Ok(result) => result,
            Err(_) => Err(Failure::Unreachable("timed out".into())),
        }
    }

    /// Picks one of the host's addresses at random, as each of S3's carries only so much.
    async fn dial(&self, server: &Server) -> io::Result<TcpStream> {
        let unknown = || io::Error::other("its host name is unknown");
        let found = lookup_host((server.name(), server.port)).await.map_err(|_| unknown())?;
        let mut addresses: Vec<_> = found.collect();
        let prefers_v6 = addresses.first().is_some_and(|address| address.is_ipv6());
        fastrand::shuffle(&mut addresses);
        addresses.sort_by_key(|address| address.is_ipv6() != prefers_v6);
        let (mut failure, mut untried, mut attempts) = (unknown(), addresses.into_iter(), JoinSet::new());
        while untried.len() > 0 || !attempts.is_empty() {
            if let Some(address) = untried.next() {
                attempts.spawn(timeout(self.connect_timeout, TcpStream::connect(address)));
            }
            tokio::select! {
                Some(Ok(ended)) = attempts.join_next() => match ended {
                    Ok(Ok(socket)) => return socket.set_nodelay(true).map(|()| socket),
                    Ok(Err(error)) => failure = error,
                    Err(_) => failure = io::ErrorKind::TimedOut.into(),
                },
                () = sleep(HEAD_START) => {}
            }
        }
        Err(failure)
    }

    async fn secure(&self, server: &Server, stream: Box<dyn Stream>) -> Result<Box<dyn Stream>, Failure> {
        if !server.is_secure {
            return Ok(stream);
        }
        let tls = self.tls.as_ref().expect("a route with an https server has a connector");
        let name = ServerName::try_from(server.name().to_owned()).map_err(Failure::malformed)?;
        match tls.connect(name, BufReader::with_capacity(READ_AHEAD, stream)).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(error) if error.get_ref().is_some_and(|cause| cause.is::<rustls::Error>()) => {
                Err(Failure::Untrusted(error.to_string()))
            }
            Err(error) => {
                Err(Failure::Unreachable(format!("the TLS handshake failed: {}", describe(&error))))
            }
        }
    }

    async fn tunnel(&self, stream: Box<dyn Stream>) -> Result<Box<dyn Stream>, Failure> {
        let (mut sender, driver) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(driver.with_upgrades());
        let target = format!("{}:{}", self.server.host, self.server.port);
        let request = Request::connect(&target).header(HOST, &target).body(Outgoing::Whole(None));
        let mut request = request.map_err(Failure::malformed)?;
        self.authorize(&mut request);
        let reply = sender.send_request(request).await?;
        if !reply.status().is_success() {
            return Err(Failure::Unreachable(format!("its proxy answered {}", reply.status())));
        }
        Ok(Box::new(TokioIo::new(hyper::upgrade::on(reply).await?)))
    }
}
