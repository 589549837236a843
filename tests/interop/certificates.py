"""A certificate authority made with the openssl command, as an operator's would be."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from cluster import HOST

ELLIPTIC = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
RSA = ["-newkey", "rsa:2048"]


@dataclass
class Identity:
    certificate: str
    key: str


class Authority:
    def __init__(self, directory):
        self.directory = Path(directory)
        self.directory.mkdir()
        usage = ["-addext", "keyUsage=critical,keyCertSign"]
        self.own = self._request("ca", f"/CN={self.directory.name}", *ELLIPTIC, *usage)
        self.file = self.own.certificate

    def server(self):
        return self._issue("node", "/CN=node", *RSA, "-addext", f"subjectAltName=IP:{HOST}")

    def client(self, name):
        """Its principal is `User:CN=name,O=Example`."""
        usage = ["-addext", "extendedKeyUsage=clientAuth"]
        return self._issue(name, f"/O=Example/CN={name}", *ELLIPTIC, *usage)

    def _issue(self, name, subject, *options):
        issuer = ["-CA", self.own.certificate, "-CAkey", self.own.key]
        leaf = ["-addext", "basicConstraints=critical,CA:FALSE"]
        return self._request(name, subject, *issuer, *leaf, *options)

    def _request(self, name, subject, *options):
        made = Identity(f"{self.directory}/{name}.pem", f"{self.directory}/{name}.key")
        command = ["openssl", "req", "-x509", "-nodes", "-subj", subject, *options]
        command += ["-out", made.certificate, "-keyout", made.key]
        subprocess.run(command, check=True, capture_output=True)
        return made
