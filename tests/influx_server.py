"""A real InfluxDB. Debian's 1.6 lacks /api/v2/write, so nginx stands in front and maps it to /write."""

import json
import urllib.parse
import urllib.request
from contextlib import ExitStack

import pytest

from protocol.influx import Influx
from simulators.processes import Child, free_port
from tests.servers import need

INFLUXD = """
reporting-enabled = false
bind-address = "127.0.0.1:{rpc_port}"
[meta]
dir = "{folder}/meta"
[data]
dir = "{folder}/data"
wal-dir = "{folder}/wal"
query-log-enabled = false
[monitor]
store-enabled = false
[http]
bind-address = "127.0.0.1:{port}"
log-enabled = false
"""
NGINX = """
daemon off; master_process off; pid {folder}/nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off; client_max_body_size 0; proxy_request_buffering off; proxy_buffering off;
  {temp_paths}
  map $arg_precision $p {{ us u; ns n; default $arg_precision; }}
  server {{
    listen 127.0.0.1:{front_port};
    location = /api/v2/write {{ proxy_pass http://127.0.0.1:{port}/write?db=$arg_bucket&precision=$p; }}
    location / {{ proxy_pass http://127.0.0.1:{port}; }}
  }}
}}
"""


class InfluxServer(ExitStack):
    """`settings` is for a config, `query` runs InfluxQL, and `kill` and `start` act on influxd."""

    def __init__(self, folder, influxd, nginx):
        super().__init__()
        self._port, self._front_port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{self._front_port}"
        self.settings = Influx(self.url)
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        values = {
            "folder": folder,
            "port": self._port,
            "front_port": self._front_port,
            "rpc_port": free_port(),
        }
        values["temp_paths"] = " ".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
        (folder / "influxdb.conf").write_text(INFLUXD.format(**values))
        (folder / "nginx.conf").write_text(NGINX.format(**values))
        self._influxd = Child([influxd, "-config", folder / "influxdb.conf"], folder / "influxd.log")
        self._nginx = Child([nginx, "-e", "stderr", "-c", folder / "nginx.conf"], folder / "nginx.log")

    def __enter__(self):
        with ExitStack() as stack:
            stack.callback(self.kill)
            self.start()
            stack.enter_context(self._nginx).wait_for_port(self._front_port)
            self.query(f'CREATE DATABASE "{self.settings.bucket}"')
            self.push(stack.pop_all())
        return self

    def start(self):
        self._influxd.start()
        self._influxd.wait_for_port(self._port)

    def kill(self):
        self._influxd.kill()

    def query(self, influxql):
        """Rows as dicts, with their series' tags, and `time` in nanoseconds."""
        form = urllib.parse.urlencode({"db": self.settings.bucket, "q": influxql, "epoch": "ns"}).encode()
        with urllib.request.urlopen(f"{self.url}/query", form, timeout=30) as response:
            (result,) = json.load(response)["results"]
        assert "error" not in result, result
        return [
            series.get("tags", {}) | dict(zip(series["columns"], values, strict=True))
            for series in result.get("series", ())
            for values in series.get("values", ())
        ]


@pytest.fixture
def influx(tmp_path_factory):
    programs = need("influxd", "influxdb"), need("nginx", "nginx-light")
    with InfluxServer(tmp_path_factory.mktemp("influx"), *programs) as server:
        yield server
