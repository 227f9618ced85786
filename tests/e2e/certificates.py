"""A CA for the tests' servers, and good and bad certificates."""

import ssl
import subprocess

NAMES = "DNS:api.test,DNS:web.test,DNS:other.test,DNS:localhost,IP:127.0.0.2"
NEW_KEY = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")


class Certificates:
    """A server can show "good", "expired", "misnamed" or "untrusted". All have one key."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder = folder
        self.authority = folder / "ca.pem"
        self.key = folder / "server.key"
        for name in ("ca", "stranger"):
            files = ("-keyout", f"{name}.key", "-out", f"{name}.pem")
            usage = ("-addext", "keyUsage=keyCertSign")
            self.openssl("req", "-x509", *NEW_KEY, "-subj", f"/CN=test {name}", *usage, *files)
        self.openssl("req", *NEW_KEY, "-subj", "/CN=server", "-keyout", self.key, "-out", "request")
        self.issue("good")
        self.issue("expired", days=0)
        self.issue("misnamed", names="DNS:elsewhere.test")
        self.issue("untrusted", issuer="stranger")

    def openssl(self, *arguments):
        return subprocess.run(
            ["openssl", *arguments], cwd=self.folder, check=True, capture_output=True, text=True
        ).stdout

    def issue(self, kind, issuer="ca", names=NAMES, days=2):
        (self.folder / "extensions").write_text(f"subjectAltName={names}\n")
        signer = ("-CA", f"{issuer}.pem", "-CAkey", f"{issuer}.key", "-days", str(days))
        files = ("-in", "request", "-extfile", "extensions", "-out", self.path(kind))
        self.openssl("x509", "-req", *signer, *files)

    def path(self, kind):
        return self.folder / f"{kind}.pem"

    def hashed_name(self):
        """The CA's name in a folder such as /etc/ssl/certs."""
        return self.openssl("x509", "-in", self.authority, "-noout", "-hash").strip() + ".0"

    def server(self, kind="good"):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.path(kind), self.key)
        return context

    def client(self):
        return ssl.create_default_context(cafile=self.authority)
