"""Verifies and handles Hookwheel's batches. It needs only Python 3.

    SECRET=$(hookwheel endpoint secret warehouse) python3 batch-receiver.py 3000
"""

import base64
import hashlib
import hmac
import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

SECRET = os.environ["SECRET"].encode()
MAX_BODY = 64 << 20
handled = set()  # Keep these in your database, in the transaction that does the work.


def handle(event_type, body):
    """Does the work for one event. If it raises, Hookwheel retries that event."""
    print(event_type, body["order"], flush=True)


def verify(header, body):
    parts = [part.partition("=") for part in header.split(",")]
    t = next((value for name, _, value in parts if name == "t"), "")
    if not (t.isdecimal() and len(t) <= 12) or abs(time.time() - int(t)) > 300:
        return False
    want = hmac.new(SECRET, t.encode() + b"." + body, hashlib.sha256).hexdigest()
    return any(name == "v1" and hmac.compare_digest(value.encode(), want.encode()) for name, _, value in parts)


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        length = int(self.headers.get("Content-Length", 0))
        if not 0 <= length <= MAX_BODY:
            return self.answer(413, {})
        body = self.rfile.read(length)
        if not verify(self.headers.get("Retryx-Signature", ""), body):
            return self.answer(401, {})

        failed = []
        for event in json.loads(body)["events"]:
            if event["delivery_id"] in handled:
                continue
            try:
                handle(event["type"], event["json"] if "json" in event else base64.b64decode(event["body_base64"]))
                handled.add(event["delivery_id"])
            except Exception as error:
                print("failed:", event["id"], repr(error), file=sys.stderr)
                failed.append(event["delivery_id"])
        self.answer(200, {"failed": failed})

    def answer(self, status, document):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


server = HTTPServer(("127.0.0.1", int(sys.argv[1])), Receiver)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
