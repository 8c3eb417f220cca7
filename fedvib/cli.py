"""The `fedvib` command. Only the chosen command's module is imported, so that the others cost nothing."""

import argparse
import importlib
import os
import signal
import sys

from protocol.errors import InputError

COMMANDS = {
    "demo": "train a small federation, then watch it diagnose live streams",
    "simulate": "train a whole federation on this machine",
    "diagnose": "diagnose a recording, or every row of a manifest",
    "evaluate": "score a model on a manifest",
    "edge": "run a plant's gateway",
    "check": "test a gateway's config, brokers, InfluxDB and sensors",
    "cases": "list, acknowledge, shelve and close cases",
    "label": "mark a past stretch of time with what was found",
    "recordings": "import and export labelled recordings",
    "models": "list, approve and roll back models",
    "train": "train on this gateway's labels alone",
    "backup": "copy a gateway's store to one file",
    "restore": "bring a gateway's store back from a backup",
    "enrol": "make keys, join a federation, admit and remove plants",
    "job": "start, schedule or stop the federation's training",
    "status": "show the federation's job, and what it is waiting for",
    "aggregator": "run the cloud aggregator",
    "replay": "publish recordings as live sensors",
    "dataset": "write the manifest for a public data set",
    "reproduce": "rerun a paper's experiments",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="fedvib", description="Federated machinery fault diagnosis.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    # Numerical libraries read these once, on import. Windows are small, so more threads only spin.
    for library in ("OPENBLAS", "MKL"):
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for name, summary in COMMANDS.items():
            command = commands.add_parser(name, help=summary)
            if sys.argv[1:2] == [name]:
                module = importlib.import_module(f"fedvib.commands.{name}")
                command.description = module.__doc__
                module.add_arguments(command)
        arguments = parser.parse_args()
        sys.exit(module.run(arguments))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (InputError, OSError) as error:
        print(f"fedvib: {error}", file=sys.stderr)
        sys.exit(2)
    except UnicodeEncodeError as error:
        print(f"fedvib: {error.object[:80]!a} is not UTF-8 text", file=sys.stderr)
        sys.exit(2)
    except ModuleNotFoundError as error:
        sys.exit(f"fedvib: this command needs {error.name}, which this installation leaves out")
    except KeyboardInterrupt:
        sys.exit(130)
