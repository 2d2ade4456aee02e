//! An event loop with its own connections, which one thread drives at a time.
//!
//! No loop is shared, so a write to a slow NFS mount holds up only the request that it belongs to.

use std::pin::pin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use tokio::runtime::{Builder, Runtime};
use tokio::task::yield_now;
use tokio::time::timeout;

use super::connection::Connection;
use super::failure::{Failure, os_error};
use super::route::Route;

/// S3 drops idle connections soon after.
const MAX_IDLE: Duration = Duration::from_secs(4);
const CHECKPOINT_EVERY: Duration = Duration::from_millis(200);

pub struct EventLoop(Option<Runtime>);

impl EventLoop {
    /// Runs `work` outside the GIL. An exception from `checkpoint` or a signal handler ends it.
    pub fn run<T: Send>(
        &self,
        checkpoint: &Bound<'_, PyAny>,
        work: impl Future<Output = Result<T, Failure>> + Send,
    ) -> PyResult<T> {
        let (py, runtime) = (checkpoint.py(), self.0.as_ref().expect("it is there until the drop"));
        let mut work = pin!(work);
        loop {
            if let Ok(result) =
                py.detach(|| runtime.block_on(async { timeout(CHECKPOINT_EVERY, &mut work).await }))
            {
                return Ok(result?);
            }
            py.check_signals()?;
            checkpoint.call0()?;
        }
    }
}

impl Drop for EventLoop {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background(); // a plain drop would wait for a name lookup that hangs
        }
    }
}

/// Dropping a lane closes its connections.
pub struct Lane {
    pub connections: Vec<Connection>,
    pub event_loop: EventLoop,
}

/// Lanes that no thread is using. The latest is taken first, so that spare ones age and go.
#[derive(Default)]
pub struct IdleLanes(Mutex<Vec<(Lane, Instant)>>);

impl IdleLanes {
    fn lanes(&self) -> MutexGuard<'_, Vec<(Lane, Instant)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn take(&self) -> PyResult<Lane> {
        let mut lanes = self.lanes();
        let aged = lanes.partition_point(|(_, since)| since.elapsed() > MAX_IDLE);
        let (aged, latest): (Vec<_>, _) = (lanes.drain(..aged).collect(), lanes.pop());
        drop(lanes);
        drop(aged);
        if let Some((lane, _)) = latest {
            return Ok(lane);
        }
        let runtime = Builder::new_current_thread().enable_all().build().map_err(os_error)?;
        Ok(Lane { connections: Vec::new(), event_loop: EventLoop(Some(runtime)) })
    }

    pub fn keep(&self, lane: Lane) {
        self.lanes().push((lane, Instant::now()));
    }

    pub fn clear(&self) {
        let lanes = std::mem::take(&mut *self.lanes());
        drop(lanes);
    }
}

/// Lets a loop that has stood still catch up: one turn to poll its sockets, and one for its connections to
/// learn that the server has closed them.
pub async fn catch_up() {
    yield_now().await;
    yield_now().await;
}

/// `earlier` if it can take another request, and a new connection otherwise.
pub async fn reuse_or_connect(
    earlier: Option<Connection>,
    route: &Route,
    patience: Duration,
) -> Result<Connection, Failure> {
    if let Some(mut connection) = earlier
        && connection.last_used.elapsed() < MAX_IDLE
        && connection.is_ready(patience).await
    {
        return Ok(connection);
    }
    route.connect().await
}
