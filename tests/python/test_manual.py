"""Runs every command and code sample of the README and the getting-started page, in order, as a reader would.

The samples use the default ports, so each page runs in a network namespace of its own. Those that install Python
packages are run by test_packaging.py, and scripts/test is what runs this.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from processes import EPOCHCAST, ROOT, eventually
from samples import PAGES, read_samples

UNSHARE = ["unshare", "--map-root-user", "--net"]


class Reader:
    """Has a terminal for each sample, all in one folder and on one network."""

    def __init__(self, spawn, folder):
        if subprocess.run([*UNSHARE, "true"]).returncode != 0:
            pytest.skip("this machine does not allow network namespaces")
        network = spawn(*UNSHARE, "sh", "-c", "PATH=$PATH:/usr/sbin ip link set lo up && echo up && exec cat")
        network.line()
        self._enter = ["nsenter", f"--target={network.pid}", "--user", "--net", "--preserve-credentials"]
        self._spawn, self._folder = spawn, folder
        self._exports = [f"export PATH={Path(sys.executable).parent}:$PATH TMPDIR={folder}"]
        self._following = []
        self._has_cluster = False
        for name in ("build", "client", "examples", "proto", "scripts"):
            (folder / name).symlink_to(ROOT / name)

    def shell(self, command):
        environment = {name: value for name, value in os.environ.items() if name != "EPOCHCAST_ENDPOINTS"}
        script = "\n".join([*self._exports, command])
        return self._spawn(
            *self._enter, "bash", "-e", "-o", "pipefail", "-c", script, cwd=self._folder, env=environment
        )

    def run(self, sample):
        if sample.text.startswith("export "):
            return self._exports.append(sample.text)
        if not self._has_cluster:
            self._has_cluster = sample.language == "sh" and sample.matches(r"epochcast dev\b")
            if self._has_cluster:
                return self._start_cluster(sample.text)
            if not sample.text.startswith("scripts/"):
                self._start_cluster(f"{EPOCHCAST} dev")
        process = self.shell(self._command_for(sample))
        if sample.follows():
            eventually(lambda: process.has_output() or not process.running(), f"output from {sample.text}")
        if sample.follows() and process.running():
            return self._following.append(process)
        assert process.wait() == 0, sample.text
        return None

    def _start_cluster(self, command):
        self._has_cluster = True
        self._following.append(self.shell(command))
        eventually(lambda: self.shell(f"{EPOCHCAST} status").wait() == 0, "the cluster to be ready")

    def _command_for(self, sample):
        if sample.language == "sh":
            return sample.text
        name = f"sample{len(os.listdir(self._folder))}"
        if sample.language == "python":
            (self._folder / f"{name}.py").write_text(sample.text)
            return f"python -u {name}.py"
        (self._folder / f"{name}.cc").write_text(as_program(sample.text))
        libraries = "-Wl,--start-group build/client/*.a build/proto/*.a -Wl,--end-group"
        system = "$(pkg-config --libs grpc++ protobuf libcrypto)"
        assert self.shell(f"g++ -std=c++20 -Iclient/include {name}.cc -o {name} {libraries} {system}").wait() == 0
        return f"stdbuf -oL ./{name}"

    def leave(self):
        for process in reversed(self._following):
            assert process.running() or process.wait() == 0, process.arguments
            if process.running():
                process.press_ctrl_c()
                process.wait()


def as_program(code):
    if "int main(" in code:
        return code
    includes = re.compile(r"^#include.*\n", re.MULTILINE)
    head = "".join(['#include <iostream>\n#include "epochcast/client.h"\n', *includes.findall(code)])
    return f"{head}int main() {{\n{includes.sub('', code)}}}\n"


@pytest.mark.parametrize("page", PAGES)
def test_samples_run(page, spawn, tmp_path):
    elsewhere = ("scripts/test", "scripts/demo")
    samples = [sample for sample in read_samples(page) if not sample.installs() and sample.text not in elsewhere]
    assert samples
    reader = Reader(spawn, tmp_path)
    for sample in samples:
        reader.run(sample)
    reader.leave()


def test_demo_shows_a_new_epoch_a_node_catching_up_and_one_order(spawn, tmp_path):
    demo = Reader(spawn, tmp_path).shell(f"{ROOT}/scripts/demo")
    steps = re.split(r"^\d\. .*$", demo.rest().decode(), flags=re.MULTILINE)
    assert demo.wait() == 0

    def epoch(step):
        return int(re.search(r"\b\d+\b", steps[step])[0])

    assert epoch(2) < epoch(5)
    assert re.search("before-the-crash.*after-the-crash", steps[6], re.DOTALL)
    first, second = re.findall(r"^A reader on n\d: (.*)$", steps[7], re.MULTILINE)
    assert first == second
    assert len(set(first.split())) == 8
    assert not list(tmp_path.glob("tmp.*"))
