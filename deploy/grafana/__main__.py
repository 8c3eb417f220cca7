"""`python -m deploy.grafana` writes the files under deploy/grafana/generated."""

import json
from pathlib import Path

from deploy.grafana import alerts, dashboards

FOLDER = Path(__file__).with_name("generated")


def files() -> dict[Path, str]:
    """A plant and the cloud each get their own, so that neither alerts on the other's absence."""
    documents = {
        "plant/plant.json": dashboards.plant(),
        "plant/machine.json": dashboards.machine(),
        "plant/gateway.json": dashboards.gateway(),
        "cloud/federation.json": dashboards.federation(),
    }
    for site, rules in (("plant", alerts.plant()), ("cloud", alerts.cloud())):
        group = {"orgId": 1, "name": site, "folder": "fedvib", "interval": "30s", "rules": rules}
        documents[f"{site}-alerts.json"] = {"apiVersion": 1, "groups": [group]}
    return {
        FOLDER / name: json.dumps(document, indent=1, ensure_ascii=False) + "\n"
        for name, document in documents.items()
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
