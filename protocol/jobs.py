"""Jobs: signed by the founder, readable in part by the aggregator, and opened by members alone."""

import hashlib
import hmac
import secrets
from dataclasses import dataclass
from typing import Annotated

import msgspec
import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from numpy.typing import NDArray

from protocol.errors import InputError, ProtocolError
from protocol.identity import Bytes32, Identity, Party, Roster, Signed, Statement, decode
from protocol.keystream import derive
from protocol.messages import MAX_MESSAGE_BYTES, Count, Start
from protocol.paillier import KEY_BITS, Factor, generate_factors, modulus_of
from protocol.terms import Terms

State = NDArray[np.float32]
"""A model's weights and its optimiser's state, flat."""

_HPKE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)


class Job(Statement, frozen=True):
    serial: Annotated[int, msgspec.Meta(ge=1)]
    """Rises from job to job. Plants refuse one that is not newer than their last."""
    roster: Roster
    terms: Terms
    modulus: bytes
    """Paillier's n, or empty."""
    state_size: Count
    start_digest: Bytes32
    sealed: list[bytes]
    """The job's secret, sealed to each member."""
    private: bytes

    def __post_init__(self) -> None:
        if len(self.sealed) != len(self.roster.members):
            raise InputError("the secret is not sealed to each member")
        bits = KEY_BITS if self.terms.cipher == "paillier" else 0
        if int.from_bytes(self.modulus).bit_length() != bits:
            raise InputError(f"the Paillier key does not have {bits} bits")
        fixed = [name for cohort in self.terms.fixed_cohorts or () for name in cohort]
        if len(fixed) != len(self.roster.by_name.keys() & fixed):
            raise InputError("a fixed cohort repeats a plant, or names one that is no member")


class _Private(msgspec.Struct, array_like=True):
    plan: bytes
    factors: tuple[Factor, Factor] | None


@dataclass(frozen=True)
class MemberJob:
    """A job with its secrets."""

    id: bytes
    public: Job
    secret: bytes
    plan: bytes
    """What to train, which the protocol does not read."""
    factors: tuple[Factor, Factor] | None

    def digest(self, step: int, state: State) -> bytes:
        return _digest(self.secret, step, state)

    def lock(self, state: State) -> bytes:
        return _lock(self.secret, "checkpoint", _raw(state))

    def unlock(self, locked: bytes) -> State:
        data = _unlock(self.secret, "checkpoint", locked)
        if len(data) != 4 * self.public.state_size:
            raise ProtocolError("the checkpoint is not of this job's size")
        return np.frombuffer(bytearray(data), "<f4")


def job_id(signed: Signed) -> bytes:
    return hashlib.sha256(signed.body).digest()


def create_job(
    founder: Identity, roster: Roster, serial: int, terms: Terms, plan: bytes, state: State
) -> Start:
    """A job with fresh secrets, and its starting state."""
    if founder.party != roster.founder:
        raise InputError(f"only the founder, {roster.founder.name}, can start a job")
    if max(state.nbytes, 8 * terms.size * (terms.cipher == "paillier")) > MAX_MESSAGE_BYTES - (1 << 21):
        raise InputError(f"the model is too large: a message holds {MAX_MESSAGE_BYTES >> 20} MB at most")
    secret = secrets.token_bytes(32)
    factors = generate_factors() if terms.cipher == "paillier" else None
    modulus = modulus_of(factors).to_bytes(KEY_BITS // 8, "big") if factors else b""
    sealed = [
        _HPKE.encrypt(
            secret, X25519PublicKey.from_public_bytes(member.sealing_key), _info(roster, serial, member)
        )
        for member in roster.members
    ]
    private = _lock(secret, "job", msgspec.msgpack.encode(_Private(plan, factors)))
    job = Job(serial, roster, terms, modulus, len(state), _digest(secret, 0, state), sealed, private)
    signed = founder.state(job)
    try:
        read_job(signed, roster.founder)
    except ProtocolError as error:
        raise InputError(f"the job's settings are {error}") from error
    return Start(signed, _lock(secret, "checkpoint", _raw(state)))


def read_job(signed: Signed, founder: Party) -> Job:
    job = founder.read(signed, Job)
    if job.roster.founder != founder:
        raise ProtocolError("the job names another founder")
    return job


def open_job(signed: Signed, job: Job, identity: Identity) -> MemberJob:
    party = identity.party
    if job.roster.by_name.get(party.name) != party:
        raise ProtocolError(f"{party.name}, with these keys, is no member of job {job.serial}")
    sealed = job.sealed[list(job.roster.by_name).index(party.name)]
    try:
        secret = _HPKE.decrypt(sealed, identity.sealing, _info(job.roster, job.serial, party))
    except InvalidTag:
        raise ProtocolError("the job's secret is not sealed to this plant") from None
    private = decode(_unlock(secret, "job", job.private), _Private)
    return MemberJob(job_id(signed), job, secret, private.plan, private.factors)


def _info(roster: Roster, serial: int, member: Party) -> bytes:
    return msgspec.msgpack.encode(("fedvib job", roster.federation, serial, member.name))


def _raw(state: State) -> memoryview:
    return np.ascontiguousarray(state, "<f4").data.cast("B")


def _digest(secret: bytes, step: int, state: State) -> bytes:
    return hmac.digest(derive(secret, "digest", step), _raw(state), "sha256")


def _lock(secret: bytes, purpose: str, data: bytes | memoryview) -> bytes:
    nonce = secrets.token_bytes(12)
    return nonce + AESGCM(derive(secret, purpose)).encrypt(nonce, data, None)


def _unlock(secret: bytes, purpose: str, locked: bytes) -> bytes:
    try:
        return AESGCM(derive(secret, purpose)).decrypt(locked[:12], memoryview(locked)[12:], None)
    except (InvalidTag, ValueError):
        raise ProtocolError(f"the {purpose} was not made by a member of this job") from None
