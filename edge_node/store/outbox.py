"""Queues on disk. An item is removed only once its destination has it."""

from edge_node.store.database import Database

INFLUX, MQTT, WEBHOOK = "influx", "mqtt", "webhook"
CHANGES = "changes"
"""Changed cases, from any process, which the gateway passes on to the three above."""
RELEARN = "relearn"
"""Names of machines whose baselines the gateway is to learn again."""


class Outbox:
    def __init__(self, database: Database) -> None:
        self._db = database

    def put(self, destination: str, body: bytes) -> None:
        self._db.run("INSERT INTO outbox VALUES (NULL, ?, ?, ?)", destination, len(body), body)

    def peek(self, destination: str, limit: int, after_id: int = 0) -> list[tuple[int, bytes]]:
        """The oldest items, each with its id."""
        query = "SELECT id, body FROM outbox WHERE destination = ? AND id > ? ORDER BY id LIMIT ?"
        return [(row[0], row[1]) for row in self._db.run(query, destination, after_id, limit)]

    def remove(self, destination: str, up_to_id: int) -> None:
        self._db.run("DELETE FROM outbox WHERE destination = ? AND id <= ?", destination, up_to_id)

    def backlog_bytes(self) -> dict[str, int]:
        return {
            row[0]: row[1] for row in self._db.run("SELECT destination, sum(size) FROM outbox GROUP BY 1")
        }

    def trim(self, destination: str, cap_bytes: float) -> int:
        """Drop the oldest items past the cap, and count them."""
        query = """DELETE FROM outbox WHERE id IN (SELECT id FROM (
            SELECT id, sum(size) OVER (ORDER BY id DESC) AS newer FROM outbox WHERE destination = ?
        ) WHERE newer > ?) RETURNING id"""
        return len(self._db.run(query, destination, cap_bytes))
