"""The real UM-Bridge server, on a loopback port that it prints."""

import math
import os
import socket
import time

import umbridge
from aiohttp import web


class Line(umbridge.Model):
    def get_input_sizes(self, config):
        return [1, 1]

    def get_output_sizes(self, config):
        return [len(config.get("t", [0]))]

    def supports_evaluate(self):
        return True

    def __call__(self, vectors, config):
        (k,), (x,) = vectors
        match k:
            case -1:
                raise RuntimeError("diverged")
            case -2:
                return [[math.nan]]
            case -3:
                time.sleep(0.7)
            case -4:
                time.sleep(600)
            case -5:
                os._exit(1)
        return [[k * x + t + len(config.get("fuel", "")) for t in config.get("t", [0])]]


if __name__ == "__main__":
    # serve_models would listen on every interface.
    listener, serve = socket.create_server(("127.0.0.1", 0)), web.run_app
    web.run_app = lambda app, port: serve(app, sock=listener, print=None)
    print(listener.getsockname()[1], flush=True)  # noqa: T201
    umbridge.serve_models([Line("forward")])
