//! Sends many small requests side by side, from one thread.

use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::vec;

use bytes::Bytes;
use hyper::{HeaderMap, Request};
use tokio::task::JoinSet;

use super::connection::{Connection, Outgoing};
use super::exchange::Transfer;
use super::failure::Failure;
use super::lane::{catch_up, reuse_or_connect};
use super::route::Route;

pub type Reply = (u16, HeaderMap, Vec<u8>);

/// A request, its body, and its place in the batch.
pub type Item = (usize, Request<()>, Option<Bytes>);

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
        while let Some((place, head, body)) = self.next() {
            let Ok(reply) = self.exchange(&mut connection, head, body).await else { break };
            let is_overloaded = reply.0 == 429 || reply.0 >= 500;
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
    ) -> Result<Reply, Failure> {
        let mut connection = reuse_or_connect(kept.take(), &self.route, self.patience).await?;
        let pending = connection.send(head, Outgoing::Whole(body));
        let mut transfer = Transfer::new(connection, self.patience, pending, None);
        let (status, headers) = transfer.reply().await?;
        let body = transfer.rest(self.largest_reply).await?;
        *kept = transfer.finish();
        Ok((status, headers, body))
    }
}
