//! One request and its reply, taken a step at a time: `write` the body, get the `reply`, read it, `close`.

use std::os::fd::RawFd;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::body::Incoming;
use hyper::{HeaderMap, Response};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use rustix::io::{pwrite, retry_on_intr};
use tokio::sync::mpsc::Sender;

use super::buffer::{self, Buffer};
use super::connection::{Connection, PendingReply};
use super::crc::Sum;
use super::failure::Failure;
use super::lane::{IdleLanes, Lane};

enum Stage {
    Sending(PendingReply, Option<Sender<Bytes>>),
    RepliedEarly(Response<Incoming>),
    Receiving(Incoming),
    Ended,
}

/// The part of an exchange that runs inside its lane.
pub struct Transfer {
    connection: Connection,
    patience: Duration,
    stage: Stage,
    unread: Bytes,
}

impl Transfer {
    /// `feed` takes the pieces of a body that is not sent whole.
    pub fn new(
        connection: Connection,
        patience: Duration,
        reply: PendingReply,
        feed: Option<Sender<Bytes>>,
    ) -> Self {
        Self { connection, patience, stage: Stage::Sending(reply, feed), unread: Bytes::new() }
    }

    async fn write(&mut self, piece: Bytes) -> Result<bool, Failure> {
        let Stage::Sending(reply, Some(feed)) = &mut self.stage else { return Ok(false) };
        let sending = async {
            tokio::select! {
                Ok(()) = feed.send(piece) => None,
                reply = reply => Some(reply),
            }
        };
        let Some(reply) = self.connection.wait(self.patience, sending).await? else { return Ok(true) };
        self.stage = Stage::RepliedEarly(reply?);
        Ok(false)
    }

    pub async fn reply(&mut self) -> Result<(u16, HeaderMap), Failure> {
        let (reply, sent_all) = match std::mem::replace(&mut self.stage, Stage::Ended) {
            Stage::Sending(reply, feed) => {
                drop(feed);
                (self.connection.wait(self.patience, reply).await??, true)
            }
            Stage::RepliedEarly(reply) => (reply, false),
            _ => return Err(Failure::malformed("the reply was taken before")),
        };
        self.connection.accept(&reply, sent_all)?;
        let (head, body) = reply.into_parts();
        self.stage = Stage::Receiving(body);
        Ok((head.status.as_u16(), head.headers))
    }

    /// Up to `most` bytes of the reply. They are none only at its end.
    async fn next(&mut self, most: usize) -> Result<Bytes, Failure> {
        while self.unread.is_empty()
            && let Stage::Receiving(body) = &mut self.stage
        {
            match self.connection.receive(body, self.patience).await? {
                Some(data) => self.unread = data,
                None => self.stage = Stage::Ended,
            }
        }
        Ok(self.unread.split_to(most.min(self.unread.len())))
    }

    /// Hands the next `length` bytes to `take`, each piece with its offset. Returns how many there were.
    async fn drain(
        &mut self,
        length: usize,
        mut take: impl FnMut(&[u8], usize) -> Result<(), Failure>,
    ) -> Result<usize, Failure> {
        let mut done = 0;
        while done < length {
            let piece = self.next(length - done).await?;
            if piece.is_empty() {
                break;
            }
            take(&piece, done)?;
            done += piece.len();
        }
        Ok(done)
    }

    /// Returns fewer bytes than `view` holds only at the reply's end.
    pub async fn fill(&mut self, view: &mut [u8]) -> Result<usize, Failure> {
        self.drain(view.len(), |piece, at| {
            view[at..at + piece.len()].copy_from_slice(piece);
            Ok(())
        })
        .await
    }

    pub async fn rest(&mut self, most: usize) -> Result<Vec<u8>, Failure> {
        let mut all = Vec::new();
        let append = |piece: &[u8], _| {
            all.extend_from_slice(piece);
            Ok(())
        };
        if self.drain(most + 1, append).await? > most { Err(Failure::TooLong) } else { Ok(all) }
    }

    /// The connection, if the reply was read to its end.
    pub fn finish(mut self) -> Option<Connection> {
        self.connection.last_used = Instant::now();
        (matches!(self.stage, Stage::Ended) && self.connection.is_reusable).then_some(self.connection)
    }
}

#[pyclass]
pub struct Exchange {
    /// None once it is closed or has failed. PyO3 asks for the mutex; `&mut self` does the excluding.
    open: Mutex<Option<(Transfer, Lane)>>,
    home: Arc<IdleLanes>,
    checkpoint: Py<PyAny>,
}

impl Exchange {
    pub fn new(transfer: Transfer, lane: Lane, home: Arc<IdleLanes>, checkpoint: Py<PyAny>) -> Self {
        Self { open: Mutex::new(Some((transfer, lane))), home, checkpoint }
    }

    /// A step takes these, and puts them back only if it works: a failure closes the connection.
    fn take(&mut self) -> PyResult<(Transfer, Lane)> {
        self.slot().take().ok_or_else(|| PyValueError::new_err("the exchange is closed"))
    }

    fn slot(&mut self) -> &mut Option<(Transfer, Lane)> {
        self.open.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Exchange {
    /// False if the server has replied already, and wants no more.
    fn write(&mut self, py: Python<'_>, piece: Buffer) -> PyResult<bool> {
        let (mut transfer, lane) = self.take()?;
        // A copy, as the caller fills its buffer again while this piece still waits to be sent.
        let writing = async { transfer.write(Bytes::copy_from_slice(piece.as_ref())).await };
        let wants_more = lane.event_loop.run(self.checkpoint.bind(py), writing)?;
        *self.slot() = Some((transfer, lane));
        Ok(wants_more)
    }

    fn reply<'py>(&mut self, py: Python<'py>) -> PyResult<(u16, Bound<'py, PyDict>)> {
        let (mut transfer, lane) = self.take()?;
        let (status, headers) = lane.event_loop.run(self.checkpoint.bind(py), transfer.reply())?;
        *self.slot() = Some((transfer, lane));
        Ok((status, header_dict(py, &headers)?))
    }

    fn fill(&mut self, py: Python<'_>, mut view: Buffer) -> PyResult<usize> {
        let (view, (mut transfer, lane)) = (view.writable()?, self.take()?);
        let filled = lane.event_loop.run(self.checkpoint.bind(py), transfer.fill(view))?;
        *self.slot() = Some((transfer, lane));
        Ok(filled)
    }

    /// Writes the next `length` bytes to a file. Returns how many there were, and their CRC.
    fn save(
        &mut self,
        py: Python<'_>,
        descriptor: RawFd,
        offset: u64,
        length: usize,
        algorithm: &str,
    ) -> PyResult<(usize, u64)> {
        let (file, mut sum) = (buffer::descriptor(&descriptor)?, Sum::new(algorithm)?);
        let (mut transfer, lane) = self.take()?;
        let saving = transfer.drain(length, |piece, at| {
            sum.add(piece);
            let mut written = 0;
            while written < piece.len() {
                written += retry_on_intr(|| pwrite(file, &piece[written..], offset + (at + written) as u64))
                    .map_err(|errno| Failure::File(errno.into()))?;
            }
            Ok(())
        });
        let saved = lane.event_loop.run(self.checkpoint.bind(py), saving)?;
        *self.slot() = Some((transfer, lane));
        Ok((saved, sum.value()))
    }

    fn rest<'py>(&mut self, py: Python<'py>, most: usize) -> PyResult<Bound<'py, PyBytes>> {
        let (mut transfer, lane) = self.take()?;
        let rest = lane.event_loop.run(self.checkpoint.bind(py), transfer.rest(most))?;
        *self.slot() = Some((transfer, lane));
        Ok(PyBytes::new(py, &rest))
    }

    fn close(&mut self) {
        if let Some((transfer, mut lane)) = self.slot().take()
            && let Some(connection) = transfer.finish()
        {
            lane.connections.push(connection);
            self.home.keep(lane);
        }
    }
}

pub fn header_dict<'py>(py: Python<'py>, headers: &HeaderMap) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    for (name, value) in headers {
        dict.set_item(name.as_str(), String::from_utf8_lossy(value.as_bytes()))?;
    }
    Ok(dict)
}
