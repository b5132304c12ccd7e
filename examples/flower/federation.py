"""Trains across a real SuperLink and three SuperNodes on loopback, with TLS and node keys.

Run it with fmlm[flower] installed:

    python examples/flower/federation.py [FOLDER]

In a real federation each of these processes is on another machine; docs/flower.md has the steps.
"""

import datetime
import ipaddress
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import fmlm
from fmlm.federated import public_key

APP = Path(__file__).resolve().parent / "app"
HOST = "127.0.0.1"
LOADER = """import numpy as np

def load():
    with np.load({path!r}) as rows:
        return rows["X"], rows["y"]
"""


class Federation:
    """A SuperLink and its SuperNodes. Their keys, state and logs are in `folder`."""

    def __init__(self, folder):
        self.folder = Path(folder).resolve()
        self.processes = {}
        self.address = f"{HOST}:{free_port()}"
        self.environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "FLWR_HOME": str(self.folder / "home"),
            "FLWR_TELEMETRY_ENABLED": "0",
            "FLWR_DISABLE_UPDATE_CHECK": "1",
            "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
            "FLWR_SUPEREXEC_TASK_POLL_INTERVAL": "0.3",
        }
        (self.folder / "home").mkdir(parents=True)
        write_certificate(self.folder)
        (self.folder / "home/config.toml").write_text(
            f'[superlink]\ndefault = "link"\n[superlink.link]\naddress = "{self.address}"\n'
            f"root-certificates = {json.dumps(str(self.folder / 'link.crt'))}\n"
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for name in list(self.processes)[::-1]:
            self.kill(name)

    def start_link(self):
        port = self.address.partition(":")[2]
        link = self._start(
            "link",
            *("flower-superlink", "--host", HOST, "--port", port, "--enable-supernode-auth"),
            *("--ssl-ca-certfile", "link.crt", "--ssl-certfile", "link.crt"),
            *("--ssl-keyfile", "link.key", "--database", "link.db"),
            "--disable-runtime-dependency-installation",
        )
        deadline = time.monotonic() + 120
        while link.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection((HOST, port)):
                return
            time.sleep(0.2)
        raise RuntimeError(f"the SuperLink did not start:\n{self.log('link')}")

    def add_site(self, name, X, y, register=True):
        """The owner writes a loader and makes a key. The coordinator registers the public half."""
        np.savez(self.folder / f"{name}.npz", X=X, y=y)
        (self.folder / f"{name}.py").write_text(LOADER.format(path=f"{self.folder / name}.npz"))
        write_node_key(self.folder / name)
        if register:
            self.flwr("supernode", "register", f"{name}.pub", "link", "--name", name)

    def share_noise(self, names):
        """Each owner makes a key, and hands its public half to the other owners."""
        keys = {name: self.folder / f"{name}.secret" for name in names}
        peers = ",".join(public_key(path) for path in keys.values())
        return {name: {"key": str(path), "peers": peers} for name, path in keys.items()}

    def start_node(self, name, **limits):
        config = {"loader": f"{self.folder / name}.py:load", **limits}
        (self.folder / f"{name}.toml").write_text(as_toml(config))
        self._start(
            name,
            *("flower-supernode", "--superlink", self.address, "--root-certificates", "link.crt"),
            *("--host", HOST, "--port", str(free_port())),
            *("--auth-supernode-private-key", f"{name}.key"),
            *("--node-config", f"{name}.toml"),
        )

    def submit(self, **config):
        """Start a run, and return its id."""
        (self.folder / "run.toml").write_text(as_toml(config))
        return self.flwr("run", str(APP), "link", "--run-config", "run.toml")["run-id"]

    def wait(self, run, timeout=3600):
        """A run's log, once it has ended. Only `flwr ls` tells whether it failed."""
        log = self._command("log", run, "link", "--stream", timeout=timeout)
        (state,) = self.flwr("ls", "link", "--run-id", run)["runs"]
        if state["status"] != "finished:completed":
            raise RuntimeError(f"the run is {state['status']}:\n{log}")
        return log

    def kill(self, name):
        """End a process and its children at once, as a power cut would."""
        process = self.processes.pop(name)
        family = []
        with suppress(psutil.NoSuchProcess):
            family = psutil.Process(process.pid).children(recursive=True)
        for member in [process, *family]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        if os.name == "posix":  # a node that was turned away has left its helper behind
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def flwr(self, *arguments):
        answer = json.loads(self._command(*arguments, "--format", "json"))
        if not answer["success"]:
            raise RuntimeError(f"flwr {arguments[0]} failed: {answer}")
        return answer

    def _command(self, *arguments, timeout=120):
        return subprocess.run(
            ["flwr", *arguments],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL if "json" in arguments else subprocess.STDOUT,
            text=True,
            timeout=timeout,
        ).stdout

    def _start(self, name, *command):
        with open(self.folder / f"{name}.log", "a") as log:
            self.processes[name] = subprocess.Popen(
                command,
                cwd=self.folder,
                env=self.environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self.processes[name]


def as_toml(config):
    return "".join(f"{key.replace('_', '-')} = {json.dumps(config[key])}\n" for key in config)


def free_port():
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


def write_private(path, key, layout):
    path.touch(0o600)
    path.write_bytes(
        key.private_bytes(serialization.Encoding.PEM, layout, serialization.NoEncryption())
    )


def write_certificate(folder):
    """A self-signed certificate for the SuperLink, which every party is given to trust."""
    key, now = ec.generate_private_key(ec.SECP384R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=SuperLink"), datetime.timedelta(days=1)
    addresses = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(HOST))])
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), x509.random_serial_number(), now - day, now + 30 * day
        )
        .add_extension(addresses, critical=False)
        .sign(key, hashes.SHA384())
    )
    (folder / "link.crt").write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
    write_private(folder / "link.key", key, serialization.PrivateFormat.PKCS8)


def write_node_key(stem):
    key = ec.generate_private_key(ec.SECP384R1())
    write_private(Path(f"{stem}.key"), key, serialization.PrivateFormat.OpenSSH)
    Path(f"{stem}.pub").write_bytes(
        key.public_key().public_bytes(
            serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
        )
    )


def measurements(shift, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (500, 2))
    return X, np.sin(X[:, 0]) + shift * X[:, 1] + rng.normal(0, 0.05, len(X))


def main(folder):
    shifts = {"north": 0.2, "south": 0.3, "west": 0.5}
    with Federation(folder) as federation:
        federation.start_link()
        limits = federation.share_noise(shifts)
        for seed, (name, shift) in enumerate(shifts.items()):
            federation.add_site(name, *measurements(shift, seed))
            federation.start_node(name, **limits[name])
        output = federation.folder / "model.fmlm"
        print(f"Training for about five minutes. The logs are in {federation.folder}.", flush=True)
        run = federation.submit(sites=",".join(shifts), output=str(output), hidden_layer_sizes="8")
        print(federation.wait(run))
    model = fmlm.load(output)
    for seed, (name, shift) in enumerate(shifts.items()):
        at_home, new = model.finish(*measurements(shift, seed), name), measurements(shift, 9)
        print(
            f"{name}: R² {model.score(*new, name):.3f} shared, {at_home.score(*new):.3f} finished"
        )


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp(prefix="fmlm-flower-"))
