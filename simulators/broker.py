"""A broker of our own on loopback: Mosquitto where it is installed, else amqtt."""

import asyncio
import getpass
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from simulators.processes import Child, find_program, free_port


class LocalBroker(Child):
    """Keeps nothing on disk. `options` are more lines for Mosquitto, after those of its listener."""

    def __init__(self, folder: Path, mosquitto: str | None, options: str = "allow_anonymous true") -> None:
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        command = [sys.executable, "-m", "simulators.broker", str(self.port)]
        if mosquitto:
            config = folder / "mosquitto.conf"
            config.write_text(
                f"user {getpass.getuser()}\nset_tcp_nodelay true\nlistener {self.port} 127.0.0.1\n{options}\n"
            )
            command = [mosquitto, "-c", str(config)]
        super().__init__(command, folder / "broker.log")

    def start(self) -> None:
        super().start()
        self.wait_for_port(self.port)


@contextmanager
def local_broker(url: str | list[str] | None = None) -> Iterator[str | list[str]]:
    """The URL of a broker that runs for this block, or `url` itself if one is given."""
    if url:
        yield url
        return
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalBroker(Path(folder), find_program("mosquitto")) as broker,
    ):
        yield broker.url


async def _serve_amqtt(port: int) -> None:
    from amqtt.broker import Broker

    listeners = {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}}
    plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
    await Broker({"listeners": listeners, "plugins": plugins}).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(_serve_amqtt(int(sys.argv[1])))
