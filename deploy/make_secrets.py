"""`python make_secrets.py FOLDER` makes the passwords and the token that a site lacks. It changes none."""

import hashlib
import secrets
import sys
from base64 import b64encode
from pathlib import Path

from protocol.files import read_secret, replace_file

_MQTT_USERS = "gateway", "sensor", "reader"
_OTHERS = "influx.token", "influx.password", "grafana.password", "page.password"
_ITERATIONS = 101  # Mosquitto's own; a random password of 192 bits needs no stretching


def make_secrets(folder: Path) -> None:
    for name in (*_OTHERS, *(f"mqtt-{user}.password" for user in _MQTT_USERS)):
        if not (folder / name).exists():
            replace_file(folder / name, secrets.token_hex(24).encode() + b"\n")
    lines = [_entry(user, read_secret(folder / f"mqtt-{user}.password") or "") for user in _MQTT_USERS]
    replace_file(folder / "mosquitto.passwd", b"".join(lines))


def _entry(user: str, password: str) -> bytes:
    """A line as `mosquitto_passwd` writes it."""
    if not password:
        sys.exit(f"mqtt-{user}.password is empty: remove it to get a new one")
    salt = secrets.token_bytes(12)
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _ITERATIONS)
    return b"%b:$7$%d$%b$%b\n" % (user.encode(), _ITERATIONS, b64encode(salt), b64encode(digest))


if __name__ == "__main__":
    make_secrets(Path(sys.argv[1]))
