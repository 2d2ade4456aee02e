"""What a client has learned about its server, so that each lesson costs a process one request."""

from dataclasses import dataclass, field


@dataclass
class Habits:
    refused_algorithms: set[str] = field(default_factory=set)  # CRCs that it will not take on a PUT
    ignores_crcs: bool = False  # it has taken an upload without confirming a CRC
    demands_md5: bool = False  # it has refused an upload for lack of Content-MD5
    # Both hold `is_multipart`, as many servers make only one of the two kinds of ETag as S3 does.
    matched_etags: set[bool] = field(default_factory=set)  # such an ETag was the content's MD5
    opaque_etags: set[bool] = field(default_factory=set)  # such an ETag looked like an MD5 and was none
    refused_sources: set[str] = field(default_factory=set)  # buckets that it will not copy from
