"""Real servers on loopback, each in a process group of its own."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from urllib.request import urlopen


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, what, timeout_s=300, every_s=0.1):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(every_s)
    return value


def answers(url):
    with suppress(OSError), urlopen(url, timeout=5):
        return True
    return False


class Server:
    """Subclasses give `command`, `settings` and `health`. It can be killed and started again."""

    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.process = self.launch()
        wait_until(self._is_up, self.command)

    def launch(self):
        with (self.folder / "log.txt").open("ab") as log:
            return subprocess.Popen(
                self.command,
                env=os.environ | self.settings,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _is_up(self):
        assert self.process.poll() is None, (self.folder / "log.txt").read_text()
        return answers(self.url + self.health)

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


class S3Server(Server):
    BUCKET = "lab"
    health = "/minio/health/cluster"

    def __init__(self, folder):
        super().__init__(folder)
        (folder / "data" / self.BUCKET).mkdir(parents=True, exist_ok=True)
        address = f"127.0.0.1:{self.port}"
        self.command = ["minio", "server", str(folder / "data"), "--address", address]
        self.command += ["--certs-dir", str(folder / "certs")]
        self.settings = {
            "MINIO_ROOT_USER": "test-access-key",
            "MINIO_ROOT_PASSWORD": "test-secret-key",
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
        }
        self.environment = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": self.settings["MINIO_ROOT_USER"],
            "AWS_SECRET_ACCESS_KEY": self.settings["MINIO_ROOT_PASSWORD"],
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }


class PrefectServer(Server):
    health = "/api/health"

    def __init__(self, folder):
        super().__init__(folder)
        self.command = [sys.executable, "-m", "prefect", "server", "start"]
        self.command += ["--host", "127.0.0.1", "--port", str(self.port)]
        self.environment = {
            "PREFECT_HOME": str(folder),
            "PREFECT_API_URL": f"{self.url}/api",
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
            "DO_NOT_TRACK": "1",
        }
        self.settings = self.environment | {
            "PREFECT_UI_STATIC_DIRECTORY": str(folder / "ui"),
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        }


class DaskScheduler(Server):
    health = "/health"

    def __init__(self, folder):
        super().__init__(folder)
        self.address = f"tcp://127.0.0.1:{free_port()}"
        self.command = [sys.executable, "-m", "dask", "scheduler", "--host", self.address]
        self.command += ["--no-dashboard", "--dashboard-address", f"127.0.0.1:{self.port}"]
        self.settings = {}


class DaskWorker(Server):
    """One process with one thread, and no nanny to start it again."""

    health = "/health"

    def __init__(self, folder, scheduler, settings=None):
        super().__init__(folder)
        self.command = [sys.executable, "-m", "dask", "worker", scheduler.address, "--no-nanny"]
        self.command += ["--host", "127.0.0.1", "--nthreads", "1"]
        self.command += ["--no-dashboard", "--dashboard-address", f"127.0.0.1:{self.port}"]
        self.settings = {"OMP_NUM_THREADS": "1", **(settings or {})}
