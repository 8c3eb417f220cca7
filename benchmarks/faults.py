"""`fedvib simulate`, with things going wrong.

broker     an outside broker is killed twice, and loses all that it held
kills      20 kills of the aggregator or of a plant, at random
cluster    one node of a three-node NATS cluster is killed
slow-link  100 ms more each way, through a proxy, and 1 % of packets dropped (needs root and nftables)
large      no fault: one round of the full DenseNet121, and the aggregator's peak memory
"""

import asyncio
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from benchmarks.meters import peak_mb
from benchmarks.report import parser_for
from protocol.broker import Address
from simulators.broker import LocalBroker
from simulators.fleet import FEDVIB
from simulators.processes import find_program, free_port
from tests.nats_cluster import nats_cluster

LOSSY_LOOPBACK = """nft 'add table inet lossy;
add chain inet lossy in { type filter hook input priority 0; };
add rule inet lossy in tcp dport $0 numgen random mod 100 < 1 drop;
add rule inet lossy in tcp sport $0 numgen random mod 100 < 1 drop'"""


def delay_proxy(target, delay_s=0.1):
    async def pump(reader, writer):
        loop = asyncio.get_running_loop()
        while data := await reader.read(1 << 16):
            loop.call_at(loop.time() + delay_s, writer.write, data)
        loop.call_later(delay_s, writer.close)

    async def join(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(*Address.parse(target)[:2])
        await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer), return_exceptions=True)

    async def serve():
        await (await asyncio.start_server(join, "127.0.0.1", port)).serve_forever()

    subprocess.run(LOSSY_LOOPBACK.replace("$0", str(port := free_port())), shell=True, check=True)
    threading.Thread(target=asyncio.run, args=[serve()], daemon=True).start()
    return f"mqtt://127.0.0.1:{port}"


def simulate(fault, data, rounds, folder, stack):
    from simulators.simulation import Options, Simulation

    broker = stack.enter_context(LocalBroker(folder, find_program("mosquitto")))
    options = Options(data, folder / "out", rounds=rounds, broker=broker.url, alone=False)
    strikes, struck = [], []
    if fault == "broker":
        strikes = [lambda: (broker.kill(), time.sleep(1), broker.start())] * 2
    elif fault == "kills":
        strikes = [lambda: random.choice(list(fleet.children.values())).kill()] * 20
    elif fault == "cluster":
        urls, nodes = stack.enter_context(nats_cluster(folder, find_program("nats-server")))
        options, strikes = replace(options, broker=urls), [nodes[0].kill]
    elif fault == "slow-link":
        options = replace(options, broker=delay_proxy(broker.url))
    else:
        small = {"local_epochs": 1, "max_windows": 8}
        options = replace(
            options, model="gaf-densenet121", recipe="fscl", cipher="aes", rounds=1, settings=small
        )

    def progress(stage, step, steps, _note=""):
        due = len(struck) < len(strikes) and steps * (len(struck) + 1) / (len(strikes) + 2) <= step < steps
        if stage.startswith("Training") and due:
            strikes[len(struck)]()
            struck.append(step)

    simulation = Simulation(options, progress)
    with simulation.fleet() as fleet:
        report = simulation.train(fleet)
        memory = peak_mb(fleet.children["aggregator"].process.pid)
    print(f"{fault}: {len(struck)} kills, at steps {struck}; bit-identical: {report.bit_identical}; ", end="")
    print(f"{report.seconds:.0f} s in all; the aggregator held {memory:.0f} MB at most")
    print(f"{report.parameters:,} weights.", report.summary(options.out).rpartition("\n")[0])
    if fault == "large":
        command = [*FEDVIB, "diagnose", "--model", options.out / "model.onnx", "--manifest", data, "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as diagnosis:
            print(diagnosis.stdout.readline()[:200])
            diagnosis.kill()


def main():
    parser = parser_for(__doc__)
    parser.add_argument("fault", choices=["broker", "kills", "cluster", "slow-link", "large"])
    parser.add_argument("--data", type=Path, required=True, metavar="MANIFEST")
    parser.add_argument("--rounds", type=int)
    arguments = parser.parse_args()
    if arguments.fault == "slow-link":
        # Packets are dropped only in a network namespace of our own, which holds nothing but loopback.
        if not os.environ.get("FEDVIB_OWN_NETWORK"):
            again = ["unshare", "--net", sys.executable, "-m", "benchmarks.faults", *sys.argv[1:]]
            os.execvpe(again[0], again, os.environ | {"FEDVIB_OWN_NETWORK": "1"})
        subprocess.run(["ip", "link", "set", "lo", "up", "mtu", "1500", "gso_max_size", "1500"], check=True)
    os.environ.setdefault("MKL_NUM_THREADS", "1")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        simulate(arguments.fault, arguments.data, arguments.rounds, Path(folder), stack)


if __name__ == "__main__":
    main()
