"""Whether a stream's blocks follow one another, and whether they come at the rate that they declare."""

from dataclasses import replace

from edge_node.ingest.block import Block

CLOCK_JITTER_NS = 2_000_000  # device times are often whole milliseconds
_CLOCK_DRIFT = 1e-3
_WRAPS = (2**8, 2**16, 2**32)
_REST_BLOCKS, _REST_S = 15, 1.0  # a sensor at the wrong rate is seldom this far out
_RATE_TOLERANCE = 0.15
_SPAN_BLOCKS, _DEVICE_SPAN_S, _ARRIVAL_SPAN_S = 4, 2.0, 10.0


def follows(last: Block, block: Block, jitter_ns: float = CLOCK_JITTER_NS) -> bool:
    if last.snapshot or block.snapshot or abs(block.rate_hz / last.rate_hz - 1) > _CLOCK_DRIFT:
        return False
    if last.first_sample is not None and block.first_sample is not None:
        return block.first_sample == last.first_sample + len(last.samples)
    if last.start_ns is not None and block.start_ns is not None:
        duration_ns = len(last.samples) * 1e9 / last.rate_hz
        allowed_ns = min(jitter_ns + _CLOCK_DRIFT * duration_ns, duration_ns / 2)
        return abs(block.start_ns - last.start_ns - duration_ns) <= allowed_ns
    # With neither, the sender vouches for its stream; one that has stopped saying where it is does not.
    return (last.first_sample, last.start_ns, block.first_sample, block.start_ns) == (None,) * 4


class Numbering:
    """Gives blocks one running sample index, which skips wherever the sensor's counters or clock do."""

    def __init__(self, jitter_ns: float, may_rest: bool) -> None:
        """With `may_rest`, blocks that come far apart, each by itself, are marked as snapshots."""
        self._jitter_ns, self._may_rest = jitter_ns, may_rest
        self._joined = False
        self._last: Block | None = None
        self._sequence: int | None = None
        self._next_sample = 0

    def interrupt(self) -> None:
        self._last = None

    def number(self, block: Block, sequence: int | None) -> tuple[Block, bool]:
        """Also says if a loss or a rest comes before it, which is no fault of the rate."""
        last, lost = self._last, True
        joined = False
        if last is not None and last.first_sample is not None and block.first_sample is not None:
            lost = not _counts_on(last.first_sample + len(last.samples), block.first_sample)
            joined = not lost
        elif last is not None and self._sequence is not None and sequence is not None:
            lost = not _counts_on(self._sequence + 1, sequence)
            # A count of messages does not show a pause between them, but a clock does, however roughly.
            joined = not lost and follows(last, block, jitter_ns=float("inf"))
        elif last is not None:
            lost, joined = False, follows(last, block, self._jitter_ns)
        alone = self._may_rest and not (joined or self._joined) and last is not None and _rested(last, block)
        self._joined = joined
        first_sample = self._next_sample + (not joined)
        self._last, self._sequence, self._next_sample = block, sequence, first_sample + len(block.samples)
        return replace(block, first_sample=first_sample, snapshot=alone), lost or alone


def _rested(last: Block, block: Block) -> bool:
    if last.start_ns is None or block.start_ns is None:
        return False
    return (block.start_ns - last.start_ns) / 1e9 >= max(
        _REST_S, _REST_BLOCKS * len(last.samples) / last.rate_hz
    )


def _counts_on(expected: int, found: int) -> bool:
    return found == expected or any(found == expected - wrap for wrap in _WRAPS)


class RateMeter:
    """Counts samples against the device's clock or, failing that, against their arrival."""

    def __init__(self) -> None:
        self.observed_hz: float | None = None
        self._doubts = 0
        self._longest: tuple[float, int]  # a step in seconds, and the samples before it
        self._last: tuple[Block, float] | None = None
        self._restart()

    @property
    def wrong(self) -> bool:
        """Twice running, since a backlog makes one span slow or fast."""
        return self._doubts >= 2

    def count(self, block: Block, now_s: float, lost: bool) -> None:
        previous, self._last = self._last, (block, now_s)
        if previous is None:
            return
        last, then_s = previous
        timed = last.start_ns is not None and block.start_ns is not None
        step_s = ((block.start_ns or 0) - (last.start_ns or 0)) / 1e9 if timed else now_s - then_s
        if lost or step_s < 0:
            if not timed:  # what was lost may have carried the pause between two bursts
                self._restart()
            return
        self._blocks += 1
        self._samples += len(last.samples)
        self._seconds += step_s
        self._longest = max(self._longest, (step_s, len(last.samples)))
        # The longest step is left out, as it may be an outage.
        seconds, samples = self._seconds - self._longest[0], self._samples - self._longest[1]
        if self._blocks >= _SPAN_BLOCKS and seconds >= (_DEVICE_SPAN_S if timed else _ARRIVAL_SPAN_S):
            self.observed_hz = samples / seconds
            with_longest_hz = self._samples / self._seconds  # blocks that come in bursts need it counted
            error = min(abs(rate_hz / block.rate_hz - 1) for rate_hz in (self.observed_hz, with_longest_hz))
            self._doubts = self._doubts + 1 if error > _RATE_TOLERANCE else 0
            self._restart()

    def _restart(self) -> None:
        self._samples = self._blocks = 0
        self._seconds = 0.0
        self._longest = (0.0, 0)
