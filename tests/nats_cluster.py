"""A three-node broker cluster on loopback: NATS with JetStream, which speaks MQTT."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from protocol.broker import Broker
from protocol.link import Link
from simulators.processes import Child, free_port


@contextmanager
def nats_cluster(folder: Path, nats_server: str) -> Iterator[tuple[list[str], list[Child]]]:
    """The nodes' URLs and processes."""
    ports = [(free_port(), free_port(), free_port()) for _ in range(3)]
    routes = ", ".join(f'"nats://127.0.0.1:{route}"' for _, route, _ in ports)
    with ExitStack() as stack:
        nodes = []
        for number, (client, route, mqtt) in enumerate(ports):
            (config := folder / f"node-{number}.conf").write_text(
                f'server_name: node-{number}\nlisten: "127.0.0.1:{client}"\n'
                f'jetstream {{ store_dir: "{folder}/node-{number}" }}\n'
                f'cluster {{ name: fedvib, listen: "127.0.0.1:{route}", routes: [{routes}] }}\n'
                f'mqtt {{ listen: "127.0.0.1:{mqtt}", stream_replicas: 3, ack_wait: "3s" }}\n'
            )
            nodes.append(stack.enter_context(Child([nats_server, "-c", config], config.with_suffix(".log"))))
        urls = [f"mqtt://127.0.0.1:{mqtt}" for _, _, mqtt in ports]
        for number, url in enumerate(urls):
            with Link(Broker(url), f"probe-{number}", ["probe"]) as link:
                link.connect(60)
        yield urls, nodes
