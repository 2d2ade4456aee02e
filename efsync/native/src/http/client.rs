//! The connections to one bucket. Any number of threads may share a client.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hyper::Request;
use hyper::header::HeaderValue;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use tokio::sync::mpsc;

use super::batch::{Batch, Reply};
use super::buffer::Buffer;
use super::connection::Outgoing;
use super::exchange::{Exchange, Transfer, header_dict};
use super::failure::Failure;
use super::lane::{IdleLanes, catch_up, reuse_or_connect};
use super::route::{Route, Server};
use super::signer::{Head, Keys, Signer};
use super::trust;

type PyReply<'py> = (u16, Bound<'py, PyDict>, Bound<'py, PyBytes>, usize);

#[pyclass(frozen)]
pub struct Client {
    signer: Signer,
    route: Arc<Route>,
    checkpoint: Py<PyAny>,
    // Kept apart, so that a single request never ties up a batch's many connections.
    single_lanes: Arc<IdleLanes>,
    batch_lanes: IdleLanes,
}

impl Client {
    fn request(&self, head: &Head, keys: Option<&Keys>) -> Result<Request<()>, Failure> {
        let mut request = self.signer.request(head, keys)?;
        self.route.address(&mut request)?;
        Ok(request)
    }
}

#[pymethods]
impl Client {
    #[new]
    fn new(
        url: String,
        user_agent: String,
        scope: (String, String),
        bundles: Option<Vec<PathBuf>>,
        proxy: Option<(String, Option<String>)>,
        connect_seconds: f64,
        checkpoint: Py<PyAny>,
    ) -> PyResult<Self> {
        let (server, (proxy, authorization)) = (Server::parse(&url)?, proxy.unzip());
        let proxy = proxy.as_deref().map(Server::parse).transpose()?;
        let authorization = authorization.flatten().map(HeaderValue::try_from).transpose();
        let needs_tls = server.is_secure || proxy.as_ref().is_some_and(|proxy| proxy.is_secure);
        let route = Route {
            server,
            proxy,
            proxy_authorization: authorization.map_err(Failure::malformed)?,
            tls: needs_tls.then(|| trust::connector(bundles.as_deref())),
            connect_timeout: duration(connect_seconds),
        };
        Ok(Self {
            signer: Signer { url, user_agent, region: scope.0, service: scope.1 },
            route: Arc::new(route),
            checkpoint,
            single_lanes: Arc::default(),
            batch_lanes: IdleLanes::default(),
        })
    }

    /// Connects and begins a request. If `head` has a length and there is no `body`, the caller writes it.
    fn start(
        &self,
        py: Python<'_>,
        head: Head,
        body: Option<Buffer>,
        keys: Option<Keys>,
        timeout: f64,
    ) -> PyResult<Exchange> {
        let (feed, body) = match body {
            None if head.3.is_some() => {
                let (feed, pieces) = mpsc::channel(1);
                (Some(feed), Outgoing::Fed(pieces))
            }
            whole => (None, Outgoing::Whole(whole.map(Buffer::into_bytes))),
        };
        let (mut lane, patience) = (self.single_lanes.take()?, duration(timeout));
        let starting = async {
            let request = self.request(&head, keys.as_ref())?;
            catch_up().await;
            let mut connection = reuse_or_connect(lane.connections.pop(), &self.route, patience).await?;
            let reply = connection.send(request, body);
            Ok(Transfer::new(connection, patience, reply, feed))
        };
        let transfer = lane.event_loop.run(self.checkpoint.bind(py), starting)?;
        Ok(Exchange::new(transfer, lane, self.single_lanes.clone(), self.checkpoint.clone_ref(py)))
    }

    /// Sends each request at most once, over `width` connections. None for each that got no whole reply.
    fn send_all<'py>(
        &self,
        py: Python<'py>,
        requests: Vec<(Head, Option<Buffer>, Option<Buffer>)>,
        keys: Option<Keys>,
        timeout: f64,
        width: usize,
        largest_reply: usize,
    ) -> PyResult<Vec<Option<PyReply<'py>>>> {
        let (heads, contents): (Vec<_>, Vec<_>) = requests
            .into_iter()
            .map(|(head, body, buffer)| (head, (body.map(Buffer::into_bytes), buffer)))
            .unzip();
        let mut lane = self.batch_lanes.take()?;
        let sending = async {
            let signed =
                heads.iter().zip(contents).enumerate().filter_map(|(place, (head, (body, buffer)))| {
                    Some((place, self.request(head, keys.as_ref()).ok()?, body, buffer))
                });
            let waiting = Mutex::new(signed.collect::<Vec<_>>().into_iter());
            let batch =
                Batch { waiting, route: self.route.clone(), patience: duration(timeout), largest_reply };
            Ok(batch.send(&mut lane.connections, width.min(heads.len())).await)
        };
        let replies = lane.event_loop.run(self.checkpoint.bind(py), sending)?;
        if replies.len() == heads.len() {
            self.batch_lanes.keep(lane); // otherwise it is dropped, which closes the failed connections at once
        }
        let mut results = vec![None; heads.len()];
        for (place, Reply { status, headers, body, length, .. }) in replies {
            results[place] = Some((status, header_dict(py, &headers)?, PyBytes::new(py, &body), length));
        }
        Ok(results)
    }

    fn close(&self) {
        self.single_lanes.clear();
        self.batch_lanes.clear();
    }
}

fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
}
