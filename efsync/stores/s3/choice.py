"""Which transport carries a run's requests."""

from efsync import native
from efsync.config.options import Options
from efsync.core.errors import UsageError
from efsync.stores.context import StoreContext
from efsync.stores.s3.config import Endpoint
from efsync.stores.s3.rust import NativeTransport
from efsync.stores.s3.transport import Transport


def is_native(options: Options) -> bool:
    return native.AVAILABLE and options.transport != "boto3"


def open_transport(endpoint: Endpoint, context: StoreContext) -> Transport:
    if is_native(context.options):
        return NativeTransport(endpoint, context)
    if context.options.transport == "native":
        raise UsageError(f"--transport native cannot be used: {native.NOTE}")
    from efsync.stores.s3.boto import BotoTransport  # late, as botocore is slow to load

    return BotoTransport(endpoint, context)
