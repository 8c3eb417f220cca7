"""Runs a Compose file's services as plain processes: their own commands, configs and package sets.

Each service gets a root folder that holds only its own mounts, and each port becomes a free one on loopback.
"""

import importlib.metadata
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import time
import venv
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import yaml
from packaging.requirements import Requirement

from simulators.processes import Child
from tests.servers import free_port, need

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
SLIM = "aggregator", "diagnosis"
_PATH = re.compile(r"(?<![\w/.])(?=/(srv|opt|etc/(fedvib|mosquitto)|var/lib/fedvib)\b)")


def resolve(site, *more):
    """The services as Compose itself validates and resolves them."""
    files = [word for name in ("compose.yaml", *more) for word in ("-f", name)]
    command = [need("docker-compose", "docker-compose"), *files, "--profile", "enrol", "config"]
    # With nothing else in the environment, the defaults are what is tested.
    done = subprocess.run(
        command, cwd=DEPLOY / site, env={"PATH": os.defpath}, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return yaml.safe_load(done.stdout)["services"]


def mounts(service):
    """Source by target. Compose 1 prints the short form, and later ones the long."""
    pairs = (
        each.split(":")[:2] if isinstance(each, str) else (each["source"], each["target"])
        for each in service.get("volumes", ())
    )
    return {target: source for source, target in pairs}


def eventually(check, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not (result := check()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.2)
    return result


def requirements(name):
    for line in (DEPLOY / "requirements" / name).read_text().splitlines():
        if line.startswith("-r "):
            yield from requirements(line[3:])
        elif not line.startswith("#"):
            yield line


def slim_python(folder, target):
    """A virtual environment with links to what pip would install for that image, and nothing else."""
    if not folder.exists():
        venv.create(folder, symlinks=True)
        site = Path(sysconfig.get_path("purelib", vars={"base": folder}))
        (site / "fedvib.pth").write_text(str(ROOT))
        wanted, seen = list(requirements(f"{target}.txt")), set()
        while wanted:
            if (package := importlib.metadata.distribution(wanted.pop())).name in seen:
                continue
            seen.add(package.name)
            needs = map(Requirement, package.requires or ())
            wanted += [each.name for each in needs if not each.marker or each.marker.evaluate({"extra": ""})]
            for top in {file.parts[0] for file in package.files} - {"..", *os.listdir(site)}:  # noqa: PTH208
                (site / top).symlink_to(package.locate_file(top))
    return folder / "bin" / "python"


class Stack(ExitStack):
    """`influx` stands in for the InfluxDB image. Grafana cannot be had."""

    def __init__(self, site, folder, influx, services=None):
        super().__init__()
        self.services, self.folder, self.children = services or resolve(site), folder, {}
        self.ports = defaultdict(free_port, {"8086": urlsplit(influx.url).port})

    def volume(self, name):
        (path := self.folder / "volumes" / name).mkdir(parents=True, exist_ok=True)
        return path

    def secret(self, name):
        return self.volume("secrets") / name

    def translate(self, name, text):
        def address(match):
            host, port = match.groups()
            if host not in (*self.services, "0.0.0.0", "127.0.0.1"):
                assert not host.endswith(".com"), f"{host} is outside the test"
                return match[0]
            return f"{'localhost' if host == 'broker' else '127.0.0.1'}:{self.ports[port]}"

        text = re.sub(r"(?m)^#.*", "", text)
        text = re.sub(r"listener (\d+) 0\.0\.0\.0", lambda m: f"listener {self.ports[m[1]]} 127.0.0.1", text)
        return _PATH.sub(str(self.folder / name), re.sub(r"([\w.-]+):(\d{4})\b", address, text))

    def command(self, name, words=None):
        service, root = self.services[name], self.folder / name
        inside = mounts(service) | {"/opt/make_secrets.py": str(DEPLOY / "make_secrets.py")}
        for target, source in inside.items():
            if not (path := root / target[1:]).exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                if source.startswith("/"):
                    shutil.copy(source, path)
                else:
                    path.symlink_to(self.volume(source))
        (home := root / "var/lib/fedvib").mkdir(parents=True, exist_ok=True)
        words = words or service["command"]
        program, *words = (
            self.translate(name, word) for word in (shlex.split(words) if isinstance(words, str) else words)
        )
        for config in (Path(word) for word in words if word.endswith((".toml", ".conf"))):
            config.write_text(self.translate(name, config.read_text(encoding="utf-8")), encoding="utf-8")
        if program == "mosquitto":
            # The image runs as the owner of its files. Started by root, Mosquitto would become another user.
            if os.geteuid() == 0 and "user " not in config.read_text():
                config.write_text("user root\n" + config.read_text())
            return [need(program, program), *words]
        target = service["build"]["target"]
        python = slim_python(self.folder / f"venv-{target}", target) if target in SLIM else sys.executable
        return ["env", "-C", home, python, *{"fedvib": ["-m", "fedvib"], "python": []}[program], *words]

    def run(self, name, words=None, stdin=""):
        """As `docker compose run`. Returns the output."""
        done = subprocess.run(self.command(name, words), input=stdin, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def up(self):
        """Services that end come first, in the order of their dependencies."""
        runnable = {name: each for name, each in self.services.items() if "command" in each}
        once = [name for name, each in runnable.items() if each.get("restart") == "no"]
        for name in sorted(once, key=lambda name: len(runnable[name].get("depends_on", ()))):
            self.run(name)
        for name in sorted(runnable.keys() - once, key=lambda name: "build" in runnable[name]):
            child = Child(self.command(name), self.folder / f"{name}.log")
            self.children[name] = self.enter_context(child)
        self.callback(lambda: [child.ask_to_stop() for child in self.children.values()])

    def wait(self, check):
        """Until `check` passes, with every service still running."""

        def alive_and_passed():
            for child in self.children.values():
                child.check()
            return check()

        return eventually(alive_and_passed)
