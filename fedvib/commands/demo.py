"""Train a federation as `simulate` does, then show its gateways diagnosing replayed live streams."""

import argparse
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.table import Table

    from simulators.demo import LiveMachine


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, metavar="MANIFEST", help="default: synthetic machines")
    parser.add_argument("--out", type=Path, default=Path("demo"), metavar="DIR", help="default: demo")
    length = parser.add_mutually_exclusive_group()
    length.add_argument(
        "--duration", type=float, default=10, metavar="SECONDS", help="of live diagnosis; default: 10"
    )
    length.add_argument("--keep", action="store_true", help="run until Ctrl-C, to look round the page")
    parser.add_argument(
        "--rounds", type=int, metavar="N", help="default: 100, or with --data the model's own"
    )
    parser.add_argument("--broker", metavar="URL", help="default: start Mosquitto, or else amqtt")


def run(arguments: argparse.Namespace) -> int:
    from rich.console import Console
    from rich.live import Live

    from fedvib.progress import stages
    from protocol.errors import InputError

    if not arguments.duration >= 1:
        raise InputError("--duration must be at least 1 second")
    from simulators import demo
    from simulators.machines import DEMO_CLASSES, demo_stream, write_demo_data
    from simulators.simulation import Options, Simulation

    console, out = Console(markup=False, highlight=False), arguments.out
    with ExitStack() as stack:
        with stages() as progress:
            data = arguments.data or write_demo_data(out / "data", seed=0)
            rounds = (
                demo.SYNTHETIC_ROUNDS if arguments.rounds is None and not arguments.data else arguments.rounds
            )
            simulation = Simulation(Options(data, out, rounds=rounds, broker=arguments.broker), progress)
            if arguments.data:
                streams = {
                    part.label or "": part for part in sorted(simulation.test, key=lambda r: r.seconds)
                }
            else:
                streams = {label: demo_stream(label, seconds=30, seed=1) for label in DEMO_CLASSES}
            machines = demo.choose_machines(simulation, streams)
            facts = {} if arguments.data else demo.SYNTHETIC_FACTS
            fleet = stack.enter_context(simulation.fleet(demo.gateway_options(machines, **facts)))
            report = simulation.train(fleet)
        print(report.summary(out), *demo.await_models(fleet, report.model_version), "", sep="\n", flush=True)
        url = demo.open_page(fleet, machines, streams.get("healthy"))
        ending = "Ctrl-C ends the demo" if arguments.keep else "--keep leaves it running"
        print(f"The page of {machines[0].plant} is at {url} ({ending}).\n", flush=True)
        duration_s, endings = (None, [KeyboardInterrupt]) if arguments.keep else (arguments.duration, [])
        with Live(_table(machines), console=console) as live, suppress(*endings):
            demo.watch(fleet, machines, duration_s, lambda: live.update(_table(machines)))
    faults = [each for each in machines if each.new_to_plant and each.recording.label != "healthy"]
    plants = {each.plant for each in faults}
    right = plants - {each.plant for each in faults if not each.right}
    print(
        f"\n{len(right)} of {len(plants)} plants correctly diagnosed, live, a fault that they had never had."
    )
    return 0 if any(each.right for each in machines) else 1


def _table(machines: list["LiveMachine"]) -> "Table":
    from statistics import median

    from rich import box
    from rich.table import Table
    from rich.text import Text

    columns = "Plant", "True state", "Diagnosis", "Confidence", "Right", "Latency"
    caption = "* this plant has no recording of that state"
    table = Table(*columns, title="Live diagnosis", caption=caption, box=box.SIMPLE_HEAD, pad_edge=False)
    for each in machines:
        truth = each.recording.label or ""
        cells = [each.plant, truth + "*" * each.new_to_plant]
        if last := each.last:
            cells += [
                each.verdict,
                "" if last.confidence is None else f"{last.confidence:.0%}",
                f"{each.shown[truth]}/{each.shown.total()}",
                f"{median(each.latencies_ms):.1f} ms",
            ]
        table.add_row(*map(Text, cells), style="green" if each.right else "")
    return table
