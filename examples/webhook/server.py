"""An interpreter webhook for the RenderFarm of ../interpreters. Usage: server.py CERTIFICATE KEY [PORT]."""

import base64
import json
import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


def answer(request: dict[str, Any]) -> dict[str, Any]:
    """The fields of the response. They must depend on nothing but the request, since they are cached."""
    farm = request["object"]
    spec, status = farm["spec"], farm.get("status", {})
    container = spec["worker"]["spec"]["containers"][0]
    match request["operation"]:
        case "InterpretReplica":
            needs = {"resourceRequest": container.get("resources", {}).get("requests", {})}
            return {"replicas": spec["workers"], "replicaRequirements": needs}
        case "ReviseReplica":
            return setting("/spec/workers", request["replicas"])
        case "InterpretDependency":
            names = [
                it["configMapRef"]["name"] for it in container.get("envFrom", []) if "configMapRef" in it
            ]
            config_map = {"apiVersion": "v1", "kind": "ConfigMap", "namespace": request["namespace"]}
            return {"dependencies": [config_map | {"name": name} for name in names]}
        case "Retain":
            seat = request["observedObject"]["spec"].get("licenseSeat")
            return setting("/spec/licenseSeat", seat) if seat else {}
        case "InterpretStatus":
            return {"rawStatus": {"busy": status.get("busy", 0)}}
        case "InterpretHealth":
            return {"healthy": status.get("busy", 0) == spec["workers"]}
        case "AggregateStatus":
            reports = [item.get("status", {}) for item in request.get("aggregatedStatus", [])]
            return setting("/status", {"busy": sum(report.get("busy", 0) for report in reports)})
    return refusal("this operation is not implemented")


def setting(path: str, value: Any) -> dict[str, Any]:
    patch = json.dumps([{"op": "add", "path": path, "value": value}])
    return {"patchType": "JSONPatch", "patch": base64.b64encode(patch.encode()).decode()}


def refusal(message: str) -> dict[str, Any]:
    return {"successful": False, "status": {"code": 400, "message": message}}


class Handler(BaseHTTPRequestHandler):
    """Answers each ResourceInterpreterContext with another."""

    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        context = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = context.pop("request")
        try:
            fields = answer(request)
        except LookupError as error:
            fields = refusal(f"the RenderFarm lacks {error}")
        body = json.dumps(
            context | {"response": {"uid": request["uid"], "successful": True} | fields}
        ).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*sys.argv[1:3])
    with ThreadingHTTPServer(("127.0.0.1", int(sys.argv[3]) if sys.argv[3:] else 9443), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        server.serve_forever()
