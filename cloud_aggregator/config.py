"""The aggregator's config file."""

from pathlib import Path

from protocol.broker import Broker
from protocol.files import Settings
from protocol.influx import Influx


class AggregatorConfig(Settings, frozen=True):
    folder: Path
    """Its signing keys, and a member list that names the federation and its founder."""
    data_dir: Path
    """The running job, with its encrypted checkpoints and sums."""
    broker: Broker = Broker()
    influx: Influx | None = None

    def __post_init__(self) -> None:
        self.broker.require_tls()
