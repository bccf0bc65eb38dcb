"""A private CA and what it signs, made with openssl."""

import subprocess

KEYS = {
    "ec": ["ec", "-pkeyopt", "ec_paramgen_curve:P-256"],
    "p384": ["ec", "-pkeyopt", "ec_paramgen_curve:P-384"],
    "rsa": ["rsa:2048"],
}
LOOPBACK = "DNS:localhost,DNS:collector.test,IP:127.0.0.1,IP:::1,IP:10.0.2.100"


class Certificate:
    def __init__(self, folder, name, issuer=None, names=None, key="ec", days=30, digest="sha256"):
        """With no `names` it is a CA. Its file also holds any issuers below the root."""
        self.folder, self.issuer = folder, issuer
        self.path, self.key = folder / f"{name}.pem", folder / f"{name}.key"
        extension = f"subjectAltName={names}" if names else "basicConstraints=critical,CA:TRUE"
        request = ["req", "-new", "-newkey", *KEYS[key], "-nodes", "-keyout", self.key]
        signer = ["-CA", issuer.path, "-CAkey", issuer.key] if issuer else ["-key", self.key]
        text = b""
        for words in (
            [*request, "-subj", f"/CN={name}", "-addext", extension],
            ["x509", "-req", "-copy_extensions", "copy", "-days", str(days), f"-{digest}", *signer],
        ):
            run = subprocess.run(["openssl", *words], input=text, capture_output=True, check=True)
            text = run.stdout
        self.path.write_bytes(
            text + (issuer.path.read_bytes() if issuer and issuer.issuer else b"")
        )

    def sign(self, name, names=LOOPBACK, **options):
        return Certificate(self.folder, name, self, names, **options)


class Authority:
    def __init__(self, folder):
        self.ca = Certificate(folder, "ca")
        self.server, self.client = self.ca.sign("server"), self.ca.sign("client", "DNS:device")
        self.trust = ["--tls-ca", self.ca.path]
        self.identity = ["--tls-cert", self.client.path, "--tls-key", self.client.key]
