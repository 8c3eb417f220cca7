import urllib.request

import pytest

from edge_node.diagnosis.acceptance import offer_model
from edge_node.store import Store
from protocol.broker import Broker
from simulators import demo
from simulators.fleet import Fleet
from simulators.machines import demo_stream
from tests.constant_model import constant_model


def test_the_first_plants_page_gets_a_case_with_a_healthy_past(tmp_path, broker_url):
    streams = {label: demo_stream(label, 8, seed=1) for label in ("eccentric_gear", "healthy")}
    machines = [
        demo.LiveMachine("north", label, f"p{k}", streams[label], True) for k, label in enumerate(streams)
    ]
    options = demo.gateway_options(machines, **demo.SYNTHETIC_FACTS)["north"]
    with Fleet(tmp_path, tmp_path / "logs", Broker(broker_url), ["north"]) as fleet:
        fleet.add_gateway("north", None, **options)
        fleet.start()
        store = Store(fleet.data("north"))
        # This model sees nothing, so the case comes from the baseline that the healthy past gave.
        version = offer_model(store, constant_model("healthy"), "a test").version
        (note,) = demo.await_models(fleet, version)
        assert "The demo approved it" in note and store.models.active() == version
        url = demo.open_page(fleet, machines, streams["healthy"])

        def until_a_case():
            if store.cases.all():
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            demo.watch(fleet, machines, 30, until_a_case)
        assert [case.machine for case in store.cases.all()] == ["eccentric_gear"]
        assert "/plots/beside/" in urllib.request.urlopen(f"{url}/points/p0").read().decode()
    assert [set(machine.shown) for machine in machines] == [{"fault"}, {"healthy"}]
