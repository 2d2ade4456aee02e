//! The walker's work for an archive: each new entry becomes a tar member and a row of the index.
//!
//! stores/pack/members.py and rows.py define both, and take the entries that need more care: those with
//! xattrs, with a name that JSON must escape, or with a number that a tar header cannot hold.

use std::ffi::OsStr;
use std::fmt::Write;
use std::io;
use std::sync::Mutex;

use crc_fast::CrcAlgorithm;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};
use ring::digest::{SHA256, digest};
use rustix::fs::FileType;
use rustix::io::Result;
use tar::{Builder, EntryType, Header};

use super::data::{Hash, Reader};
use super::listing::join;
use super::status::{Access, Status, Version};
use super::walk::Walk;
use super::{SECOND, UNUSUAL};

const BLOCK: usize = 512;
const NAME_BYTES: usize = 100;
const ID_LIMIT: u32 = 1 << 21;
const TIME_LIMIT: i64 = (1 << 33) * SECOND;

/// A file's key in the index, the start of its row, its tar header and its content.
type PackedFile = (String, String, Vec<u8>, Vec<u8>);

/// What one walk has packed. stores/walker.py describes what Python gets.
#[derive(Default)]
pub struct Packed {
    files: Vec<PackedFile>,
    directories: Vec<(String, String, Vec<u8>)>,
    length: usize,
}

pub type Members = Mutex<Packed>;

impl<'py> IntoPyObject<'py> for Packed {
    type Target = PyTuple;
    type Output = Bound<'py, PyTuple>;
    type Error = PyErr;

    fn into_pyobject(mut self, py: Python<'py>) -> PyResult<Self::Output> {
        // Threads finish files in any order, but a restore goes by name and reads its neighbours ahead.
        self.files.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        let (mut rows, mut end) = (Vec::with_capacity(self.files.len()), 0);
        let data = PyBytes::new_with(py, self.length, |data| {
            for (key, row, header, content) in self.files {
                let start = end + header.len();
                data[end..start].copy_from_slice(&header);
                data[start..][..content.len()].copy_from_slice(&content);
                rows.push((key, row, start, content.len()));
                end = start + content.len().next_multiple_of(BLOCK);
            }
            Ok(())
        })?;
        (data, rows, self.directories).into_pyobject(py)
    }
}

struct Member<'a> {
    path: &'a str,
    status: &'a Status,
    target: Option<&'a str>,
    content: &'a [u8],
    sha256: String,
}

impl Walk {
    /// A file comes with its reader, and a symlink without.
    pub fn pack(&self, path: &OsStr, status: &Status, reader: Option<Reader>, hash: &mut Hash) -> Result<()> {
        let (path, mut content) = (self.path_in_archive(path)?, Vec::new());
        let mut member = Member::new(&path, status)?;
        if let Some(reader) = reader {
            content = reader.read_all(hash)?;
            member.sha256 =
                digest(&SHA256, &content).as_ref().iter().fold(String::new(), |mut text, byte| {
                    let _ = write!(text, "{byte:02x}");
                    text
                });
        }
        member.content = &content;
        let (header, (key, row)) = (member.header().or(Err(UNUSUAL))?, member.row());

        let mut packed = self.members.lock().or(Err(UNUSUAL))?;
        packed.length += header.len() + content.len().next_multiple_of(BLOCK);
        packed.files.push((key, row, header, content));
        if packed.length >= self.rules.packed_a_turn {
            self.policy.end_turn();
        }
        Ok(())
    }

    pub fn pack_directory(&self, path: &OsStr, status: &Status) -> Result<()> {
        let path = self.path_in_archive(path)?;
        let member = Member::new(&path, status)?;
        let (header, (key, row)) = (member.header().or(Err(UNUSUAL))?, member.row());
        self.members.lock().or(Err(UNUSUAL))?.directories.push((key, row, header));
        Ok(())
    }

    fn path_in_archive(&self, path: &OsStr) -> Result<String> {
        let root = self.rules.packs_below.as_deref().ok_or(UNUSUAL)?;
        plain(&join(root, path)).map(String::from)
    }
}

/// Text that can stand between JSON's quotes as it is.
fn plain(text: &OsStr) -> Result<&str> {
    text.to_str()
        .filter(|text| text.bytes().all(|byte| byte >= b' ' && !b"\"\\".contains(&byte)))
        .ok_or(UNUSUAL)
}

impl<'a> Member<'a> {
    fn new(path: &'a str, status: &'a Status) -> Result<Self> {
        let Access(_, uid, gid, xattrs) = &status.access;
        let has_xattrs = xattrs.as_ref().is_some_and(|found| !found.is_empty());
        if has_xattrs || *uid.max(gid) >= ID_LIMIT || !(0..TIME_LIMIT).contains(&status.version.mtime) {
            return Err(UNUSUAL);
        }
        let target = status.target.as_deref().map(plain).transpose()?;
        Ok(Self { path, status, target, content: &[], sha256: String::new() })
    }

    /// The pax header and the ordinary one.
    fn header(&self) -> io::Result<Vec<u8>> {
        let (Access(mode, uid, gid, _), mtime) = (&self.status.access, self.status.version.mtime);
        let (time, comment) =
            (format!("{}.{:09}", mtime / SECOND, mtime % SECOND), format!("sha256:{}", self.sha256));
        let mut records = vec![("mtime", time.as_bytes())];
        if !self.sha256.is_empty() {
            records.push(("comment", comment.as_bytes()));
        }
        let mut header = Header::new_ustar();
        let fields = header.as_old_mut();
        for (keyword, text, field) in [
            ("path", self.path, &mut fields.name),
            ("linkpath", self.target.unwrap_or(""), &mut fields.linkname),
        ] {
            let length = text.len().min(NAME_BYTES);
            field[..length].copy_from_slice(&text.as_bytes()[..length]);
            if length < text.len() || !text.is_ascii() {
                records.push((keyword, text.as_bytes()));
            }
        }
        header.set_entry_type(match self.status.kind() {
            FileType::Directory => EntryType::Directory,
            FileType::Symlink => EntryType::Symlink,
            _ => EntryType::Regular,
        });
        header.set_mode(mode & 0o7777);
        header.set_uid((*uid).into());
        header.set_gid((*gid).into());
        header.set_mtime((mtime / SECOND) as u64);
        header.set_size(self.content.len() as u64);
        header.set_cksum();

        let mut builder = Builder::new(Vec::with_capacity(3 * BLOCK));
        builder.append_pax_extensions(records)?;
        builder.append(&header, io::empty())?;
        Ok(std::mem::take(builder.get_mut())) // without the end of the archive, which a Builder adds last
    }

    /// Its key, and its row as far as the pack.
    fn row(&self) -> (String, String) {
        let (directory, name) = self.path.rsplit_once('/').unwrap_or(("", self.path));
        let (Access(mode, uid, gid, _), Version { size, mtime, ctime, inode }) =
            (&self.status.access, self.status.version);
        let (kind, origin) = match self.status.kind() {
            FileType::Directory => ('d', String::new()),
            kind => {
                (if kind == FileType::Symlink { 'l' } else { 'f' }, format!("{size}:{mtime}:{ctime}:{inode}"))
            }
        };
        let more = self.target.map_or("null".into(), |target| format!(r#"{{"target":"{target}"}}"#));
        let (permissions, sha256) = (mode & 0o7777, &self.sha256);
        let crc = crc_fast::checksum(CrcAlgorithm::Crc64Nvme, self.content);
        let row = format!(
            r#"["{directory}","{name}","{kind}",{size},{mtime},{permissions},{uid},{gid},1,"{sha256}",{crc},"{origin}",{more}"#
        );
        (format!("{directory}\0{name}"), row)
    }
}
