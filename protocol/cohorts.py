"""Who is summed with whom."""

from collections.abc import Mapping, Sequence

from protocol.messages import Hello
from protocol.terms import Terms

COHORT_SIZE = 5

Members = tuple[str, ...]


def home_cohorts(names: Sequence[str]) -> tuple[Members, ...]:
    """Near-equal groups of about five, in the member list's order."""
    count = max(1, round(len(names) / COHORT_SIZE))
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
