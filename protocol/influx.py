"""Writing to InfluxDB 1.8, 2 or 3, as both services do."""

import logging
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from protocol.files import Settings, check_web_url, read_secret

log = logging.getLogger(__name__)

# The line protocol cannot carry a line break, nor a backslash in every place, so tags get look-alikes.
_TAG = str.maketrans({",": r"\,", "=": r"\=", " ": r"\ ", "\\": "⧵"} | {chr(c): "�" for c in range(32)})
_TEXT = str.maketrans({'"': r"\"", "\\": "\\\\"} | {chr(c): " " for c in range(32)})


class Influx(Settings, frozen=True):
    url: str = "http://127.0.0.1:8086"
    bucket: str = "fedvib"
    org: str = "fedvib"
    token_file: Path | None = None

    def __post_init__(self) -> None:
        check_web_url("url", self.url)


class InfluxUnavailable(Exception):
    """Nothing is known to be stored, and the same lines are worth sending again."""


def line(measurement: str, tags: Mapping[str, str], fields: Mapping[str, object], time_ns: int) -> str:
    """One point. Empty tags, None and NaN are left out. Keep each field to one type."""
    key = "".join(f",{name}={text.translate(_TAG)}" for name, text in tags.items() if text)
    values = ",".join(
        f"{name.translate(_TAG)}={text}" for name, value in fields.items() if (text := _field(value))
    )
    return f"{measurement}{key} {values} {time_ns}"


def _field(value: object) -> str | None:
    if isinstance(value, str):
        return f'"{value.translate(_TEXT)}"'
    if isinstance(value, int):
        return str(value) if isinstance(value, bool) else f"{value}i"
    number = math.nan if value is None else float(value)  # type: ignore[arg-type]
    return f"{number:.7g}" if math.isfinite(number) else None


class InfluxWriter:
    """Writes synchronously, since the client's own batching drops failed batches without a word."""

    def __init__(self, settings: Influx) -> None:
        from influxdb_client import InfluxDBClient
        from influxdb_client.client.write_api import SYNCHRONOUS

        token = read_secret(settings.token_file)
        self._bucket = settings.bucket
        self._client = InfluxDBClient(settings.url, token or "none", org=settings.org, timeout=5000)
        self._api = self._client.write_api(SYNCHRONOUS)

    def write(self, lines: Sequence[str]) -> None:
        from influxdb_client.rest import ApiException
        from urllib3.exceptions import HTTPError

        try:
            self._api.write(self._bucket, record="\n".join(lines))
        except ApiException as error:
            reason = f"InfluxDB answered {error.status}: {str(error.body)[:300].strip()}"
            if error.status not in (400, 422):
                raise InfluxUnavailable(reason) from error
            # These are permanent, and the batch's other lines are stored.
            log.warning("%s", reason)
        except (HTTPError, OSError) as error:
            raise InfluxUnavailable(f"InfluxDB cannot be reached: {error}") from error

    def close(self) -> None:
        self._client.close()
