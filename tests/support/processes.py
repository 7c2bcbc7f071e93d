"""The service as separate processes, to be killed, frozen and started again."""

import os
import signal
import socket
import subprocess
import sys

import docker

from tests.support.service import sql


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Process:
    """A `rollout` command that logs to a file. `start` again after it has ended."""

    def __init__(self, log, arguments, variables):
        self.log, self._variables = log, os.environ | variables
        self._command = [sys.executable, "-m", "rollout", *map(str, arguments)]
        self.start()

    def start(self):
        with self.log.open("a") as log:
            self.popen = subprocess.Popen(
                self._command, stdout=log, stderr=log, env=self._variables, cwd=self.log.parent
            )

    def send(self, number):
        self.popen.send_signal(number)

    def end(self, number=signal.SIGKILL):
        self.send(number)
        self.send(signal.SIGCONT)
        return self.popen.wait(120)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.end()


def containers(database_url):
    """The Docker containers of the deployment that keeps its state in this database."""
    (deployment,) = sql(database_url, "SELECT id FROM deployment")
    mine = {"label": f"sandboxes.deployment={deployment['id']}"}
    return docker.from_env().containers.list(all=True, filters=mine, sparse=True)


def remove_containers(database_url):
    for container in containers(database_url):
        subprocess.run(["docker", "rm", "--force", container.id], capture_output=True)
