import socket
import threading
import time

import pytest

from protocol.broker import Broker
from protocol.errors import InputError
from protocol.files import load_settings
from protocol.link import Link
from simulators.broker import LocalBroker
from tests.servers import free_port, need


def echo(link, payload):
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        link.publish("echo", payload)
        if payload in [message.payload for message in link.receive(0.2)]:
            return True
    return False


def test_subscribes_again_after_the_broker_restarts(mosquitto):
    with Link(Broker(mosquitto.url), "one", ["echo"]) as link:
        assert echo(link, b"before")
        mosquitto.kill()
        link.receive(0.1)
        assert not link.connected
        assert not link.publish("echo", b"offline", qos=1)
        mosquitto.start()
        link.connect(30)
        assert link.receive(0.2) == []
        assert echo(link, b"after")
        assert link.connections == 2


def test_fails_over_to_the_next_address(broker_url):
    with Link(Broker([f"mqtt://127.0.0.1:{free_port()}", broker_url]), "one", ["echo"]) as link:
        assert echo(link, b"hello")


def test_a_burst_arrives_whole_and_in_order(broker_url):
    payloads = [bytes([number]) * 100_000 for number in range(100)]
    with Link(Broker(broker_url), "one", ["echo"]) as link:
        link.connect()
        assert all(link.publish("echo", payload, qos=1) for payload in payloads)
        assert link.flush(30)
        got = []
        while len(got) < len(payloads) and (messages := link.receive(10)):
            got += [message.payload for message in messages]
    assert got == payloads


def test_a_refusal_is_not_a_connection(tmp_path):
    with (
        LocalBroker(tmp_path, need("mosquitto", "mosquitto"), "allow_anonymous false") as broker,
        Link(Broker(broker.url), "one") as link,
    ):
        link.receive(0)
        while not link.trouble.startswith("it refused"):
            assert not link.connected
            link.receive(0.01)
        assert "Not authorized" in link.trouble


def test_a_refused_subscription_is_named(caplog):
    caplog.set_level("ERROR", "protocol.link")  # `fedvib check` quietens it

    def refuse_the_second(server):
        with server.accept()[0] as wire:
            wire.recv(1000)
            wire.sendall(b"\x20\x02\x00\x00")  # CONNACK
            wire.sendall(b"\x90\x04" + wire.recv(1000)[2:4] + b"\x00\x80")  # SUBACK
            wire.recv(1000)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=refuse_the_second, args=[server], daemon=True).start()
        with Link(Broker(f"mqtt://127.0.0.1:{server.getsockname()[1]}"), "one", ["ours", "theirs"]) as link:
            link.connect()
    assert link.refused_topics == ["theirs"]
    assert "refuses these subscriptions: ['theirs']" in caplog.text


def test_a_password_file_in_utf_16_is_named(tmp_path):
    (path := tmp_path / "password").write_text("s3cret", encoding="utf-16")
    with pytest.raises(InputError, match="password is not UTF-8"):
        Link(Broker(username="one", password_file=path), "one")


def test_works_on_amqtt(tmp_path):
    with LocalBroker(tmp_path, None) as broker, Link(Broker(broker.url), "one", ["echo"]) as link:
        assert echo(link, b"x" * 120_000)


def test_wake_ends_a_receive(broker_url):
    with Link(Broker(broker_url), "one") as link:
        link.connect()
        link.wake()
        assert link.receive(3600) == []


@pytest.mark.parametrize(
    "url", ["localhost:1883", "http://x", "mqtt://", "mqtt://x:port", "mqtt://a:secret@x"]
)
def test_a_bad_url_is_named_with_its_file(tmp_path, url):
    config = tmp_path / "broker.toml"
    config.write_text(f'url = "{url}"')
    with pytest.raises(InputError, match=r"broker\.toml.*URL") as caught:
        load_settings(config, Broker)
    assert "secret" not in str(caught.value)


def test_only_loopback_may_go_without_tls():
    Broker(["mqtt://localhost", "mqtt://[::1]:1883", "mqtts://broker.example"]).require_tls()
    with pytest.raises(InputError, match="needs mqtts"):
        Broker("mqtt://broker.example").require_tls()


def test_retained_messages_for_other_clients_are_dropped_on_amqtt(tmp_path):
    with (
        LocalBroker(tmp_path, None) as broker,
        Link(Broker(broker.url), "other", ["theirs", "ours"]) as other,
    ):
        other.connect()
        assert all(other.publish(topic, b"kept", qos=1, retain=True) for topic in ("theirs", "ours"))
        assert other.flush(10)
        with Link(Broker(broker.url), "one", ["ours"]) as link:
            link.connect()
            other.publish("ours", b"last")
            heard = []
            while b"last" not in [message.payload for message in heard]:
                heard += link.receive(10)
    assert {message.topic for message in heard} == {"ours"}
