"""Serves a Git repository, a Python index and an npm registry on loopback, over TLS.

Prints its port, and answers 401 to a request that lacks the token.
"""

import functools
import http.server
import io
import json
import ssl
import subprocess
import tarfile
import zipfile
from pathlib import Path


class Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def send_head(self):
        if self.path.startswith("/private") and self.headers["X-Token"] != "s3cret":
            return self.send_error(401)
        return super().send_head()

    def log_message(self, *_):
        pass


server = http.server.ThreadingHTTPServer(
    ("127.0.0.1", 0), functools.partial(Handler, directory="site")
)
port = server.server_address[1]
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("server.pem")
server.socket = context.wrap_socket(server.socket, server_side=True)

site = Path("site/private")
(site / "simple/greet").mkdir(parents=True)
(site / "hello").write_text("hello\n")
Path("site/public").write_text("public\n")

with zipfile.ZipFile(site / "simple/greet/greet-1-py3-none-any.whl", "w") as wheel:
    wheel.writestr("greet.py", "print('from pip')")
    wheel.writestr("greet-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: greet\nVersion: 1\n")
    wheel.writestr(
        "greet-1.dist-info/WHEEL",
        "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    )
    wheel.writestr("greet-1.dist-info/RECORD", "")

package = {"name": "greet", "version": "1.0.0"}
with tarfile.open(site / "greet.tgz", "w:gz") as tar:
    for name, text in {
        "package.json": json.dumps(package),
        "index.js": "console.log('from npm')",
    }.items():
        entry = tarfile.TarInfo(f"package/{name}")
        entry.size = len(text)
        tar.addfile(entry, io.BytesIO(text.encode()))
package["dist"] = {"tarball": f"https://localhost:{port}/private/greet.tgz"}
(site / "greet").write_text(
    json.dumps({"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": package}})
)

subprocess.run(
    "git init -q source && cd source && echo from git > file && git add file"
    " && git -c user.name=test -c user.email=test@example.test commit -qm test"
    " && git clone -q --bare . ../site/private/r.git"
    " && git -C ../site/private/r.git update-server-info",
    shell=True,
    check=True,
    env={"PATH": "/usr/local/bin:/usr/bin:/bin"},
)

print(port, flush=True)
server.serve_forever()
