"""Where a broker is, and how we prove to each other who we are."""

import os
import ssl
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import unquote, urlsplit

import msgspec

from flowpath_edge.errors import FlowPathError

PORTS = {"mqtt": 1883, "mqtts": 8883}
USERNAME_VARIABLE, PASSWORD_VARIABLE = "FLOWPATH_MQTT_USERNAME", "FLOWPATH_MQTT_PASSWORD"
# The name of the password among a systemd unit's credentials.
CREDENTIAL = "mqtt-password"


class Address(NamedTuple):
    scheme: str
    host: str
    port: int
    username: str | None

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"


class Broker(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """With the protocol "auto", MQTT 5 is tried first and 3.1.1 next."""

    url: str = "mqtt://127.0.0.1:1883"
    username: str | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    protocol: Literal["auto", "5", "3.1.1"] = "auto"

    def address(self) -> Address:
        """Read the URL. No error repeats it, since it may hold a password."""
        if ":" in self.url.split("://")[-1].rpartition("@")[0]:
            raise FlowPathError(
                "The broker's URL holds a password, which every user of this machine could read. "
                f"Put it in {PASSWORD_VARIABLE}, or in a file that password_file names."
            )
        try:
            parts = urlsplit(self.url)
            port = PORTS[parts.scheme] if parts.port is None else parts.port
            if parts.scheme in PORTS and parts.hostname and port and parts.path in ("", "/"):
                parts.hostname.encode("idna")
                return Address(parts.scheme, parts.hostname, port, unquote(parts.username or ""))
        except (ValueError, KeyError):
            pass
        raise FlowPathError(
            "The broker's URL is not valid. Write it as mqtt://host:port, or as "
            "mqtts://host:port for TLS."
        )

    def login(self) -> tuple[str | None, str | None]:
        """Return the user name and the password. A file is read anew each time."""
        username = self.address().username or self.username or os.environ.get(USERNAME_VARIABLE)
        password, file = os.environ.get(PASSWORD_VARIABLE), self.password_file
        if not (file or password) and (folder := os.environ.get("CREDENTIALS_DIRECTORY")):
            file = Path(folder, CREDENTIAL) if Path(folder, CREDENTIAL).exists() else None
        if file:
            try:
                password = file.read_text("utf-8-sig").rstrip("\r\n")
            except (OSError, UnicodeError) as error:
                cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
                raise FlowPathError(
                    f"The password file {file} cannot be read: {cause}. Check its path and mode."
                ) from None
        if password and not username:
            raise FlowPathError(
                "There is a password for the broker, but no user name. Set username under "
                f"[broker] in the config, or {USERNAME_VARIABLE}."
            )
        return username or None, password or None

    def tls(self) -> ssl.SSLContext | None:
        """Return a context that checks the broker's certificate and name, or None for mqtt://."""
        files = [str(file) for file in (self.ca_file, self.cert_file, self.key_file) if file]
        if self.address().scheme == "mqtt":
            if files:
                raise FlowPathError(
                    "The config names certificates, but an mqtt:// connection is not encrypted. "
                    "Begin the broker's URL with mqtts://."
                )
            return None
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if identity := self.cert_file or self.key_file:
                context.load_cert_chain(identity, self.key_file, password="")
        except OSError as error:
            raise FlowPathError(
                f"The TLS files ({', '.join(files)}) cannot be used: {error}. Give readable PEM "
                "files, and a key that fits the certificate and has no passphrase."
            ) from error
        return context
