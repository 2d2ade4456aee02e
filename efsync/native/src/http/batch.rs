//! Sends many small requests side by side, from one thread.

use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::vec;

use bytes::Bytes;
use hyper::{HeaderMap, Request};
use tokio::task::JoinSet;

use super::buffer::Buffer;
use super::connection::{Connection, Outgoing};
use super::exchange::Transfer;
use super::failure::Failure;
use super::lane::{catch_up, reuse_or_connect};
use super::route::Route;

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    /// Empty if the content went into the request's buffer.
    pub body: Vec<u8>,
    pub length: usize,
    /// Held until the batch is over, as giving it back to Python takes the GIL.
    _buffer: Option<Buffer>,
}

/// A request's place in the batch, its head, its body, and a buffer for the content of a success.
pub type Item = (usize, Request<()>, Option<Bytes>, Option<Buffer>);

pub struct Batch {
    pub waiting: Mutex<vec::IntoIter<Item>>,
    pub route: Arc<Route>,
    pub patience: Duration,
    pub largest_reply: usize,
}

impl Batch {
    /// Uses `width` connections. Returns each whole reply with its request's place.
    pub async fn send(self, connections: &mut Vec<Connection>, width: usize) -> Vec<(usize, Reply)> {
        catch_up().await;
        let (batch, mut senders) = (Arc::new(self), JoinSet::new());
        for _ in 0..width {
            senders.spawn(batch.clone().send_in_turn(connections.pop()));
        }
        let mut all = Vec::new();
        for (replies, connection) in senders.join_all().await {
            all.extend(replies);
            connections.extend(connection);
        }
        all
    }

    /// Stops at its first failure, so that a server in trouble costs the batch one timeout and no more.
    async fn send_in_turn(
        self: Arc<Self>,
        mut connection: Option<Connection>,
    ) -> (Vec<(usize, Reply)>, Option<Connection>) {
        let mut replies = Vec::new();
        while let Some((place, head, body, buffer)) = self.next() {
            let Ok(reply) = self.exchange(&mut connection, head, body, buffer).await else { break };
            let is_overloaded = reply.status == 429 || reply.status >= 500;
            replies.push((place, reply));
            if is_overloaded {
                break;
            }
        }
        (replies, connection)
    }

    fn next(&self) -> Option<Item> {
        self.waiting.lock().ok()?.next()
    }

    async fn exchange(
        &self,
        kept: &mut Option<Connection>,
        head: Request<()>,
        body: Option<Bytes>,
        mut buffer: Option<Buffer>,
    ) -> Result<Reply, Failure> {
        let mut connection = reuse_or_connect(kept.take(), &self.route, self.patience).await?;
        let pending = connection.send(head, Outgoing::Whole(body));
        let mut transfer = Transfer::new(connection, self.patience, pending, None);
        let (status, headers) = transfer.reply().await?;
        let (length, body) = match &mut buffer {
            Some(buffer) if status < 300 => {
                let length = transfer.fill(buffer.writable().map_err(Failure::malformed)?).await?;
                (length, transfer.rest(0).await?)
            }
            _ => {
                let body = transfer.rest(self.largest_reply).await?;
                (body.len(), body)
            }
        };
        *kept = transfer.finish();
        Ok(Reply { status, headers, body, length, _buffer: buffer })
    }
}
