"""The manual's worked examples, added to a copy of the project just as the page says."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import nanobind
import pytest

from tests.ops.layouts import on_cpu_kernels
from tests.pictures import write_pairs

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/extending.md"
COPIED = ["benchkit", "cuda", "datasets", "methods", "baselines", "tests/ops", "tests/models"]
COPIED_FILES = [
    "CMakeLists.txt",
    "pyproject.toml",
    "tests/conftest.py",
    "tests/pictures.py",
    "tests/declare.py",
    "tests/stand_in.py",
]
EXAMINE = """
import json
from benchkit.experiments.doctor import diagnose
from benchkit.ops import backend, cpu
from benchkit.ops.cuda.compiler import Build, compile_source, source_of

assert compile_source(Build(source_of("gain"), "uint8", 80))[0].startswith(b"\\x7fELF")
cpu.Cpu.needs_check, backend.find_fault = True, None  # On a GPU, a check that starts a check would never end.
print(json.dumps(diagnose()["operators"]))
"""
COMMANDS = """
import contextlib, io, json, sys
from benchkit.cli import main

for words in json.loads(sys.argv[1]):
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(SystemExit):
        main([*words, "--json"])
    print(json.dumps(json.loads(printed.getvalue())))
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


def blocks():
    """The language and the text of each."""
    return re.findall(r"^```(\w+)\n(.*?)^```", PAGE.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def follow_the_page(project):
    def insert(name, old, new):
        text = (project / name).read_text("utf-8")
        assert text.count(old) == 1
        (project / name).write_text(text.replace(old, new), "utf-8")

    for block in (block for language, block in blocks() if language != "sh"):
        if named := re.match(r"(?:#|//) (\S+)\n", block):
            assert not (project / named[1]).exists()
            (project / named[1]).write_text(block, "utf-8")
        elif placed := re.match(r"# (\S+), after: (.*\n)", block):
            insert(placed[1], placed[2], placed[2] + block[placed.end() :])
        else:
            insert("benchkit/ops/csrc/kernels.cpp", "    {},\n", f"    {block}    {{}},\n")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    for name in COPIED:
        shutil.copytree(ROOT / name, project / name)
    for name in COPIED_FILES:
        shutil.copy(ROOT / name, project / name)
    write_pairs(project / "studio", 12)
    # It borrows the dependencies, but not the hook that sends imports to the installed benchkit.
    venv.create(project / ".venv", symlinks=True)
    [libraries] = project.glob(".venv/lib/*/site-packages")
    (libraries / "borrowed.pth").write_text(f"{project}\n{sysconfig.get_path('purelib')}\n")
    follow_the_page(project)
    settings = f"-DPython_EXECUTABLE={sys.executable}", f"-Dnanobind_DIR={nanobind.cmake_dir()}", "-DPORTABLE_ONLY=ON"
    run("cmake", "-B", "build", *settings, cwd=project)
    run("cmake", "--build", "build", "--parallel", "2", cwd=project)
    run("cmake", "--install", "build", "--prefix", ".", cwd=project)
    python(project, "-m", "tests.declare")
    run("cmake", "--install", "build", "--prefix", ".", cwd=project)
    return project


def python(project, *words):
    return run(project / ".venv/bin/python", *words, cwd=project)


def check_the_operator(project):
    rows = [row for row in json.loads(python(project, "-c", EXAMINE)) if row["operator"] == "gain"]
    assert (rows[0]["backend"], rows[0]["self_check"]) == ("cpu-portable", "passed")
    options = "-q", "-m", "not slow", "-k", "gain or has_a_case", "tests/ops/test_every_operator.py"
    assert int(re.search(r"(\d+) passed", python(project, "-m", "pytest", *options))[1]) > 30

    # The linker may hand any function that is not private to the other instruction sets, too.
    [kernels] = project.glob("build/**/kernels.cpp.o")
    symbols = [line.split()[-2:] for line in run("nm", "--extern-only", "--defined-only", kernels).splitlines()]
    assert [name for kind, name in symbols if kind != "V"] == ["portable_kernels"]


def check_the_method_metric_and_dataset(project):
    dataset, *others = [block for language, block in blocks() if language == "sh"][::-1]
    commands = [line.split()[1:] for block in (dataset, *others[::-1]) for line in block.splitlines()]
    results = [json.loads(line) for line in python(project, "-c", COMMANDS, json.dumps(commands)).splitlines()]
    prepared, _, _, trained, [timed], _, report = results
    assert prepared["splits"] == {"train": 9, "test": 3} and not prepared["partial"]
    assert (trained["parameters"], trained["code"], timed["outcome"]) == (115, None, "measured")
    rows = {row["method"]: row["mean"] for row in report["tables"][0]["rows"]}
    assert rows["gamma"]["psnr"] > 16 and 0 < rows["gamma"]["mae"] < 255 * 10 ** (-rows["gamma"]["psnr"] / 20)
    assert "| MAE |" in (project / "runs/report/leaderboard.md").read_text("utf-8")
    assert int(re.search(r"(\d+) passed", python(project, "-m", "pytest", "-qk", "gamma", "tests/models"))[1]) > 10


def test_the_worked_examples(project):
    """As one test, so that the project is built once however the tests are shared out."""
    check_the_operator(project)
    check_the_method_metric_and_dataset(project)
