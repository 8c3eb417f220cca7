"""The federation's own certificate authority, for TLS between each party and the broker. All text is PEM."""

import contextlib
import ipaddress
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from protocol.errors import InputError

_PEM = serialization.Encoding.PEM
_AUTHORITY_DAYS, _CERTIFICATE_DAYS = 7300, 1825


def new_key() -> bytes:
    key = ec.generate_private_key(ec.SECP256R1())
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def signing_request(key: bytes, name: str) -> str:
    builder = x509.CertificateSigningRequestBuilder().subject_name(_name(name))
    return builder.sign(_load(key), hashes.SHA256()).public_bytes(_PEM).decode()


def authority(key: bytes, federation: str) -> str:
    private, name = _load(key), _name(f"fedvib {federation} authority")
    usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)  # certificates, CRLs
    builder = (
        _builder(name, name, private.public_key(), _AUTHORITY_DAYS)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True)
    )
    return builder.sign(private, hashes.SHA256()).public_bytes(_PEM).decode()


def requested_key(request: str) -> ec.EllipticCurvePublicKey:
    try:
        asked = x509.load_pem_x509_csr(request.encode())
        public = asked.public_key()
    except ValueError as error:
        raise InputError(f"the request for a certificate cannot be read: {error}") from error
    if not (asked.is_signature_valid and isinstance(public, ec.EllipticCurvePublicKey)):
        raise InputError("the request for a certificate is not signed by its own elliptic-curve key")
    return public


def issue(authority_key: bytes, authority_pem: str, request: str, name: str, hosts: Sequence[str]) -> str:
    """A server's certificate if there are `hosts`, else a client's. The request gives only the key."""
    public, names = requested_key(request), [_host(host) for host in hosts]
    private, issuer = _load(authority_key), x509.load_pem_x509_certificate(authority_pem.encode()).subject
    usage = ExtendedKeyUsageOID.SERVER_AUTH if hosts else ExtendedKeyUsageOID.CLIENT_AUTH
    builder = (
        _builder(_name(name), issuer, public, _CERTIFICATE_DAYS)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([usage]), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(private.public_key()), critical=False
        )
    )
    if names:
        builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
    return builder.sign(private, hashes.SHA256()).public_bytes(_PEM).decode()


def certifies(certificate: str, key: bytes) -> bool:
    return x509.load_pem_x509_certificate(certificate.encode()).public_key() == _load(key).public_key()


def _builder(
    subject: x509.Name, issuer: x509.Name, public: ec.EllipticCurvePublicKey, days: int
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    since, until = now - timedelta(days=1), now + timedelta(days=days)  # a day early, for slow clocks
    builder = x509.CertificateBuilder(issuer, subject, public, x509.random_serial_number(), since, until)
    return builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _load(key: bytes) -> ec.EllipticCurvePrivateKey:
    with contextlib.suppress(ValueError, TypeError):
        if isinstance(private := serialization.load_pem_private_key(key, None), ec.EllipticCurvePrivateKey):
            return private
    raise InputError("a .key file in the folder is damaged: restore the folder from its backup")
