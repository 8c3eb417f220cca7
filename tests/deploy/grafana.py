"""What Grafana does with the generated files, as far as asking InfluxDB."""

import json
import operator
import re
import time

from tests.deploy.stack import DEPLOY

GENERATED = DEPLOY / "grafana" / "generated"


def documents(pattern):
    return {path.stem: json.loads(path.read_text(encoding="utf-8")) for path in GENERATED.glob(pattern)}


BOARDS = documents("*/*.json")
RULES = [rule for file in documents("*.json").values() for rule in file["groups"][0]["rules"]]


def as_regex(value):
    """Grafana's `regex` format."""
    values = [value] if isinstance(value, str) else value
    escaped = [re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", each) for each in values]
    return escaped[0] if len(escaped) == 1 else f"({'|'.join(escaped)})"


class Grafana:
    """With `silent_s`, a shorter silence than the files' own counts as one."""

    def __init__(self, influx, silent_s=None):
        self._influx, self._silent_s = influx, silent_s

    def ask(self, query, chosen=None):
        now_ms = time.time_ns() // 10**6
        query = query.replace("$timeFilter", f"time >= {now_ms - 300_000}ms and time <= {now_ms}ms")
        query = query.replace("$__interval", "2s")
        if self._silent_s:
            query = query.replace("now() - 90s", f"now() - {self._silent_s}s")
        return self._influx.query(re.sub(r"\$\{(\w+):regex\}", lambda m: as_regex(chosen[m[1]]), query))

    def variables(self, board, **chosen):
        """A variable that is not chosen has all its values, or its first."""
        for variable in BOARDS[board]["templating"]["list"]:
            offered = [row["value"] for row in self.ask(variable["query"]["query"], chosen)]
            value = chosen.setdefault(variable["name"], offered if variable.get("includeAll") else offered[0])
            assert value == offered or value in offered
        return chosen

    def panels(self, board, **chosen):
        """Rows by panel title."""
        chosen = self.variables(board, **chosen)
        return {
            panel["title"]: [row for target in panel["targets"] for row in self.ask(target["query"], chosen)]
            for panel in BOARDS[board]["panels"]
        }

    def alerts(self):
        """The labels for which each rule's condition holds now."""
        return {rule["title"]: self._firing(rule) for rule in RULES}

    def _firing(self, rule):
        query, _, threshold = (each["model"] for each in rule["data"])
        test = threshold["conditions"][0]["evaluator"]
        rows = [list(row.items()) for row in self.ask(query["query"])]
        # A second value column, or a second row of a series, would be an error in Grafana.
        assert all(row[-2][0] == "time" for row in rows)
        assert len({tuple(row[:-2]) for row in rows}) == len(rows)
        if not rows and rule["noDataState"] == "Alerting":
            return [{}]
        firing = [
            dict(row[:-2]) for row in rows if getattr(operator, test["type"])(row[-1][1], *test["params"])
        ]
        named = set(re.findall(r"\.Labels\.(\w+)", rule["annotations"]["summary"]))
        assert all(named <= labels.keys() for labels in firing)
        return firing
