"""A loopback server with the OpenAI API, and a toy model behind it."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

KEY = "a-key-for-tests"
WORDS = np.array(["ash", "birch", "cedar", "dune", "elm", "fern", "gorse", "heath"])
CHANCES = np.array([0.6, 0.15, 0.11, 0.04, 0.04, 0.03, 0.02, 0.01])


def toy_reply(body):
    """Each word shifts which is likeliest next. It knows temperature, top-k and XTC."""
    random, words, logprobs, last = np.random.default_rng(body.get("seed")), [], [], 0
    for _ in range(body["max_tokens"]):
        chances = CHANCES ** (1 / (body["temperature"] or 0.01))
        chances[body.get("top_k") or len(chances) :] = 0
        eligible = (chances / chances.sum() >= body.get("xtc_threshold", 0.1)).sum()
        if random.random() < body.get("xtc_probability", 0):
            chances[: eligible - 1] = 0
        rank = random.choice(len(chances), p=chances / chances.sum())
        last = (last + 1 + rank) % len(WORDS)
        words.append(WORDS[last])
        logprobs.append({"token": "", "logprob": np.log(CHANCES[rank])})
    choice = {"message": {"content": " ".join(words)}, "finish_reason": "stop"}
    return {"choices": [choice | {"logprobs": {"content": logprobs}}]}


class Toy(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.headers.append(self.headers)
        self.answer(200, {"data": [{"id": name} for name in self.server.models]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        self.answer(*self.server.respond(body))

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class ToyServer(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, *_):
        """A client that timed out has hung up."""


@contextmanager
def serving():
    with ToyServer(("127.0.0.1", 0), Toy) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.models, server.headers, server.bodies = ["toy"], [], []
        server.respond = lambda body: (200, toy_reply(body))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
