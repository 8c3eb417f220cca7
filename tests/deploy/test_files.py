"""The deployment files, before their tools' own validators and our rules for safety."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from packaging.requirements import Requirement

from tests.deploy.stack import DEPLOY, ROOT, mounts, requirements, resolve
from tests.servers import need

DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
STAGES = dict(re.findall(r"(?ms)^FROM \S+ AS (\w+)$(.*?)(?=^FROM|\Z)", DOCKERFILE))
UNITS = sorted((DEPLOY / "systemd").glob("*.service"))


@pytest.mark.parametrize("files", [["demo"], ["plant"], ["plant", "cuda.yaml"], ["cloud"]], ids=" ".join)
def test_compose_files_are_valid_and_confined(files):
    for name, service in resolve(*files).items():
        for port in service.get("ports", ()):
            assert (port.split(":")[0] if isinstance(port, str) else port["host_ip"]) == "127.0.0.1"
        if build := service.get("build"):
            assert Path(build["context"], build["dockerfile"]) == DEPLOY / "Dockerfile"
            assert "\nUSER 10001:10001\n" in STAGES[build["target"]]
        else:
            assert re.fullmatch(r"[\w/-]+:\d+\.\d+\.\d+", service["image"])
        if name != "influxdb":
            assert service["user"].startswith("10001:") and service["read_only"]
            assert service["cap_drop"] == ["ALL"]
        for target, source in mounts(service).items():
            if source.startswith("/"):
                assert Path(source).exists()
            elif build:
                assert target in STAGES["base"].split(), "root would own this volume"
        assert all(
            value.startswith("/srv/secrets/")
            for key, value in service.get("environment", {}).items()
            if re.search("PASSWORD|TOKEN", key)
        )


def test_the_images_find_their_files_and_packages():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    let_in = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    copied = {
        word.rstrip("/") for line in re.findall(r"(?m)^COPY (.+) \S+$", DOCKERFILE) for word in line.split()
    }
    built = {*project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"], project["project"]["readme"]}
    assert built | copied - {"."} <= let_in
    assert [name for name in let_in if not (ROOT / name).exists()] == []
    dependencies = {Requirement(line).name for line in project["project"]["dependencies"]}
    assert set(requirements("diagnosis.txt")) <= dependencies - {"torch"}


def test_the_kubernetes_manifests_are_valid():
    manifests = list(yaml.safe_load_all((DEPLOY / "kubernetes" / "aggregator.yaml").read_text()))
    for manifest in manifests:
        kubernetes_validate.validate(manifest, "1.33", strict=True)
    (deployment,) = (each for each in manifests if each["kind"] == "Deployment")
    deployment["spec"]["replica"] = 1
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(deployment, "1.33", strict=True)


@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.stem)
def test_the_systemd_units_are_valid_and_hardened(unit, tmp_path):
    def analyse(text, *words):
        (copy := tmp_path / unit.name).write_text(text)
        return subprocess.run(
            [need("systemd-analyze", "systemd"), *words, copy], capture_output=True, text=True
        )

    text = unit.read_text().replace("/opt/fedvib/bin", str(Path(sys.executable).parent))
    text = text.replace("/usr/sbin/mosquitto", need("mosquitto", "mosquitto"))
    verify = "verify", "--recursive-errors=no"
    for each in (text, text + (DEPLOY / "systemd" / "cuda.conf").read_text()):
        assert (done := analyse(each, *verify)).returncode == 0, done.stderr
    assert analyse(text.replace("ProtectHome", "ProtectHouse"), *verify).returncode != 0
    assert (done := analyse(text, "security", "--offline=true", "--threshold=20")).returncode == 0, (
        done.stdout
    )


def test_each_unit_has_its_user_and_folder(tmp_path):
    folder = DEPLOY / "systemd"
    (tmp_path / "etc").mkdir()
    subprocess.run(
        [need("systemd-sysusers", "systemd"), f"--root={tmp_path}", folder / "sysusers.conf"], check=True
    )
    homes = {
        line.split(":")[0]: line.split(":")[5] for line in (tmp_path / "etc/passwd").read_text().splitlines()
    }
    for unit in UNITS:
        keys = dict(re.findall(r"(?m)^(\w+)=(.*)", unit.read_text()))
        assert homes[user := keys["User"]] == keys["WorkingDirectory"] == f"/var/lib/{keys['StateDirectory']}"
        assert f"d {homes[user]} 0700 {user} {user}\n" in (folder / "tmpfiles.conf").read_text()
