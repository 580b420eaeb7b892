"""Listening for requests."""

import ipaddress
import os
import socket
from pathlib import Path

import uvicorn

from watchtime.errors import InputError
from watchtime.progress import logger
from watchtime.serving.repository import Repository
from watchtime.serving.service import Service

_IDLE_SECONDS = 75  # longer than load balancers keep a connection, so that it is never closed under a request


class Server:
    """A model, or a folder of numbered versions, on a socket. Port 0 takes any free port, which `url` then names."""

    def __init__(
        self,
        model: str | Path,
        *,
        host: str = "127.0.0.1",
        port: int = 8000,
        name: str | None = None,
        token: str | None = None,
        strength: float = 1.0,
        max_body: int = 16 << 20,
        keep: int = 3,
        poll: float = 1.0,
    ) -> None:
        root = Path(os.path.normpath(Path(model).expanduser().absolute()))  # links stay links: they may be repointed
        self.name, self._poll = root.name if name is None else name, poll
        if not self.name or "/" in self.name:
            raise InputError(f"The name {self.name!r} cannot stand in a URL. Choose one with --name, with no slash.")
        if token is not None and (not token or token != token.strip()):
            raise InputError("The token is empty, or has spaces around it. Give the secret itself, or no token.")
        self.repository = Repository(root, keep)
        app = Service(self.repository, self.name, strength, max_body, token).app()
        self._socket = _listen(host, port)
        address, port = self._socket.getsockname()[:2]
        self.url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        if token is None and not ipaddress.ip_address(address).is_loopback:
            logger.warning("There is no token, so anyone who can reach %s can score and set the strength.", self.url)
        config = uvicorn.Config(
            app,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_IDLE_SECONDS,
            timeout_graceful_shutdown=10,
        )
        self._uvicorn = uvicorn.Server(config)

    def run(self) -> None:
        """Serve until a signal or `stop`. Requests that have begun are answered first."""
        logger.info("Serving %r, version %s, at %s", self.name, self.repository.catalogue.newest.number, self.url)
        with self._socket, self.repository.watched(self._poll):
            self._uvicorn.run([self._socket])

    def stop(self) -> None:
        """Make `run` return, from another thread."""
        self._uvicorn.should_exit = True


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms for an acknowledgement
    return listener
