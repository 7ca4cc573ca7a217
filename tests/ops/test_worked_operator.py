"""The manual's worked operator, added to a copy of the project just as the page says."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nanobind
import pytest

from tests.ops.layouts import on_cpu_kernels

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/extending-operator.md"
COPIED = ["benchkit", "cuda", "datasets", "methods", "baselines", "tests/ops"]
COPIED_FILES = ["CMakeLists.txt", "pyproject.toml", "tests/conftest.py", "tests/pictures.py"]
EXAMINE = """
import json
from benchkit.experiments.doctor import diagnose
from benchkit.ops import backend, cpu
from benchkit.ops.cuda.compiler import Build, compile_source, source_of

assert compile_source(Build(source_of("gain"), "uint8", 80))[0].startswith(b"\\x7fELF")
cpu.Cpu.needs_check, backend.find_fault = True, None  # On a GPU, a check that starts a check would never end.
print(json.dumps(diagnose()["operators"]))
"""

pytestmark = [
    pytest.mark.slow,
    on_cpu_kernels,
    pytest.mark.skipif(sys.platform != "linux", reason="NVRTC comes with PyTorch only on Linux"),
    pytest.mark.skipif(not (shutil.which("c++") and shutil.which("cmake")), reason="needs CMake and a C++ compiler"),
]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout


def follow_the_page(project):
    section = re.search(r"^## An operator\n(.*?)(?=^## |\Z)", PAGE.read_text("utf-8"), re.DOTALL | re.MULTILINE)[1]
    for block in re.findall(r"^```\w+\n(.*?)^```", section, re.DOTALL | re.MULTILINE):
        if named := re.match(r"(?:#|//) (\S+)\n", block):
            assert not (project / named[1]).exists()
            (project / named[1]).write_text(block)
        else:
            table = project / "benchkit/ops/csrc/kernels.cpp"
            table.write_text(table.read_text().replace("    {},\n", f"    {block}    {{}},\n"))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    for name in COPIED:
        shutil.copytree(ROOT / name, project / name)
    for name in COPIED_FILES:
        shutil.copy(ROOT / name, project / name)
    follow_the_page(project)
    settings = f"-DPython_EXECUTABLE={sys.executable}", f"-Dnanobind_DIR={nanobind.cmake_dir()}", "-DPORTABLE_ONLY=ON"
    run("cmake", "-B", "build", *settings, cwd=project)
    run("cmake", "--build", "build", "--parallel", "2", cwd=project)
    run("cmake", "--install", "build", "--prefix", ".", cwd=project)
    return project


def python(project, *words):
    """Without `site`, which would send imports to the installed benchkit."""
    paths = os.pathsep.join([str(project), *(path for path in sys.path if path and Path(path) != ROOT)])
    return run(sys.executable, "-S", *words, cwd=project, env=os.environ | {"PYTHONPATH": paths})


def test_the_worked_operator_builds_and_passes_the_shared_tests(project):
    rows = [row for row in json.loads(python(project, "-c", EXAMINE)) if row["operator"] == "gain"]
    assert (rows[0]["backend"], rows[0]["self_check"]) == ("cpu-portable", "passed")
    options = "-q", "-m", "not slow", "-k", "gain or has_a_case", "tests/ops/test_every_operator.py"
    assert int(re.search(r"(\d+) passed", python(project, "-m", "pytest", *options))[1]) > 30

    # The linker may hand any function that is not private to the other instruction sets, too.
    [kernels] = project.glob("build/**/kernels.cpp.o")
    symbols = [line.split()[-2:] for line in run("nm", "--extern-only", "--defined-only", kernels).splitlines()]
    assert [name for kind, name in symbols if kind != "V"] == ["portable_kernels"]
