"""Where a broker is, and the credentials for it."""

import contextlib
import ipaddress
import ssl
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from protocol.errors import InputError
from protocol.files import Settings

AUTHORITY_FILE, CERTIFICATE_FILE, TLS_KEY_FILE = "ca.crt", "tls.crt", "tls.key"


def is_loopback(host: str | None) -> bool:
    try:
        return ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return host == "localhost"


class Address(NamedTuple):
    host: str
    port: int
    tls: bool

    @classmethod
    def parse(cls, url: str) -> Self:
        if "@" in url:
            raise InputError("a broker URL holds no user or password: use `username` and `password_file`")
        with contextlib.suppress(ValueError):
            parts = urlsplit(url)
            if parts.scheme in ("mqtt", "mqtts") and parts.hostname and parts.path in ("", "/"):
                tls = parts.scheme == "mqtts"
                return cls(parts.hostname, parts.port or (8883 if tls else 1883), tls)
        raise InputError(f"broker URL {url!r} is not mqtt://host:port or mqtts://host:port")


class Broker(Settings, frozen=True):
    url: str | list[str] = "mqtt://127.0.0.1:1883"
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    username: str | None = None
    password_file: Path | None = None

    def __post_init__(self) -> None:
        if not self.addresses:
            raise InputError("`url` lists no broker")
        if (self.ca_file or self.cert_file) and not all(address.tls for address in self.addresses):
            raise InputError("certificates are given, so each `url` must start with mqtts://")

    @property
    def addresses(self) -> list[Address]:
        return [Address.parse(url) for url in ([self.url] if isinstance(self.url, str) else self.url)]

    def enrolled(self, folder: Path) -> Self:
        """With the certificates that enrolment left in `folder`, unless other credentials are given."""
        own = self.ca_file or self.cert_file or self.username
        if own or not (
            all(address.tls for address in self.addresses) and (folder / CERTIFICATE_FILE).exists()
        ):
            return self
        return type(self)(self.url, folder / AUTHORITY_FILE, folder / CERTIFICATE_FILE, folder / TLS_KEY_FILE)

    def require_tls(self) -> None:
        for address in self.addresses:
            if not (address.tls or is_loopback(address.host)):
                raise InputError(
                    f"the federation's broker {address.host} is not loopback, so it needs mqtts://"
                )

    def tls_context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file)
        except OSError as error:
            files = ", ".join(str(path) for path in (self.ca_file, self.cert_file, self.key_file) if path)
            raise InputError(f"cannot load the TLS files {files}: {error}") from error
        return context
