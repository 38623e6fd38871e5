import ssl
import time
from contextlib import ExitStack
from threading import Thread

import openai
import pytest
import tiny

import unprior
from unprior.server.auth import listen, url_of
from unprior.server.launcher import Server
from unprior.server.settings import ServerOptions


def pytest_configure(config):
    # The client says this of /v1/completions.
    config.addinivalue_line("filterwarnings", "ignore:deprecated$:DeprecationWarning")


class Served:
    """The real server on a free loopback port, and clients for it."""

    def __init__(self, stack, model, sampling=None, key=None, **options):
        options = ServerOptions(port=0, **options)
        listener = self.listener = stack.enter_context(listen(options, key))
        self.url, self.address = url_of(listener), listener.getsockname()
        self.server = Server(model, sampling or unprior.Sampling(), options, key)
        thread = Thread(target=self.server.run, args=[listener])
        thread.start()
        stack.callback(thread.join)
        stack.callback(self.server.stop)
        no_roots = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # the usual ones are slow to read
        self.http = stack.enter_context(
            openai.DefaultHttpxClient(
                base_url=self.url, trust_env=False, timeout=60, verify=no_roots
            )
        )
        self.client = openai.OpenAI(
            base_url=f"{self.url}/v1", api_key=key or "none", max_retries=0, http_client=self.http
        )

    def chat(self, prompt="The cat", *, stream=False, **fields):
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        return self.client.chat.completions.create(
            model="any", messages=messages, stream=stream, extra_body={"max_tokens": 12} | fields
        )

    def complete(self, prompt="The cat", *, stream=False, **fields):
        return self.client.completions.create(
            model="any", prompt=prompt, stream=stream, extra_body=fields
        )

    def endless(self, **fields):
        """A stream that takes many times longer than any test waits."""
        stream = self.complete(stream=True, max_tokens=4096, ignore_eos=True, **fields)
        next(stream)
        return stream

    def await_load(self, requests, samples, seconds=3):
        expected = {"status": "ok", "requests": requests, "samples": samples}
        deadline = time.monotonic() + seconds
        while (health := self.http.get("/health").json()) != expected:
            assert time.monotonic() < deadline, health
            time.sleep(0.01)


@pytest.fixture(scope="session")
def network():
    return tiny.network(max_position_embeddings=8192)


@pytest.fixture(scope="session")
def model(network):
    return unprior.Model(network, tiny.tokenizer())


@pytest.fixture(scope="module")
def served(model):
    with ExitStack() as stack:
        yield Served(stack, model)


@pytest.fixture
def serve(model):
    with ExitStack() as stack:
        yield lambda model=model, **options: Served(stack, model, **options)
