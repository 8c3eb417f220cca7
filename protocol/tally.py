"""One round's uploads, added up cohort by cohort as they come."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from typing import Any

from protocol.ciphers import Adder
from protocol.errors import ProtocolError
from protocol.identity import Signed
from protocol.messages import Cohort, Round, Sum, Upload


class Tally:
    def __init__(self, opening: Round, cohorts: Sequence[Cohort], adder: Adder, now: float) -> None:
        self.opening, self.opened_at, self._adder = opening, now, adder
        self.cohorts = dict(zip(opening.cohorts, cohorts, strict=True))
        self.seats = {name: key for key, cohort in self.cohorts.items() for name in cohort.members}
        self.open = set(self.cohorts)
        """The cohorts that are neither whole nor void."""
        self.digests: dict[str, bytes] = {}
        self.gone: list[str] = []
        self._positions: dict[str, Signed] = {}
        self._totals: dict[bytes, Any] = {}

    def awaits(self, name: str) -> bool:
        return self.seats.get(name) in self.open and name not in self.digests

    def give_up_on(self, name: str) -> None:
        """Its upload will not come, so its cohort is void and the others need not wait."""
        self.gone.append(name)
        self.open.remove(self.seats[name])

    def add(self, name: str, upload: Upload) -> None:
        if self.seats.get(name) != upload.cohort:
            raise ProtocolError("its upload is for a cohort that it is not in")
        if self.awaits(name):
            key, addend = upload.cohort, self._adder.parse(upload.data)
            self._totals[key] = self._adder.add(self._totals[key], addend) if key in self._totals else addend
            self.digests[name], self._positions[name] = upload.digest, upload.position
            if all(member in self.digests for member in self.cohorts[key].members):
                self.open.remove(key)

    def agreed_digest(self) -> bytes:
        """The model state that most uploads came from, and at least two; empty if there is none."""
        votes = [*Counter(self.digests.values()).most_common(2), (b"", 0), (b"", 0)]
        return votes[0][0] if votes[0][1] > max(votes[1][1], len(self.seats) > 1) else b""

    def sum(self, need_all: bool) -> Sum | None:
        """Of the cohorts whose every member uploaded from the agreed state."""
        digest, opening = self.agreed_digest(), self.opening
        whole = {
            key: len(cohort.members)
            for key, cohort in self.cohorts.items()
            if all(self.digests.get(name) == digest for name in cohort.members)
        }
        if len(whole) < (len(self.cohorts) if need_all else 1):
            return None
        data = self._adder.dump(reduce(self._adder.add, (self._totals.pop(key) for key in whole)))
        return Sum(opening.job, opening.number, opening.step, digest, list(whole.items()), data)

    def witnesses(self, cohort: bytes) -> dict[str, Signed]:
        return {name: self._positions[name] for name in self.cohorts[cohort].members}
