"""Someone who follows a page of the manual, at a desk with a few machines beside it.

The samples use default ports and fixed paths, so all of that is in namespaces of its own.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from processes import EPOCHCAST, ROOT, eventually

LONGEST_SILENCE = 480  # `go build` says nothing while it compiles gRPC.
FOUNDERS = ("n1", "n2", "n3")
# What `…` stands for.
USUAL_FLAGS = [
    "--data-dir /var/lib/epochcast",
    "--listen 0.0.0.0:7401",
    "--peer-listen 0.0.0.0:7501",
    "--lease 1s",
    "--insecure",
]
MACHINES = range(1, 6)


class Reader:
    """Has a terminal for each sample, all in one folder. The member nK runs on the machine hostK."""

    def __init__(self, spawn, folder, samples):
        if subprocess.run(["unshare", "--map-root-user", "--net", "--mount", "true"]).returncode != 0:
            pytest.skip("this machine does not allow namespaces")
        self.folder, self.unread = folder, list(samples)
        self.prelude = ""  # What the page's fragments of Python take for granted.
        self.nodes = {}
        self._spawn = spawn
        self._settings = [
            f"export PATH={EPOCHCAST.parent}:{Path(sys.executable).parent}:$PATH:/usr/sbin TMPDIR={folder}"
        ]
        self._following = []
        for name in ("build", "client", "examples", "proto", "scripts"):
            (folder / name).symlink_to(ROOT / name)
        hosts = "".join(f"10.99.0.{number} host{number} n{number}\n" for number in MACHINES)
        (folder / "hosts").write_text(f"127.0.0.1 localhost\n{hosts}")
        set_up = f"""mount --bind {folder}/hosts /etc/hosts; mount -t tmpfs none /run
            ip link set lo up; ip link add lan up type bridge; ip address add 10.99.0.100/24 dev lan"""
        desk = spawn("unshare", "--map-root-user", "--net", "--mount", "sh", "-ec",
                     f"PATH=$PATH:/usr/sbin; {set_up}; echo up; exec cat")  # fmt: skip
        desk.line()
        self._places = {"desk": desk.pid}

    def _place(self, name):
        if name not in self._places:
            (self.folder / "disks" / name).mkdir(parents=True)
            machine = self.shell(
                f"exec unshare --net --mount sh -ec 'mount --bind disks/{name} /var/lib; echo up; cat'"
            )
            machine.line()
            self._places[name] = machine.pid
            self.do(f"ip link add {name} up master lan type veth peer name eth0 netns {machine.pid}")
            self.do(f"ip link set lo up; ip link set eth0 up; ip address add 10.99.0.{name[1:]}/24 dev eth0", on=name)
        return self._places[name]

    def shell(self, command, on="desk"):
        enter = ["nsenter", f"--target={self._place(on)}", "--user", "--net", "--mount", "--preserve-credentials"]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("EPOCHCAST_")}
        script = "\n".join([f"cd {self.folder}", *self._settings, command])
        return self._spawn(*enter, "bash", "-e", "-o", "pipefail", "-c", script, env=environment)

    def do(self, command, on="desk"):
        """Returns its output."""
        process = self.shell(command, on)
        output = process.rest(LONGEST_SILENCE).decode()
        assert process.wait() == 0, f"{command}: {process.errors()}"
        return output

    def await_success(self, command):
        eventually(lambda: self.shell(command).wait() == 0, command)

    def set(self, setting):
        self._settings.append(setting)

    def serve(self, name, command="epochcast serve --name n1 …"):
        """Runs a command that was written for any member as this one."""
        written_for = re.search(r"--name (\w+)", command)[1]
        command = re.sub(rf"\b{written_for}\b(?!=)", name, command)
        members = ",".join(f"{each}=host{each[1:]}:7501" for each in dict.fromkeys([*FOUNDERS, name]))
        left_out = [flag for flag in [*USUAL_FLAGS, f"--members {members}"] if flag.split()[0] not in command.split()]
        command = command.replace("…", " ".join(left_out))
        self.nodes[name] = self.shell(f"exec env {command}", on=name)

    def start_cluster(self, command="epochcast serve --name n1 …"):
        for name in FOUNDERS:
            self.serve(name, command)
        self.set("export EPOCHCAST_ENDPOINTS=host1,host2,host3")

    def await_ready(self, *names):
        for name in names or self.nodes:
            self.await_success(f"epochcast status --endpoints host{name[1:]}")

    def stop(self, *names):
        for name in [name for name in self.nodes if name in names or not names]:
            self.nodes.pop(name).stop()

    def lose(self, *names):
        self.stop(*names)
        for name in names:
            shutil.rmtree(self.folder / "disks" / name / "epochcast")

    def take(self, pattern):
        """The first unread sample that matches, for the caller to run in its own way."""
        sample = next(each for each in self.unread if each.matches(pattern))
        self.unread.remove(sample)
        return sample.text

    def read(self, *headings):
        """Runs the unread samples under these headings, or all."""
        samples = [each for each in self.unread if not headings or each.heading in headings]
        assert samples or not headings, f"there is nothing to run under {headings}"
        for sample in samples:
            self.unread.remove(sample)
            self._run(sample)

    def _run(self, sample):
        if sample.language == "sh" and sample.text.startswith(("export ", "cd ")):
            self.set(sample.text)
        elif member := re.match(r"epochcast serve .*--name (n\d)", sample.text):
            self.serve(member[1], sample.text)
        elif sample.follows():
            self.follow(self._command_for(sample))
        else:
            self.do(self._command_for(sample))

    def follow(self, command):
        """Leaves it running, once it shows that it works."""
        process = self.shell(command)
        self._following.append(process)
        if re.search(r"epochcast (dev|serve)\b", command):
            self.await_success("epochcast status --endpoints 127.0.0.1")
        elif "tail -F" in command:
            self.do("epochcast subscribe --topic logs --count 1")
        else:
            # A new message, for a subscriber that has had all the old ones.
            news = "epochcast broadcast --topic orders.new news" if "subscribe" in command else "sleep 0.1"
            eventually(lambda: process.has_output() or self.do(news), f"output from {command}")
        assert process.running(), f"{command}: {process.errors()}"

    def _command_for(self, sample):
        if sample.language == "sh":
            return sample.text
        name = f"{'subscribe' if sample.matches('[sS]ubscribe') else 'sample'}{len(os.listdir(self.folder))}"
        if sample.language == "python":
            (self.folder / f"{name}.py").write_text(f"{self.prelude}\n{sample.text}")
            return f"python -u {name}.py"
        assert sample.language == "cpp", f"no test runs this block of {sample.language!r}:\n{sample.text}"
        (self.folder / f"{name}.cc").write_text(sample.text)
        libraries = "-Wl,--start-group build/client/*.a build/proto/*.a -Wl,--end-group"
        system = "$(pkg-config --libs grpc++ protobuf libcrypto)"
        self.do(f"g++ -std=c++20 -Iclient/include {name}.cc -o {name} {libraries} {system}")
        return f"./{name}"

    def interrupt(self):
        """Presses Ctrl-C in every terminal at the desk."""
        while self._following:
            process = self._following.pop()
            assert process.running(), f"{process.arguments}: {process.errors()}"
            process.press_ctrl_c()
            process.wait()
