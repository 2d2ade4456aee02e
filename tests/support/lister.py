"""An S3 server that only lists. It takes little CPU, and can be slow or send short pages."""

import contextlib
import random
import socket
import time
from bisect import bisect_left, bisect_right
from urllib.parse import parse_qsl, quote_plus, urlsplit

from tests.support.wire import reply, serving

PAGE_SIZE = 1000
_OBJECT = (
    "<Contents><Key>{}</Key><LastModified>2024-05-06T07:08:09.000Z</LastModified>"
    "<ETag>&quot;{:032x}&quot;</ETag><Size>{}</Size><StorageClass>STANDARD</StorageClass></Contents>"
)
_PAGE = (
    b'<?xml version="1.0" encoding="UTF-8"?>\n<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">'
    b"<EncodingType>url</EncodingType><IsTruncated>%s</IsTruncated>%s%s</ListBucketResult>"
)
_ABOVE_ALL = b"\xff"  # UTF-8 has no such byte


def size_of(key):
    return 0 if key.endswith("/") else len(key)


class Index:
    """The keys of a bucket, with the XML of each made beforehand."""

    def __init__(self, keys):
        self._keys = sorted({key.encode() for key in keys})
        self._xml = [
            _OBJECT.format(quote_plus(key, "/"), number, size_of(key.decode())).encode()
            for number, key in enumerate(self._keys)
        ]

    def page(self, query, most):
        """A continuation token is the number of the next key."""
        prefix, after = (query.get(name, "").encode() for name in ("prefix", "start-after"))
        at = max(bisect_left(self._keys, prefix), bisect_right(self._keys, after))
        at, end = int(query.get("continuation-token", at)), bisect_left(self._keys, prefix + _ABOVE_ALL)
        if "delimiter" in query:
            items, at = self._with_delimiter(prefix, at, end, most)
        else:
            items = self._xml[at : min(at + most, end)]
            at += len(items)
        if at >= end:
            return _PAGE % (b"false", b"", b"".join(items))
        return _PAGE % (b"true", b"<NextContinuationToken>%d</NextContinuationToken>" % at, b"".join(items))

    def _with_delimiter(self, prefix, at, end, most):
        objects, directories = [], []
        while at < end and len(objects) + len(directories) < most:
            if length := self._keys[at].find(b"/", len(prefix)) + 1:
                directory = self._keys[at][:length]
                text = quote_plus(directory, "/").encode()
                directories.append(b"<CommonPrefixes><Prefix>%s</Prefix></CommonPrefixes>" % text)
                at = bisect_left(self._keys, directory + _ABOVE_ALL, at)
            else:
                objects.append(self._xml[at])
                at += 1
        return objects + directories, at


@contextlib.contextmanager
def lister(keys, seconds=0.0, short_pages=False, identity=None):
    """Every bucket holds `keys`. The server's `heard` has each request; all but listings get 404.

    With `short_pages`, half of the pages end early, and some of those are empty.
    """
    index, generator = Index(keys), random.Random(1)

    def script(peer):
        peer.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while heard := peer.read_request():
            time.sleep(seconds)
            query = dict(parse_qsl(urlsplit(heard.target).query))
            most = min(int(query.get("max-keys", PAGE_SIZE)), PAGE_SIZE)
            if short_pages and generator.random() < 0.5:
                most = generator.randrange(most)
            peer.send(reply(200, index.page(query, most)) if "list-type" in query else reply(404))

    with serving(script, identity) as server:
        yield server
