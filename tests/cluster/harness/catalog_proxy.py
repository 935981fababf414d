"""A REST catalog that passes requests on to a real one. It adds what hosted catalogs have, and their faults."""

import http.client
import json
import re
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self, TypeVar
from urllib.parse import parse_qs, unquote

from harness.catalog_faults import Answer, Fault, Hold, Respond, When, error
from harness.catalog_logins import ClientCredentials, Login, Request
from harness.catalog_server import Catalog
from harness.catalog_vending import Vendor
from harness.ports import free_address, split
from harness.waiting import eventually

F = TypeVar("F", bound=Fault)

BASE = "/api/catalog"
MOVED_BASE = "/api/moved"
CREDENTIALS_ENDPOINT = "GET /v1/{prefix}/namespaces/{namespace}/tables/{table}/credentials"
WAKE_INTERVAL = 0.05


@dataclass(frozen=True)
class Commit:
    """A request that adds a snapshot to a table of rows, with the catalog's own status for it."""

    body: dict[str, Any]
    status: int


class CatalogProxy:
    def __init__(self, catalog: Catalog, root: str | None = None) -> None:
        """New tables lie under the URL `root`, or else where the catalog puts them."""
        self.address = free_address()
        self.uri = f"http://{self.address}{BASE}"
        self.login = Login()
        self.vendor: Vendor | None = None
        # Seconds that each commit takes.
        self.commit_delay = 0.0
        self.commits: list[Commit] = []
        # The method and target of each request that the login refused.
        self.refused: list[str] = []
        self._catalog = catalog
        self._root = root
        self._warehouse: str | None = None
        self._overrides: dict[str, str] = {}
        self._routes = f"{BASE}/v1/"
        self._lock = threading.Lock()
        self._faults: list[tuple[str | None, Fault]] = []
        self._holds: list[Hold] = []
        self._server: ThreadingHTTPServer | None = None

    def config(self) -> dict[str, object]:
        """A node's `[catalogs.NAME]`."""
        warehouse = {"warehouse": self._warehouse} if self._warehouse else {}
        return {"uri": self.uri, **warehouse, **self.login.config(self.address)}

    def secrets(self) -> list[str]:
        return [*self.login.secrets, *(self.vendor.secrets if self.vendor else [])]

    def use_prefix(self, warehouse: str, prefix: str, moved: bool = False) -> None:
        """`config` demands the warehouse's name, and overrides `prefix`, and if `moved` also `uri`."""
        base = MOVED_BASE if moved else BASE
        self._warehouse = warehouse
        self._overrides = {"prefix": prefix, **({"uri": f"http://{self.address}{base}"} if moved else {})}
        self._routes = f"{base}/v1/{prefix}/"

    def inject(self, fault: F, operation: str | None = None) -> F:
        """The fault strikes the next commit that has none yet, or the next whose snapshot has that operation."""
        if isinstance(fault, Hold):
            self._holds.append(fault)
        with self._lock:
            self._faults.append((operation, fault))
        return fault

    def applied(self) -> int:
        """How many commits the catalog has accepted."""
        return sum(commit.status == 200 for commit in self.commits)

    def wait_commit(self) -> None:
        before = self.applied()
        eventually(lambda: self.applied() > before, "the catalog to accept a commit")

    @contextmanager
    def overtaking(self) -> Iterator[None]:
        """The block runs between a client's loading of its table and its commit's arrival."""
        hold = self.inject(Hold(When.BEFORE))
        hold.wait_struck()
        yield
        hold.release()

    def go_down(self) -> None:
        """Refuses new connections."""
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def come_up(self) -> None:
        self._server = _Server(split(self.address), lambda *connection: _Handler(self, *connection))
        threading.Thread(target=self._server.serve_forever, args=(WAKE_INTERVAL,), daemon=True).start()

    def serve(self, request: Request, respond: Respond) -> None:
        path, _, query = request.target.partition("?")
        login = self.login
        if isinstance(login, ClientCredentials) and path == (login.token_path or f"{BASE}/v1/oauth/tokens"):
            respond(login.issue(request))
        elif not login.admits(request):
            self.refused.append(f"{request.method} {request.target}")
            # A careless server repeats what it was given.
            respond(error(401, "NotAuthorizedException", f"not valid: {request.headers.get('authorization')}"))
        elif path == f"{BASE}/v1/config":
            respond(self._describe(query))
        elif not path.startswith(self._routes):
            respond(error(400, "BadRequestException", f"{path} is not under {self._routes}"))
        else:
            self._serve_route(request, request.target.removeprefix(self._routes), respond)

    def __enter__(self) -> Self:
        self.come_up()
        return self

    def __exit__(self, *_: object) -> None:
        for hold in self._holds:
            hold.abandon()
        self.go_down()

    def _describe(self, query: str) -> Answer:
        if self._warehouse and parse_qs(query).get("warehouse") != [self._warehouse]:
            return error(404, "NoSuchWarehouseException", f"there is no such warehouse: {query}")
        status, config = self._forward("GET", "config")
        # Nessie names its own address, which would lead clients round the proxy.
        config["overrides"].pop("uri", None)
        if self._overrides:
            config["defaults"]["prefix"] = "overridden"
            config["overrides"].update(self._overrides)
        if self.vendor and CREDENTIALS_ENDPOINT not in config["endpoints"]:
            config["endpoints"].append(CREDENTIALS_ENDPOINT)
        return status, config

    def _serve_route(self, request: Request, route: str, respond: Respond) -> None:
        body = json.loads(request.body) if request.body else None
        if self.vendor and route.endswith("/credentials"):
            status, table = self._forward("GET", route.removesuffix("/credentials"))
            respond((status, {"storage-credentials": _vend(self.vendor, table)} if status == 200 else table))
            return
        if body and _adds_rows(route, body):
            self._commit(route, body, respond)
            return
        creation = re.fullmatch(r"namespaces/([^/]+)/tables", route)
        if creation and body and self._root and not body.get("location"):
            namespace = re.sub(r"\W", "/", unquote(creation[1]))
            body["location"] = f"{self._root}/{namespace}/{body['name']}"
        status, answer = self._forward(request.method, route, body)
        wants_credentials = "vended-credentials" in request.headers.get("x-iceberg-access-delegation", "")
        # The answer to an update has no place for credentials.
        is_loaded = status == 200 and "metadata" in (answer or {}) and (creation or request.method == "GET")
        if self.vendor and wants_credentials and is_loaded:
            answer["storage-credentials"] = _vend(self.vendor, answer)
            answer["config"] = answer["storage-credentials"][0]["config"]
        respond((status, answer))

    def _commit(self, route: str, body: dict[str, Any], respond: Respond) -> None:
        def forward() -> Answer:
            time.sleep(self.commit_delay)
            status, answer = self._forward("POST", route, body)
            self.commits.append(Commit(body, status))
            return status, answer

        if fault := self._take_fault(body):
            fault.play(forward, respond)
        else:
            respond(forward())

    def _take_fault(self, body: dict[str, Any]) -> Fault | None:
        operations = [update["snapshot"]["summary"]["operation"] for update in body["updates"] if "snapshot" in update]
        with self._lock:
            for index, (operation, fault) in enumerate(self._faults):
                if operation is None or operation in operations:
                    del self._faults[index]
                    return fault
        return None

    def _forward(self, method: str, route: str, body: object = None) -> tuple[int, Any]:
        with closing(http.client.HTTPConnection(self._catalog.address)) as catalog:
            encoded = None if body is None else json.dumps(body)
            catalog.request(method, f"{self._catalog.path}/v1/{route}", encoded, {"Content-Type": "application/json"})
            reply = catalog.getresponse()
            text = reply.read().decode()
        try:
            return reply.status, json.loads(text) if text else None
        except ValueError:
            return error(reply.status, "ServerError", text)


def _adds_rows(route: str, body: dict[str, Any]) -> bool:
    actions = [update["action"] for update in body.get("updates", []) if isinstance(update, dict)]
    return "add-snapshot" in actions and not route.endswith("_dead_letters")


def _vend(vendor: Vendor, table: dict[str, Any]) -> list[dict[str, object]]:
    location = table["metadata"]["location"]
    return [{"prefix": location, "config": vendor.vend(location)}]


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    """Serves one request on each connection."""

    def __init__(self, proxy: CatalogProxy, *connection: Any) -> None:
        self._proxy = proxy
        # The client may hang up at any time.
        with suppress(OSError, http.client.HTTPException):
            super().__init__(*connection)

    def _serve(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        self._proxy.serve(Request(self.command, self.path, headers, body), self._respond)

    do_DELETE = do_GET = do_HEAD = do_POST = _serve

    def _respond(self, answer: Answer | None) -> None:
        # A fault goes on with its commit even if the client has gone.
        with suppress(OSError):
            if answer is None:
                self.connection.shutdown(socket.SHUT_RDWR)
                return
            status, document = answer
            body = b"" if document is None else json.dumps(document).encode()
            self.send_response_only(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)
