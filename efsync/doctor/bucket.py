"""A bucket: can it be reached, how quickly, and will resume and gc work there?"""

import json
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress

from efsync.config.locations import Location
from efsync.config.options import Options, flag
from efsync.core.errors import Denied, EfsyncError, FatalError, ItemError
from efsync.core.quantities import format_duration
from efsync.core.text import counted, shell_word
from efsync.doctor.findings import Check, Finding
from efsync.stores.context import StoreContext
from efsync.stores.s3 import replies
from efsync.stores.s3.client import Client
from efsync.stores.s3.config import Access
from efsync.stores.s3.lifecycle import Rule, prefix_of, read_configuration
from efsync.stores.s3.past import versioning_status
from efsync.stores.s3.session import new_session, resolve
from efsync.stores.s3.uploads import OpenUpload, list_parts, uploads_below

PINGS = 5
FAR_SECONDS = 0.1
SKEW_SECONDS = 60
STALE_DAYS = 7
_SET_CLOCK = "sudo timedatectl set-ntp true"


def examine_bucket(location: Location, options: Options) -> Iterator[Finding]:
    bucket = _Bucket(location, options)
    try:
        with closing(Client.connect(location.bucket, StoreContext(options), probe=bucket.prefix)) as client:
            yield from bucket.examine(client)
    except (FatalError, ItemError) as error:
        yield bucket.out_of_reach(error)


class _Bucket:
    def __init__(self, location: Location, options: Options) -> None:
        self._location, self._options, self._subject = location, options, str(location)
        self.prefix = location.path.removesuffix("/") + "/" if location.path else ""

    def _flags(self) -> str:
        """The flags that a suggested command needs to reach the same server. Never --no-verify-ssl."""
        given = {
            name: getattr(self._options, name) for name in ("profile", "region", "endpoint_url", "ca_bundle")
        }
        return "".join(f" {flag(name)} {shell_word(value)}" for name, value in given.items() if value)

    def _gc(self) -> str:
        return f"efsync gc {shell_word(self._subject)}{self._flags()}"

    def out_of_reach(self, error: EfsyncError) -> Finding:
        profile = f" --profile {shell_word(self._options.profile)}" if self._options.profile else ""
        causes = {
            "clock": ("clock", _SET_CLOCK),
            "credentials": ("credentials", f"aws configure{profile}"),
            "does not exist": ("bucket", f"aws s3 mb s3://{self._location.bucket}{self._flags()}"),
            "TLS certificate": ("connection", "export AWS_CA_BUNDLE=/path/to/your/authority.pem"),
        }
        name, fix = next(
            (found for cause, found in causes.items() if cause in str(error)), ("connection", None)
        )
        return Check(self._subject, name, "Nothing works with this bucket until this is mended.").problem(
            str(error), fix
        )

    def examine(self, client: Client) -> Iterator[Finding]:
        yield self._credentials(client)
        yield self._region(client)
        headers: dict[str, str] = {}
        seconds = []
        for _ in range(PINGS):
            started = time.perf_counter()
            with suppress(Denied):  # A refusal makes the same round trip.
                headers = self._list_one_key(client)
            seconds.append(time.perf_counter() - started)
        yield self._clock(headers)
        yield self._latency(statistics.median(seconds))
        why = "A copy lists the bucket to skip what is unchanged, and a download to find its objects."
        yield self._permission("s3:ListBucket", why, lambda: self._list_one_key(client))

        found: list[list[OpenUpload]] = []
        why = "gc and --adopt need it to find unfinished uploads."
        yield self._permission(
            "s3:ListBucketMultipartUploads", why, lambda: found.append(uploads_below(client, self.prefix))
        )
        uploads = found[0] if found else None
        yield self._parts_permission(client, uploads)
        yield self._open_uploads(uploads)
        yield self._lifecycle(client, headers.get("server", ""))
        yield self._versioning(client)

    def _list_one_key(self, client: Client) -> dict[str, str]:
        """Returns the reply's headers."""
        with client.boto() as s3:
            reply = s3.list_objects_v2(Bucket=client.endpoint.bucket, Prefix=self.prefix, MaxKeys=1)
        return dict(reply["ResponseMetadata"]["HTTPHeaders"])

    def _credentials(self, client: Client) -> Finding:
        check = Check(self._subject, "credentials", "efsync finds them as the AWS CLI does.")
        if client.credentials is None:
            return check.ok("none, as --no-sign-request asks")
        keys = client.credentials.current()
        return check.ok(f"{'temporary' if keys.token else 'long-term'} key ending in {keys.access_key[-4:]}")

    def _region(self, client: Client) -> Finding:
        why = "With another region configured, every run starts with a redirect."
        check, endpoint = Check(self._subject, "region", why), client.endpoint
        access = Access.of(self._options, is_source=False)
        configured = resolve(new_session(access.profile), endpoint.bucket, access, self._options).region
        if configured == endpoint.region:
            return check.ok(f"{endpoint.region}, at {endpoint.custom_url or endpoint.url}")
        value = f"{endpoint.region}, but {configured} is configured"
        return check.judge(value, False, f"export AWS_REGION={endpoint.region}")

    def _clock(self, headers: dict[str, str]) -> Finding:
        why = "S3 refuses requests that are signed 15 minutes off its time."
        check = Check(self._subject, "clock skew", why)
        server_time = replies.http_time(headers.get("date"))
        if server_time is None:
            return check.unknown("no answer gave the server's time")
        skew = time.time() - server_time - 0.5  # The header has whole seconds.
        value = f"this host is {format_duration(abs(skew))} {'ahead' if skew > 0 else 'behind'}"
        return check.judge(value if abs(skew) >= 2 else "under 2s", abs(skew) < SKEW_SECONDS, _SET_CLOCK)

    def _latency(self, seconds: float) -> Finding:
        why = "Each small object costs a round trip. Run in the bucket's region, or find the best flags."
        value = f"{seconds * 1000:.1f} ms to list one key (median of {PINGS})"
        fix = f"efsync bench --quick {shell_word(self._subject)}{self._flags()}"
        return Check(self._subject, "latency", why).judge(value, seconds < FAR_SECONDS, fix)

    def _permission(
        self, action: str, why: str, attempt: Callable[[], object], allowed: str = "allowed"
    ) -> Finding:
        check = Check(self._subject, action, why)
        try:
            attempt()
        except Denied:
            objects = f"/{self.prefix}*" if action.endswith("Parts") else ""
            resource = f"arn:aws:s3:::{self._location.bucket}{objects}"
            statement = {"Effect": "Allow", "Action": action, "Resource": resource}
            policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]}, separators=(",", ":"))
            name = f"efsync-{action[3:]}-{self._location.bucket}"
            fix = f"aws iam put-role-policy --role-name YOUR_ROLE --policy-name {name} --policy-document "
            return check.judge("denied", False, fix + shell_word(policy))
        except ItemError as error:
            return check.unknown(str(error))
        return check.ok(allowed)

    def _parts_permission(self, client: Client, uploads: list[OpenUpload] | None) -> Finding:
        why = (
            "Resume needs it to check the parts already sent, and gc to learn their age. "
            "Both also need s3:AbortMultipartUpload, which cannot be tried by reading."
        )
        key, upload_id = uploads[0][:2] if uploads else (self.prefix + "efsync-doctor", "none")
        allowed = "allowed" if uploads else "not refused, for an upload that does not exist"
        return self._permission(
            "s3:ListMultipartUploadParts", why, lambda: list_parts(client, key, upload_id), allowed
        )

    def _open_uploads(self, uploads: list[OpenUpload] | None) -> Finding:
        why = "Their parts are billed, but no listing of objects shows them."
        check = Check(self._subject, "open uploads", why)
        if uploads is None:
            return check.unknown("they cannot be listed")
        ages = [time.time() - upload.initiated for upload in uploads if upload.initiated]
        oldest = f", the oldest begun {format_duration(max(0, *ages))} ago" if ages else ""
        value = counted(len(uploads), "upload") + oldest if uploads else "none"
        return check.judge(value, max(ages, default=0) < STALE_DAYS * 86400, self._gc())

    def _lifecycle(self, client: Client, server: str) -> Finding:
        why = "A rule that aborts incomplete uploads stops the bill for those that nobody resumes."
        check = Check(self._subject, "lifecycle rule", why)
        try:
            rules = read_configuration(client)["Rules"]
        except ItemError as error:
            return check.unknown(str(error))
        if days := [found for rule in rules if (found := self._abort_days(rule)) is not None]:
            return check.ok(f"aborts incomplete uploads after {counted(min(days), 'day')}")
        if server.startswith("MinIO"):
            return check.unknown("MinIO drops stale uploads by a server setting, not by a rule")
        return check.judge("none covers this prefix", False, f"{self._gc()} --set-lifecycle {STALE_DAYS}")

    def _abort_days(self, rule: Rule) -> int | None:
        days: int | None = rule.get("AbortIncompleteMultipartUpload", {}).get("DaysAfterInitiation")
        return days if self.prefix.startswith(prefix_of(rule)) and rule.get("Status") == "Enabled" else None

    def _versioning(self, client: Client) -> Finding:
        why = "With versions, --as-of can bring back what a run replaced or deleted. Old versions are billed."
        check, bucket = Check(self._subject, "versions", why), client.endpoint.bucket
        if client.endpoint.is_directory_bucket:
            return check.ok("not kept, as in every directory bucket")
        try:
            status = versioning_status(client)
        except ItemError as error:
            return check.unknown(str(error))
        value = {"Enabled": "kept", "Suspended": "no longer kept (suspended)"}.get(status, "not kept")
        fix = f"aws s3api put-bucket-versioning --bucket {shell_word(bucket)} --versioning-configuration Status=Enabled"
        return check.judge(value, status == "Enabled", fix + self._flags())
