import subprocess

import pytest
from msgspec.structs import replace

from protocol.broker import Broker
from protocol.enrolment.applicant import approve, make_request
from protocol.enrolment.letters import Welcome
from protocol.enrolment.mosquitto import access_list, certificate_name
from protocol.enrolment.register import Register
from protocol.errors import InputError
from protocol.files import load_settings
from protocol.link import Link
from simulators.broker import LocalBroker
from tests.servers import need


@pytest.fixture
def register(tmp_path):
    register = Register.found(tmp_path / "alpha", "bearings", "alpha")
    for name, hosts in [("aggregator", []), ("beta", []), ("gamma", []), ("broker", ["127.0.0.1"])]:
        request = make_request(tmp_path / name, name, hosts)
        register.admit(request, request.fingerprint.upper().replace("-", " "))
    register.publish(tmp_path / "out")
    return register


def welcome(tmp_path, name):
    return load_settings(tmp_path / "out" / f"{name}.welcome", Welcome)


def test_a_swapped_request_is_refused(tmp_path, register):
    real, swapped = make_request(tmp_path / "real", "delta"), make_request(tmp_path / "spy", "delta")
    for forged in (swapped, replace(real, certificate_request=swapped.certificate_request)):
        with pytest.raises(InputError, match="not the fingerprint") as caught:
            register.admit(forged, real.fingerprint)
        assert forged.fingerprint not in str(caught.value)


def test_a_swapped_or_misdirected_welcome_is_refused(tmp_path, register):
    real, fingerprint = welcome(tmp_path, "beta"), register.roster().fingerprint
    for forged, reason in [
        (replace(real, roster=replace(real.roster, members=real.roster.members[:2])), "not the fingerprint"),
        (replace(real, authority=real.certificate), "not signed by alpha"),
        (welcome(tmp_path, "gamma"), "not for beta"),
    ]:
        with pytest.raises(InputError, match=reason):
            approve(tmp_path / "beta", forged, fingerprint)
    assert not (tmp_path / "beta" / "members.toml").exists()
    assert approve(tmp_path / "beta", real, fingerprint) == "beta"


def test_keys_are_never_overwritten_nor_sent(tmp_path, register):
    keys = (tmp_path / "beta" / "keys.toml").read_text()
    assert len({make_request(tmp_path / "beta", "beta").fingerprint for _ in range(2)}) == 1
    assert make_request(tmp_path / "beta", "beta").party == register.roster().by_name["beta"]
    with pytest.raises(InputError, match="already holds the keys of beta"):
        make_request(tmp_path / "beta", "delta")
    with pytest.raises(InputError, match="founded a federation already"):
        Register.found(tmp_path / "alpha", "bearings", "alpha")
    assert (tmp_path / "beta" / "keys.toml").read_text() == keys
    assert not any("private" in path.read_text().lower() for path in (tmp_path / "out").iterdir())


def test_replacing_a_key_shuts_out_the_old_certificate(tmp_path, register):
    old, request = register.roster().by_name["beta"], make_request(tmp_path / "new", "beta")
    with pytest.raises(InputError, match="--replace"):
        register.admit(request, request.fingerprint)
    register.admit(request, request.fingerprint, replace=True)
    assert certificate_name(old) not in access_list(register.roster())
    assert certificate_name(request.party) in access_list(register.roster())


@pytest.mark.parametrize("name", ["Plant A", "a/b", "a.b", "+", "", "all", "x\n"])
def test_a_name_that_would_break_a_topic_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="name"):
        make_request(tmp_path, name)


def test_the_founder_refuses_a_reserved_name_before_it_is_in_the_register(tmp_path):
    register, request = Register.found(tmp_path / "a", "bearings", "a"), make_request(tmp_path / "b", "b")
    edited = replace(request, party=replace(request.party, name="all"))
    with pytest.raises(InputError, match="reserved"):
        register.admit(edited, edited.fingerprint)


def test_a_password_works_in_place_of_a_certificate(tmp_path, register):
    folder = tmp_path / "broker"
    approve(folder, welcome(tmp_path, "broker"), register.roster().fingerprint)
    subprocess.run(
        [need("mosquitto_passwd", "mosquitto"), "-c", "-b", folder / "passwords", "beta", "s3cret"],
        check=True,
    )
    (tmp_path / "password").write_text("s3cret\n")
    options = f"certfile {folder}/tls.crt\nkeyfile {folder}/tls.key\n"
    options += f"password_file {folder}/passwords\nacl_file {folder}/mosquitto.acl"
    with LocalBroker(tmp_path, need("mosquitto", "mosquitto"), options) as server:
        credentials = {
            "ca_file": folder / "ca.crt",
            "username": "beta",
            "password_file": tmp_path / "password",
        }
        broker = Broker(f"mqtts://127.0.0.1:{server.port}", **credentials)
        with Link(broker.enrolled(tmp_path / "beta"), "beta") as link:
            link.connect()
            assert link.connected
        with Link(replace(broker, url=f"mqtts://localhost:{server.port}"), "beta") as link:
            link.receive(0.05)
            assert "mismatch" in link.trouble
