"""Queues on disk. An item is removed only once its destination has it."""

from edge_node.store.database import Database

INFLUX, MQTT, WEBHOOK = "influx", "mqtt", "webhook"
CHANGES = "changes"
"""Changed cases, from any process, which the gateway passes on to the three above."""
RELEARN = "relearn"
"""Names of machines whose baselines the gateway is to learn again."""
# Each item holds its queue's running total of bytes, so a month's backlog is measured from its two ends.
_END_BYTE = "(SELECT end_byte FROM outbox WHERE destination = ?1 ORDER BY id DESC LIMIT 1)"
_BYTES_FROM_HERE = f"{_END_BYTE} - end_byte + length(body)"


class Outbox:
    def __init__(self, database: Database) -> None:
        self._db = database

    def put(self, destination: str, body: bytes) -> None:
        query = f"INSERT INTO outbox VALUES (NULL, ?1, coalesce({_END_BYTE}, 0) + length(?2), ?2)"
        self._db.run(query, destination, body)

    def peek(self, destination: str, limit: int, after_id: int = 0) -> list[tuple[int, bytes]]:
        """The oldest items, each with its id."""
        query = "SELECT id, body FROM outbox WHERE destination = ? AND id > ? ORDER BY id LIMIT ?"
        return [(row[0], row[1]) for row in self._db.run(query, destination, after_id, limit)]

    def remove(self, destination: str, up_to_id: int) -> None:
        self._db.run("DELETE FROM outbox WHERE destination = ? AND id <= ?", destination, up_to_id)

    def backlog_bytes(self) -> dict[str, int]:
        """For each destination that has any."""
        query = f"SELECT {_BYTES_FROM_HERE} FROM outbox WHERE destination = ?1 ORDER BY id LIMIT 1"
        return {each: size for each in (INFLUX, MQTT, WEBHOOK) if (size := self._db.value(query, each))}

    def trim(self, destination: str, cap_bytes: float) -> int:
        """Drop the oldest items past the cap, and count them."""
        query = f"DELETE FROM outbox WHERE destination = ?1 AND {_BYTES_FROM_HERE} > ?2 RETURNING id"
        return len(self._db.run(query, destination, cap_bytes))
