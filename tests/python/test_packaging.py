"""Installs the Python client in each way that users do, in a new virtual environment outside the checkout."""

import re
import subprocess
import sys

import pytest

from forking import check_a_child_can_make_a_client
from processes import ROOT
from samples import PAGES, read_samples

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(600)]

PACKAGE = ROOT / "client/python"


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """An sdist, and the wheel that is built from it."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, PACKAGE], check=True)
    return folder


@pytest.fixture
def check_install(node, spawn, tmp_path):
    """Runs a script that installs the client in `.venv`, and then the sample from the package's README."""

    def check(script):
        subprocess.run([sys.executable, "-m", "venv", tmp_path / ".venv"], check=True)
        subprocess.run(["bash", "-e", "-c", f". .venv/bin/activate\n{script}"], cwd=tmp_path, check=True)
        (sample,) = read_samples("client/python/README.md")
        program = re.sub(r"127\.0\.0\.1:740\d", node.endpoints[0], sample.text)
        assert spawn(tmp_path / ".venv/bin/python", "-I", "-u", "-c", program).line().startswith("b'hello' ")
        assert list(tmp_path.glob(".venv/lib/*/site-packages/epochcast/py.typed"))

    return check


def test_wheel(check_install, dist):
    check_install(f"pip install {dist}/*.whl")


def test_wheel_with_the_oldest_dependencies(check_install, dist, node, spawn, tmp_path):
    declared = re.search(r"^dependencies = \[(.*)\]", (PACKAGE / "pyproject.toml").read_text(), re.MULTILINE)[1]
    check_install(f"pip install {dist}/*.whl {declared.replace('>=', '==').replace(',', '')}")
    check_a_child_can_make_a_client(tmp_path / ".venv/bin/python", node, spawn)


def test_sdist(check_install, dist):
    check_install(f"pip install {dist}/*.tar.gz")


def test_git_url(check_install):
    check_install(f"pip install 'git+{ROOT.as_uri()}#subdirectory=client/python'")


def test_the_manuals_commands(check_install, tmp_path):
    (tmp_path / "client").symlink_to(ROOT / "client")
    check_install("\n".join(sample.text for page in PAGES for sample in read_samples(page) if sample.installs()))
