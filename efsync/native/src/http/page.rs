//! Parses one page of ListObjectsV2. Python's parser takes any page that is unusual, and words the errors.

use std::borrow::Cow;
use std::io::BufRead;

use aws_smithy_types::date_time::{DateTime, Format};
use memchr::{memchr, memchr2};
use percent_encoding::percent_decode;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyString};
use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

type Text<'a> = Cow<'a, str>;
type PyPage<'py> = (Bound<'py, PyList>, Bound<'py, PyList>, Option<String>);

#[derive(Default)]
struct Object<'a> {
    key: Text<'a>,
    size: u64,
    etag: Text<'a>,
    modified_ns: i64,
    class: Text<'a>,
}

#[derive(Default)]
struct Page<'a> {
    objects: Vec<Object<'a>>,
    directories: Vec<Text<'a>>,
    token: Option<Text<'a>>,
    is_url_encoded: bool,
}

struct Parser<'a> {
    xml: &'a str,
    reader: Reader<&'a [u8]>,
}

impl<'a> Parser<'a> {
    /// Calls `take` for each child of the element that has just begun. It must read to the child's end.
    fn children(&mut self, mut take: impl FnMut(&mut Self, &BytesStart<'a>) -> Option<()>) -> Option<()> {
        loop {
            match self.reader.read_event().ok()? {
                Event::Start(child) => take(self, &child)?,
                Event::End(_) => return Some(()),
                Event::Text(_) | Event::Empty(_) => {}
                _ => return None,
            }
        }
    }

    fn skip(&mut self, element: &BytesStart<'a>) -> Option<()> {
        self.reader.read_to_end(element.name()).ok().map(drop)
    }

    /// The text of the element that has just begun, if that is all that it holds.
    fn text(&mut self) -> Option<Text<'a>> {
        // Taken in one piece: the reader would make an event of each entity, and an ETag has two.
        let rest = &self.xml[self.reader.buffer_position() as usize..];
        let content = &rest[..memchr(b'<', rest.as_bytes())?];
        self.reader.stream().consume(content.len());
        let is_end = matches!(self.reader.read_event(), Ok(Event::End(_)));
        // `fold` is compiled to vector instructions, which `any` is not.
        let has_control = content.bytes().fold(false, |found, byte| found | (byte < b' '));
        (is_end && !has_control).then(|| unescape(content).ok())?
    }

    fn object(&mut self) -> Option<Object<'a>> {
        let (mut object, mut size) = (Object::default(), None);
        self.children(|parser, child| {
            match child.name().as_ref() {
                "Key" => object.key = parser.text()?,
                "Size" => size = Some(number(&parser.text()?)?),
                "ETag" => object.etag = parser.text()?,
                "LastModified" => object.modified_ns = nanoseconds(&parser.text()?)?,
                "StorageClass" => object.class = parser.text()?,
                _ => parser.skip(child)?,
            }
            Some(())
        })?;
        let is_printable =
            object.etag.bytes().fold(true, |so_far, byte| so_far & matches!(byte, b' '..=b'~'));
        let is_valid = !object.key.is_empty() && is_printable;
        is_valid.then_some(Object { size: size?, ..object })
    }

    fn directory(&mut self) -> Option<Text<'a>> {
        let mut prefix = None;
        self.children(|parser, child| {
            let text = parser.text()?;
            (child.name().as_ref() == "Prefix" && prefix.replace(text).is_none()).then_some(())
        })?;
        prefix
    }

    fn page(&mut self) -> Option<Page<'a>> {
        loop {
            match self.reader.read_event().ok()? {
                Event::Start(root) if root.name().as_ref() == "ListBucketResult" => break,
                Event::Decl(declaration) if declares_utf8(&declaration) => {}
                Event::Text(text) if text.trim().is_empty() => {}
                _ => return None,
            }
        }
        let (mut page, mut is_truncated) = (Page::default(), None);
        self.children(|parser, child| {
            match child.name().as_ref() {
                "Contents" => page.objects.push(parser.object()?),
                "CommonPrefixes" => page.directories.push(parser.directory()?),
                "IsTruncated" => is_truncated = Some(parser.text()?.parse::<bool>().ok()?),
                "NextContinuationToken" => page.token = Some(parser.text()?),
                "EncodingType" => page.is_url_encoded = parser.text()? == "url",
                // A child with a namespace prefix may be one of the above.
                other if other.contains(':') => return None,
                _ => parser.skip(child)?,
            }
            Some(())
        })?;
        page.token = if is_truncated? { Some(page.token.filter(|token| !token.is_empty())?) } else { None };
        self.xml[self.reader.buffer_position() as usize..].trim().is_empty().then_some(page)
    }
}

fn declares_utf8(declaration: &quick_xml::events::BytesDecl<'_>) -> bool {
    declaration.encoding().is_none_or(|name| name.is_ok_and(|name| name.eq_ignore_ascii_case("utf-8")))
}

fn number(text: &str) -> Option<u64> {
    (text.len() < 20 && !text.starts_with('+')).then(|| text.parse().ok())?
}

/// Python rounds to milliseconds. S3 gives no finer times.
fn nanoseconds(text: &str) -> Option<i64> {
    let nanoseconds = DateTime::from_str(text, Format::DateTime).ok()?.as_nanos();
    (nanoseconds % 1_000_000 == 0).then(|| nanoseconds.try_into().ok())?
}

/// A key's bytes after the prefix.
fn below<'a>(prefix: &[u8], key: &'a str, is_url_encoded: bool) -> Option<Cow<'a, [u8]>> {
    if is_url_encoded && memchr2(b'%', b'+', key.as_bytes()).is_some() {
        let decoded: Vec<u8> = percent_decode(key.replace('+', " ").as_bytes()).collect();
        return decoded.strip_prefix(prefix).map(|rest| rest.to_vec().into());
    }
    key.as_bytes().strip_prefix(prefix).map(Cow::from)
}

/// The rows and subdirectories below `prefix`, and the next page's token, as `listing.parse_page` gives them.
#[pyfunction]
pub fn parse_page<'py>(py: Python<'py>, body: &[u8], prefix: &[u8]) -> PyResult<Option<PyPage<'py>>> {
    let parse = || {
        let xml = str::from_utf8(body).ok().filter(|xml| !xml.starts_with('\u{feff}'))?;
        Parser { xml, reader: Reader::from_str(xml) }.page()
    };
    let Some(page) = py.detach(parse) else { return Ok(None) };
    let fsdecode = py.import("os")?.getattr("fsdecode")?;
    let as_name = |key: &[u8]| match str::from_utf8(key) {
        Ok(text) if text.is_ascii() => Ok(PyString::new(py, text).into_any()),
        _ => fsdecode.call1((PyBytes::new(py, key),)),
    };
    let (rows, directories) = (PyList::empty(py), PyList::empty(py));
    let (standard, no_version) = (PyString::intern(py, "STANDARD"), PyString::intern(py, ""));
    for object in &page.objects {
        let Some(key) = below(prefix, &object.key, page.is_url_encoded) else { return Ok(None) };
        let class = match &*object.class {
            "" | "STANDARD" => &standard,
            other => &PyString::intern(py, other),
        };
        let etag = object.etag.trim_matches('"');
        rows.append((as_name(&key)?, object.size, etag, object.modified_ns, class, &no_version))?;
    }
    for directory in &page.directories {
        match below(prefix, directory, page.is_url_encoded).as_deref() {
            Some(key @ [name @ .., b'/']) if !name.contains(&b'/') => directories.append(as_name(key)?)?,
            _ => return Ok(None),
        }
    }
    Ok(Some((rows, directories, page.token.map(Cow::into_owned))))
}
