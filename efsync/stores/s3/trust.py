"""Finds the certificates to trust. Both transports read the same files, and so trust the same servers."""

import os

_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",  # Debian, Ubuntu, Alpine, Arch
    "/etc/pki/tls/certs/ca-bundle.crt",  # Amazon Linux, Red Hat, Fedora
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem",  # SUSE
    "/etc/ssl/cert.pem",
)


def bundles(verify: str | bool) -> list[str] | None:
    """The PEM files for `Endpoint.verify`. None if certificates are not checked."""
    if not verify:
        return None
    if isinstance(verify, str):
        return _files_at(verify)
    named = [os.getenv("SSL_CERT_FILE", ""), *os.getenv("SSL_CERT_DIR", "").split(os.pathsep)]
    if found := [file for path in named for file in _files_at(path)]:
        return found
    if system := next(filter(os.path.isfile, _SYSTEM_BUNDLES), None):
        return [system]
    from botocore.httpsession import get_cert_path  # slim containers have no bundle of their own

    return [get_cert_path(True)]


def _files_at(path: str) -> list[str]:
    """A directory of certificates has several links to each, so links are resolved."""
    try:
        paths = [os.path.join(path, name) for name in os.listdir(path)]
    except OSError:
        paths = [path]
    return sorted({os.path.realpath(file) for file in paths if os.path.isfile(file)})
