"""The HTTP endpoints: /metrics, /healthz and /readyz."""

import socket
import threading
from collections.abc import Iterable
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server
from wsgiref.types import StartResponse, WSGIApplication

from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from stream_detect.config.kafka import MetricsSettings
from stream_detect.errors import UserError
from stream_detect.metrics.health import Health


class Ipv6Server(ThreadingWSGIServer):
    address_family = socket.AF_INET6


class QuietHandler(WSGIRequestHandler):
    timeout = 10  # a client that connects and says nothing must not hold a thread for ever

    def log_message(self, format: str, *args: Any) -> None:
        pass


def endpoints(registry: CollectorRegistry, health: Health) -> WSGIApplication:
    metrics: WSGIApplication = make_wsgi_app(registry)
    probes = {"/healthz": health.liveness_problem, "/readyz": health.readiness_problem}

    def application(environ: dict[str, Any], start_response: StartResponse) -> Iterable[bytes]:
        path = environ["PATH_INFO"]
        if path == "/metrics":
            return metrics(environ, start_response)
        if path not in probes:
            status, text = "404 Not Found", "try /metrics, /healthz or /readyz"
        elif problem := probes[path]():
            status, text = "503 Service Unavailable", problem
        else:
            status, text = "200 OK", "ok"
        start_response(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{text}\n".encode()]

    return application


def start(
    settings: MetricsSettings, application: WSGIApplication, setting: str = "metrics.listen"
) -> WSGIServer:
    """Serve on a thread of its own until the server's `shutdown` is called."""
    host, port = settings.address
    kind = Ipv6Server if ":" in host else ThreadingWSGIServer
    try:
        server = make_server(host, port, application, kind, QuietHandler)
    except OSError as error:
        raise UserError(
            f"cannot serve metrics on {settings.listen}: {error.strerror}. "
            f"Set {setting} to another HOST:PORT; port 0 picks a free one."
        ) from None
    threading.Thread(target=server.serve_forever, args=(0.1,), name="metrics", daemon=True).start()
    return server
