from dataclasses import replace

import pytest

from edge_node.diagnosis.acceptance import active_model, adopt_model, offer_model
from edge_node.diagnosis.model import Model
from edge_node.store import Store
from protocol.errors import InputError
from simulators.machines import demo_stream
from tests.constant_model import constant_model


def test_with_nothing_held_back_a_model_waits_for_approval(tmp_path):
    store = Store(tmp_path)
    store.recordings.add(demo_stream("healthy", 2, 0), held_back=False)
    verdict = offer_model(store, constant_model("healthy"), "test")
    assert verdict.status == "waiting"
    assert active_model(store).version == Model.starter().version
    store.models.approve(verdict.version)
    assert active_model(store).version == verdict.version


@pytest.mark.parametrize("word", ["healthy", "No fault"])
def test_with_no_fault_held_back_a_blind_model_waits_and_a_worse_one_is_refused(tmp_path, word):
    store = Store(tmp_path)
    store.recordings.add(replace(demo_stream("healthy", 2, 0), label=word), held_back=True)
    blind = offer_model(store, constant_model("healthy"), "test")
    assert (blind.status, blind.score, store.models.active()) == ("waiting", 1, None)
    store.models.approve(blind.version)
    assert offer_model(store, constant_model("outer_race"), "test").status == "refused"


def test_with_nothing_healthy_held_back_a_model_that_always_finds_that_fault_waits(tmp_path):
    store = Store(tmp_path)
    store.recordings.add(demo_stream("outer_race", 2, 0), held_back=True)
    verdict = offer_model(store, constant_model("outer_race"), "test")
    assert (verdict.status, verdict.score, store.models.active()) == ("waiting", 1, None)


def test_onnx_runtime_has_one_thread_that_does_not_spin():
    options = Model(constant_model("healthy"))._session.get_session_options()
    assert options.intra_op_num_threads == options.inter_op_num_threads == 1
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"


def test_only_a_model_that_is_no_worse_is_installed(tmp_path):
    store = Store(tmp_path)
    for label in ("healthy", "outer_race"):
        store.recordings.add(demo_stream(label, 2, 0), held_back=True)
    store.models.approve(offer_model(store, constant_model("inner_race", 0.7), "test").version)
    first = offer_model(store, constant_model("outer_race"), "test")
    assert (first.status, first.score) == ("active", 0.5)
    worse = constant_model("inner_race"), constant_model("outer_race", strangeness=1.0)
    for onnx in (*worse, constant_model("outer_race")[:-40], b""):
        assert offer_model(store, onnx, "test").status == "refused"
    with pytest.raises(InputError, match="does not load"):
        store.models.approve(store.models.all()[-1].version)
    assert store.models.active() == first.version
    equal = constant_model("outer_race", 0.8)
    assert offer_model(store, equal, "test").status == "active"
    assert store.models.roll_back() == first.version
    assert offer_model(store, equal, "test").status == "rolled_back"
    assert store.models.roll_back() is not None
    assert store.models.roll_back() is None


def test_the_configs_model_is_installed_once_and_a_damaged_file_is_rolled_back(tmp_path):
    store, file = Store(tmp_path), tmp_path / "first.onnx"
    file.write_bytes(constant_model("healthy"))
    adopt_model(store, file)
    later = offer_model(store, constant_model("inner_race"), "test").version
    store.models.approve(later)
    adopt_model(store, file)
    assert active_model(store).version == later
    store.models.path(later).write_bytes(b"damaged")
    assert active_model(store).version == Model.load(file).version
