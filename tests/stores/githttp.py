"""Serves a folder of git repositories on loopback: `githttp.py FOLDER PORT TOKEN`.

It is `git http-backend` behind a check of the password. A file `REPOSITORY/answer-once` that
holds a status makes it give that answer to the next request.
"""

import base64
import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        body = self._body()
        path, _, query = self.path.partition("?")
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        if login.decode().partition(":")[2] != self.server.token:
            return self._answer(401, {"WWW-Authenticate": 'Basic realm="git"'})
        once = Path(self.server.folder + path.removesuffix("/info/refs"), "answer-once")
        if once.exists():
            status = int(once.read_text())
            once.unlink()
            return self._answer(status, {})
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": self.server.folder,
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REMOTE_USER": "tester",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "CONTENT_LENGTH": str(len(body)),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        done = subprocess.run(
            ["git", "http-backend"], input=body, env=variables, capture_output=True
        )
        top, _, content = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in top.decode().splitlines())
        return self._answer(int(headers.pop("Status", "200")[:3]), headers, content)

    do_POST = do_GET

    def log_message(self, *_):
        pass

    def _body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def _answer(self, status, headers, content=b""):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Handler)
    server.folder, server.token = sys.argv[1], sys.argv[3]
    server.serve_forever()
