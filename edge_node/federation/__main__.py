"""`python -m edge_node.federation CONFIG`, as the gateway runs it. It ends when its standard input does."""

import contextlib
import logging
import sys
import threading
from pathlib import Path

from edge_node.children import end_with_gateway
from edge_node.config import EdgeConfig
from protocol.errors import InputError
from protocol.files import load_settings
from protocol.logs import log_to_stderr


def main() -> None:
    log_to_stderr()
    end_with_gateway()
    from edge_node.federation.orders import keep_schedule
    from edge_node.federation.participant import take_part
    from edge_node.federation.trainer import StoreTrainer
    from edge_node.store import Store

    try:
        config = load_settings(Path(sys.argv[1]), EdgeConfig)
        if membership := config.federation:
            threading.Thread(target=keep_schedule, args=[membership.folder], daemon=True).start()
            take_part(membership, StoreTrainer(membership, Store(config.data_dir)))
    except (InputError, OSError) as error:
        logging.getLogger(__package__).error("%s", error)
        sys.exit(2)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
