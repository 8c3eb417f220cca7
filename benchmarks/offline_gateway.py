"""A gateway's own judgement and store, driven by simulated time."""

from collections import Counter

from edge_node.diagnosis.acceptance import active_model
from edge_node.diagnosis.keeper import Keeper
from edge_node.diagnosis.machines import Alarms
from edge_node.diagnosis.monitor import Monitor
from edge_node.store import Store

START_NS = 1_767_571_200 * 10**9  # a Monday, 00:00 UTC


class OfflineGateway:
    def __init__(self, folder, facts, alarms=None, waveform_every_s=60, cap_bytes=1e9):
        self.store = Store(folder)
        learnt = self.store.status.recall("baseline"), self.store.status.recall("findings")
        self.store.cases.follow_renames({each.point: each.machine for each in facts})
        self._alarms = alarms or Alarms()
        self.monitor = Monitor(facts, self._alarms, active_model(self.store), *learnt)
        self._keeper = Keeper(self.store, waveform_every_s, cap_bytes)
        self.states = Counter()

    def feed(self, blocks, seconds):
        """Blocks by point, which arrive `seconds` after the start."""
        now_ns = START_NS + round(seconds * 1e9)
        taken = (self.monitor.take(point, block, now_ns) for point, block in blocks.items())
        results = self.monitor.diagnose([stretch for stretches in taken for stretch in stretches])
        self._keeper.keep(self.monitor.observe(results, seconds), now_ns)
        self._keeper.watch_sensors(self.monitor.statuses(seconds), self._alarms.on_delay_s, seconds, now_ns)
        self.states.update(result.verdict.state for result in results)
        return results
