import os
from pathlib import Path

for library in ("OMP", "OPENBLAS", "MKL"):
    os.environ.setdefault(f"{library}_NUM_THREADS", "1")

import pytest
from hypothesis import HealthCheck, settings

from simulators.broker import LocalBroker
from tests.servers import need

pytest_plugins = ["tests.influx_server"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(os.environ.get("FEDVIB_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public recordings are absent: set FEDVIB_DATA to their folder")
    return folder


@pytest.fixture
def mosquitto(tmp_path_factory):
    with LocalBroker(tmp_path_factory.mktemp("broker"), need("mosquitto", "mosquitto")) as broker:
        yield broker


@pytest.fixture
def broker_url(mosquitto):
    return mosquitto.url
