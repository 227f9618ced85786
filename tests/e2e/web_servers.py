"""Servers that run by themselves, for real clients: nginx, and git's own behind HTTPS."""

import base64
import contextlib
import http.server
import socket
import subprocess
import threading
from types import SimpleNamespace

from machine import wait_until
from network import SERVER

PAGE = "hello from nginx\n"

NGINX = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path tmp;
    fastcgi_temp_path tmp;
    proxy_temp_path tmp;
    scgi_temp_path tmp;
    uwsgi_temp_path tmp;
    default_type text/plain;
    gzip on;
    gzip_min_length 1;
    gzip_types text/plain;
    server {{
        listen {address}:80;
        listen {address}:443 ssl http2;
        ssl_certificate {certificate};
        ssl_certificate_key {key};
        ssl_protocols TLSv1.2 TLSv1.3;
        root files;
        location /echo {{ return 200 "got $http_authorization\\n"; }}
        location /upload {{ dav_methods PUT; client_max_body_size 0; }}
    }}
}}
"""


def start_nginx(network):
    """Serves every name on ports 80 and 443. Returns the folder of its files, with docs/page."""
    folder = network.caller.folder / "nginx"
    for name in ("files/docs", "files/upload"):
        (folder / name).mkdir(parents=True)
    (folder / "files/docs/page").write_text(PAGE)
    keys = {"certificate": network.certificates.path("good"), "key": network.certificates.key}
    (folder / "nginx.conf").write_text(NGINX.format(address=SERVER, **keys))
    process = subprocess.Popen(["/usr/sbin/nginx", "-p", folder, "-c", "nginx.conf"])
    network.cleanup.callback(process.wait)
    network.cleanup.callback(process.kill)

    def is_listening():
        assert process.poll() is None, "nginx did not start"
        with socket.socket() as probe:
            return probe.connect_ex((SERVER, 443)) == 0

    wait_until(is_listening, "nginx")
    return folder / "files"


class GitHandler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if self.headers["Authorization"] != self.server.authorization:
            self.answer(401, b"WWW-Authenticate: Basic realm=git", b"")
            return
        path, _, query = self.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": self.server.folder,
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers["Git-Protocol"] or "",
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
        }
        output = subprocess.check_output(["git", "http-backend"], input=body, env=variables)
        self.answer(200, *output.split(b"\r\n\r\n", 1))

    do_POST = do_GET

    def answer(self, status, fields, body):
        self.wfile.write(
            b"HTTP/1.1 %d -\r\n%s\r\nContent-Length: %d\r\n\r\n%s"
            % (status, fields, len(body), body)
        )


def start_git_server(network, login=None):
    """Serves /repo, which has the file `page`, on port 443. `login` is USER:PASSWORD."""
    folder = network.caller.folder / "git"
    (folder / "repo").mkdir(parents=True)
    (folder / "repo/page").write_text(PAGE)
    script = "git init -qb main; git add .; git -c user.name=a -c user.email=a@a.test commit -qm a"
    subprocess.run(["sh", "-ec", script], cwd=folder / "repo", env={}, check=True)
    listener = network.listen(443).socket
    listener.settimeout(None)
    tls = network.certificates.server()
    authorization = login and f"Basic {base64.b64encode(login.encode()).decode()}"
    settings = SimpleNamespace(folder=str(folder), authorization=authorization)

    def serve():
        with contextlib.suppress(OSError):
            while True:
                with tls.wrap_socket(listener.accept()[0], server_side=True) as connection:
                    GitHandler(connection, None, settings)

    threading.Thread(target=serve, daemon=True).start()
    network.cleanup.callback(listener.shutdown, socket.SHUT_RDWR)
