"""Who is summed with whom."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from protocol.messages import Hello
from protocol.terms import Terms

COHORT_SIZE = 5
COHORTS_PER_STATE, COHORT_MEMORY_S = 3, 3600.0

Members = tuple[str, ...]


class Joined(NamedTuple):
    """Comes just before each upload. Keep it, and give the last hour's to the next process."""

    at: float
    digest: bytes
    members: Members


class CohortLimit:
    """A plant's recent cohorts. Comparing the sums of many at one model state would single out its update."""

    def __init__(self, joined: Iterable[Joined]) -> None:
        self._joined: dict[bytes, dict[Members, float]] = {}
        for each in joined:
            self.add(each)

    def add(self, joined: Joined) -> None:
        self._joined.setdefault(joined.digest, {})[joined.members] = joined.at

    def only(self, digest: bytes) -> tuple[Members, ...] | None:
        """The cohorts that it may still join from that state, or None if it may join any."""
        cohorts = tuple(self._joined.get(digest, ()))
        return cohorts[:COHORTS_PER_STATE] if len(cohorts) >= COHORTS_PER_STATE else None

    def expire(self, digest: bytes, now: float) -> None:
        """For that state and the oldest few, so that a call costs the same however many rounds are kept."""
        for key in {digest, *islice(self._joined, 100)} & self._joined.keys():
            self._joined[key] = {
                k: at for k, at in self._joined[key].items() if abs(now - at) < COHORT_MEMORY_S
            }
            if not self._joined[key]:
                del self._joined[key]


def home_cohorts(names: Sequence[str], smallest: int = 1) -> tuple[Members, ...]:
    """Near-equal groups of about five, or else of at least `smallest`, in the member list's order."""
    count = max(1, min(round(len(names) / COHORT_SIZE), len(names) // smallest))
    return tuple(tuple(names[len(names) * i // count : len(names) * (i + 1) // count]) for i in range(count))


def accepts(hello: Hello, cohort: Members) -> bool:
    return hello.willing and len(cohort) >= hello.min_cohort and (hello.only is None or cohort in hello.only)


def plan_cohorts(terms: Terms, names: Sequence[str], ready: Mapping[str, Hello]) -> list[Members]:
    """Plants stay with their home cohort while enough of it is there, since each change reveals a little."""
    free = dict(ready)

    def possible(cohort: Members) -> bool:
        enough = terms.min_cohort <= len(cohort) == len(set(cohort))
        return enough and all(name in free and accepts(free[name], cohort) for name in cohort)

    if terms.fixed_cohorts is not None:
        return list(terms.fixed_cohorts) if all(map(possible, terms.fixed_cohorts)) else []
    cohorts: list[Members] = []
    for name, hello in ready.items():
        if hello.only is not None and name in free:
            cohort = max(
                (each for each in hello.only if name in each and possible(each)), key=len, default=()
            )
            cohorts += [cohort] if cohort else []
            for member in cohort or [name]:
                del free[member]
    groups: list[Members] = []
    spare: Members = ()
    for home in home_cohorts(names):
        spare += tuple(name for name in home if name in free)
        if possible(spare):
            groups.append(spare)
            spare = ()
    spare = (groups.pop() if groups else ()) + spare
    while (kept := tuple(name for name in spare if accepts(free[name], spare))) != spare:
        spare = kept
    return cohorts + groups + ([spare] if possible(spare) else [])
