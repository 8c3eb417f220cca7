import pytest

from edge_node.federation import folder as files
from edge_node.federation import orders
from edge_node.federation.orders import Order, start_job
from edge_node.learning.plan import make_plan
from protocol.files import save_settings
from protocol.identity import KEYS_FILE, MEMBERS_FILE
from protocol.jobs import read_job
from tests.toy import Parties


@pytest.mark.parametrize(("min_cohort", "sizes"), [(3, [4, 4, 5]), (6, [6, 7]), (7, [13])])
def test_fixed_cohorts_are_never_below_the_jobs_minimum(tmp_path, min_cohort, sizes):
    parties = Parties(13)
    parties.plants[0].save(tmp_path / KEYS_FILE)
    save_settings(tmp_path / MEMBERS_FILE, parties.roster)
    start_job(tmp_path, Order(1, make_plan("ab", model="cnn"), "aes", 60, min_cohort, True, True, 0, None))
    job = read_job(files.load(tmp_path / files.OWN_JOB, files.OwnJob).start.job, parties.roster.founder)
    assert list(map(len, job.terms.fixed_cohorts)) == sizes


@pytest.mark.parametrize("cancelled", [False, True])
def test_a_schedule_moves_on_unless_it_was_cancelled_meanwhile(tmp_path, monkeypatch, cancelled):
    path = tmp_path / files.SCHEDULE
    files.save(path, Order(1, make_plan("ab"), "aes", 60, 3, False, True, due_s=100, every_s=10))
    monkeypatch.setattr(orders, "start_job", lambda *_: cancelled and path.unlink())
    orders.start_if_due(tmp_path, now_s=125)
    order = files.load(path, Order)
    assert order is None if cancelled else (order.due_s, order.fresh) == (130, False)
