"""Sharing a data set out between simulated plants, as the two papers do."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import count, islice

import numpy as np
from numpy.typing import NDArray

from edge_node.ingest.manifest import Row
from edge_node.machinery import Recording
from protocol.errors import InputError

PARTITIONS = ("iid", "class", "client", "domain", "disjoint")

# FSCL's ratios. Each repeats where there are more classes or plants.
_CLASS_AMOUNTS = (716, 582, 404, 517, 634, 420, 447, 519, 261)
_CLIENT_AMOUNTS = (1354, 406, 677, 270)
_DOMAIN_AMOUNTS = (1, 2, 1)
_SHORTEST_S = 0.75  # no cut leaves less, so every piece holds a window of any model


def split_in_time(recording: Recording) -> tuple[Recording, Recording, Recording]:
    """Training, validation and test parts, 3:1:1. Windows overlap, so they are drawn only after this cut."""
    return recording.part(0, 0.6), recording.part(0.6, 0.8), recording.part(0.8, 1)


def partition(
    rows: Sequence[Row], recordings: Sequence[Recording], plants: int, kind: str | None, seed: int
) -> dict[str, list[Recording]]:
    """Each plant's share of `recordings`, one for each row. A row that names its plant goes there."""
    if kind not in (None, *PARTITIONS):
        raise InputError(f"no partition is called {kind!r}: choose from {', '.join(PARTITIONS)}")
    if plants < 1:
        raise InputError(f"there must be at least one plant, not {plants}")
    pairs = list(zip(rows, recordings, strict=True))
    held: dict[str, list[Recording]] = {}
    for row, recording in pairs:
        if row.plant:
            held.setdefault(row.plant, []).append(recording)
    free = [(row, recording) for row, recording in pairs if not row.plant]
    if not free:
        return held
    names = (name for number in count(1) if (name := f"plant-{number}") not in held)
    held |= {name: [] for name in islice(names, max(0, plants - len(held)))}
    classes = list(dict.fromkeys(recording.label for _, recording in free))
    kind = kind or ("disjoint" if len(classes) >= len(held) else "iid")
    domains = _domains([row for row, _ in free]) if kind == "domain" else [0] * len(free)
    generator = np.random.default_rng(seed)
    shares = _shares(kind, len(classes), max(domains) + 1, len(held), generator)
    groups = defaultdict(list)
    for (_, recording), domain in zip(free, domains, strict=True):
        groups[classes.index(recording.label), domain].append(recording)
    for key, group in groups.items():
        for plant, piece in _deal(group, shares[key], generator):
            list(held.values())[plant].append(piece)
    return held


def _shares(
    kind: str, classes: int, domains: int, plants: int, generator: np.random.Generator
) -> NDArray[np.float64]:
    """[class, domain, plant]. Where a group's shares add up to less than 1, the rest is not used."""
    shares = np.ones((classes, domains, plants))
    if kind == "disjoint":
        if classes < plants:
            raise InputError(f"{plants} plants cannot each have classes of their own, out of {classes}")
        shares[:, 0] = np.eye(plants)[generator.permutation(classes) % plants]
    elif kind == "class":
        amounts = np.resize(_CLASS_AMOUNTS, (classes, 1))
        shares[:, 0] = amounts * generator.dirichlet(np.full(plants, 0.5), classes)
    elif kind == "client":
        shares *= np.resize(_CLIENT_AMOUNTS, plants)
    elif kind == "domain":
        turns = min(domains, plants)
        owns = np.arange(domains)[:, None] % turns == np.arange(plants) % turns
        shares *= owns / owns.sum(axis=0) * np.resize(_DOMAIN_AMOUNTS, plants)
    return shares / shares.sum(axis=2).max()


def _domains(rows: Sequence[Row]) -> list[int]:
    """Sensor positions, or else working conditions. CWRU puts each file's number into its channel names."""
    positions = [re.sub(r"^X\d+_", "", row.channel or "") for row in rows]
    for names in (positions, [row.condition or "" for row in rows]):
        if len(distinct := sorted(set(names))) > 1:
            return [distinct.index(name) for name in names]
    raise InputError("the domain partition needs rows that differ in `channel` or in `condition`")


def _deal(
    group: list[Recording], shares: NDArray[np.float64], generator: np.random.Generator
) -> list[tuple[int, Recording]]:
    """Lay the recordings end to end in random order, and cut that line by the shares."""
    used = float(shares.sum())
    # Every recording is shortened alike, so that no speed or load is lost altogether.
    group = [r.part(0, max(used, 2 * _SHORTEST_S / max(r.seconds, _SHORTEST_S))) for r in group]
    total_s = sum(recording.seconds for recording in group)
    order = generator.permutation(np.flatnonzero(shares))
    ends_s = np.cumsum(shares[order]) / used * total_s
    # A cut costs the windows that would span it, so recordings stay whole when there are plenty.
    shortest_s = max(_SHORTEST_S, min(2.0, total_s / len(order) / 4))
    pieces = []
    for recording in (group[index] for index in generator.permutation(len(group))):
        length_s, cuts_s = recording.seconds, [0.0]
        for end_s in ends_s:
            if cuts_s[-1] + shortest_s <= end_s <= length_s - shortest_s:
                cuts_s.append(end_s)
        for start_s, end_s in zip(cuts_s, [*cuts_s[1:], length_s], strict=True):
            owner = order[ends_s[:-1].searchsorted((start_s + end_s) / 2)]
            piece = recording.part(start_s / length_s, end_s / length_s) if len(cuts_s) > 1 else recording
            pieces.append((int(owner), piece))
        ends_s -= length_s
    return pieces
