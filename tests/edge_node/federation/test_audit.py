from datetime import UTC, datetime

from edge_node.federation.audit import AuditLog, Entry


def test_a_torn_line_costs_no_other_entry(tmp_path):
    log, now = AuditLog(tmp_path), datetime.now(UTC)
    entries = [Entry(1, now, "upload", 1, "a", "", "aes", 9, "", n, "ab", ("a", "b", "c")) for n in range(3)]
    for entry in entries[:2]:
        log.record(entry)
    path = next(tmp_path.glob("audit/*"))
    path.write_bytes(path.read_bytes()[:-20])
    log.record(entries[2])
    assert list(log.entries(now)) == entries[::2]
    assert [(each.digest, each.members) for each in log.joined()] == [(b"\xab", ("a", "b", "c"))] * 2
