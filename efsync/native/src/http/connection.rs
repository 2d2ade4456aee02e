//! One HTTP/1.1 connection, and the watch on its progress.

use std::convert::Infallible;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming};
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::mpsc::Receiver;
use tokio::task::AbortHandle;
use tokio::time::timeout;

use super::failure::Failure;

/// An object's 2 KiB of user metadata can be several hundred headers.
const MAX_HEADERS: usize = 1000;
/// Each byte of a reply passes through this buffer. hyper's 400 KiB do not stay in the CPU's cache.
const BUFFER: usize = 64 << 10;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub type PendingReply = Pin<Box<dyn Future<Output = hyper::Result<Response<Incoming>>> + Send>>;

pub struct Connection {
    sender: SendRequest<Outgoing>,
    driver: AbortHandle,
    traffic: Arc<Traffic>,
    pub last_used: Instant,
    /// False if the server may not have read the last request to its end.
    pub is_reusable: bool,
}

impl Connection {
    pub async fn over(stream: Box<dyn Stream>, traffic: Arc<Traffic>) -> Result<Self, Failure> {
        let mut builder = Builder::new();
        builder.writev(true).max_headers(MAX_HEADERS).allow_obsolete_multiline_headers_in_responses(true);
        builder.max_buf_size(BUFFER);
        let (sender, driver) = builder.handshake(TokioIo::new(stream)).await?;
        let driver = tokio::spawn(driver).abort_handle();
        Ok(Self { sender, driver, traffic, last_used: Instant::now(), is_reusable: true })
    }

    /// Whether it can take another request.
    pub async fn is_ready(&mut self, patience: Duration) -> bool {
        self.is_reusable && matches!(self.traffic.watch(patience, self.sender.ready()).await, Ok(Ok(())))
    }

    pub fn send(&mut self, head: Request<()>, body: Outgoing) -> PendingReply {
        self.is_reusable = body.is_end_stream();
        Box::pin(self.sender.send_request(head.map(|()| body)))
    }

    pub async fn wait<T>(&self, patience: Duration, work: impl Future<Output = T>) -> Result<T, Failure> {
        self.traffic.watch(patience, work).await
    }

    /// Takes the head of a reply. A server may refuse before it has the whole request, but not accept.
    pub fn accept(&mut self, reply: &Response<Incoming>, sent_all: bool) -> Result<(), Failure> {
        if reply.status().is_success() {
            if !sent_all || self.traffic.hung_up.load(Relaxed) {
                return Err(Failure::Dropped);
            }
            self.is_reusable = true;
        }
        Ok(())
    }

    /// The next bytes of a reply, or None at its end.
    pub async fn receive(&self, body: &mut Incoming, patience: Duration) -> Result<Option<Bytes>, Failure> {
        while let Some(frame) = self.wait(patience, body.frame()).await? {
            if let Ok(data) = frame?.into_data() {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

/// A request's body. Its length is in the request's headers.
pub enum Outgoing {
    Whole(Option<Bytes>),
    Fed(Receiver<Bytes>),
}

impl Body for Outgoing {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let piece = match self.get_mut() {
            Self::Whole(whole) => Poll::Ready(whole.take()),
            Self::Fed(pieces) => pieces.poll_recv(cx),
        };
        piece.map(|piece| piece.map(|data| Ok(Frame::data(data))))
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Self::Whole(whole) if whole.as_ref().is_none_or(Bytes::is_empty))
    }
}

/// What has happened on a socket.
#[derive(Default)]
pub struct Traffic {
    moved: AtomicUsize,
    hung_up: AtomicBool,
}

impl Traffic {
    /// Waits for `work` for as long as bytes move, and for `patience` beyond that.
    async fn watch<T>(&self, patience: Duration, work: impl Future<Output = T>) -> Result<T, Failure> {
        const LOOKS: u32 = 8;
        let (mut work, mut seen, mut quiet_looks) = (pin!(work), self.moved.load(Relaxed), 0);
        while quiet_looks < LOOKS {
            if let Ok(result) = timeout(patience / LOOKS, &mut work).await {
                return Ok(result);
            }
            let moved = self.moved.load(Relaxed);
            quiet_looks = if moved == seen { quiet_looks + 1 } else { 0 };
            seen = moved;
        }
        Err(Failure::Stalled)
    }
}

/// A socket that reports its `Traffic`.
pub struct Watched {
    socket: TcpStream,
    traffic: Arc<Traffic>,
}

impl Watched {
    pub fn new(socket: TcpStream, traffic: &Arc<Traffic>) -> Self {
        Self { socket, traffic: traffic.clone() }
    }
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = into.filled().len();
        let result = Pin::new(&mut self.socket).poll_read(cx, into);
        self.traffic.moved.fetch_add(into.filled().len() - before, Relaxed);
        result
    }
}

impl AsyncWrite for Watched {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, data: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(data)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match Pin::new(&mut self.socket).poll_write_vectored(cx, pieces) {
            Poll::Ready(Ok(count)) => {
                self.traffic.moved.fetch_add(count, Relaxed);
                Poll::Ready(Ok(count))
            }
            // A server that refuses an upload may say why and hang up. hyper would drop that reply along with
            // the connection, so the error is held back, and the reading side ends the request.
            Poll::Ready(Err(_)) => {
                self.traffic.hung_up.store(true, Relaxed);
                Poll::Pending
            }
            Poll::Pending => Poll::Pending,
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
