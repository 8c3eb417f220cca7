import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

from edge_node.outputs.couriers import WebhookCourier
from edge_node.store import Store


def test_changes_that_a_webhook_refuses_are_a_trouble_and_wait_until_it_is_mended(tmp_path):
    answers, taken = [400], []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body, answer = self.rfile.read(int(self.headers["Content-Length"])), answers[-1]
            taken.extend([body] * (answer == 204))
            self.send_response(answer)
            self.end_headers()

    def wait(condition):
        deadline = time.monotonic() + 30
        while not condition() and time.monotonic() < deadline:
            time.sleep(0.02)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        courier = WebhookCourier(Store(tmp_path).outbox, f"http://127.0.0.1:{server.server_port}/")
        courier.put(b"1")
        courier.put(b"2")
        courier.start()
        wait(lambda: courier.trouble)
        trouble = courier.trouble
        answers.append(204)
        wait(lambda: not courier.trouble)
        courier.stopping.set()
        server.shutdown()
    assert (trouble, taken, courier.trouble) == ("HTTP Error 400: Bad Request", [b"1", b"2"], None)
