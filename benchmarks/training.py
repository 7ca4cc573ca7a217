"""Times training steps against an earlier revision's: `python benchmarks/training.py PHOTO`.

Both run `benchkit run` on the same 480p pairs, in processes that take turns, so a busy machine slows them alike.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import torch

RECIPES = ["lut3d:paper", "bilateralops:paper", "lut3d:fast", "bilateralops:fast"]
REPOSITORY = Path(__file__).parents[1]
COMMAND = "from benchkit import cli; cli.main()"


def take_turns(plan: dict[str, float], command: list[str]) -> None:
    """In the process of either revision: a round of steps for each line that comes in, and their times in reply."""
    from benchkit import cli
    from benchkit.training import loop

    def now() -> float:
        if "cuda" in command:
            torch.cuda.synchronize()
        return time.process_time() if plan["cpu_time"] else time.perf_counter()

    def in_rounds(steps: Iterable[int], label: str, *_: int) -> Iterator[int]:
        steps = iter(steps)
        yield from itertools.islice(steps, int(plan["warm_ups"]))
        for _round in range(int(plan["rounds"])):
            print(json.dumps("ready"), file=replies, flush=True)
            sys.stdin.readline()
            start, count = now(), 0
            while now() - start < plan["seconds"]:
                for step in itertools.islice(steps, 20 if "cuda" in command else 1):
                    count += 1
                    yield step
            print(json.dumps([label, 1000 * (now() - start) / count]), file=replies, flush=True)
        if "operators" not in label:
            os._exit(0)

    replies, sys.stdout, sys.argv = sys.stdout, sys.stderr, ["benchkit", *command]
    vars(loop).update(track=in_rounds, SECONDS_BETWEEN_CHECKPOINTS=1e9)
    cli.main()


def installed(revision: str, folder: Path) -> str:
    """A Python that has that revision of benchkit, and this one's libraries."""
    subprocess.run(["git", "clone", "-q", REPOSITORY, folder / "source"], check=True)
    subprocess.run(["git", "-C", folder / "source", "checkout", "-q", revision], check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": folder / "venv"}))
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", str(site), str(folder / "source")]
    subprocess.run(pip, check=True)
    (site / "libraries.pth").write_text("\n".join(each for each in sys.path if each.endswith("-packages")))
    return str(folder / "venv" / "bin" / "python")


def write_pairs(photo: Path, count: int, folder: Path) -> None:
    import pyvips

    picture = pyvips.Image.thumbnail(photo, 1440, height=960, size="force").copy_memory()
    for role, image in (("input", picture.linear(0.5, 0).cast("uchar")), ("target", picture)):
        (folder / role).mkdir()
        for index in range(count):
            image.crop(index * 97 % 719, index * 61 % 479, 720, 480).write_to_file(folder / role / f"{index}.jpg")


def race(pythons: dict[str, str], plan: dict[str, float], command: str, folder: Path) -> dict[str, dict[str, float]]:
    """The median milliseconds of a step, by phase and revision."""
    times: dict[str, dict[str, list[float]]] = {}
    with ExitStack() as stack:
        workers = {}
        for index, (name, python) in enumerate(pythons.items()):
            line = [python, str(Path(__file__).resolve()), "--turns", json.dumps(plan), *command.split()]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = subprocess.Popen([*line, "--runs", f"runs-{index}"], text=True, cwd=folder, **pipes)
            workers[name] = stack.enter_context(process)
        while all([worker.stdout.readline() for worker in workers.values()]):  # noqa: C419
            for name, worker in workers.items():
                print(file=worker.stdin, flush=True)
                phase, milliseconds = json.loads(worker.stdout.readline())
                times.setdefault(phase, {}).setdefault(name, []).append(milliseconds)
    if any(worker.returncode for worker in workers.values()):
        sys.exit(f"`benchkit {command}` failed.")
    return {phase: {name: statistics.median(each) for name, each in own.items()} for phase, own in times.items()}


def main() -> None:
    from benchkit.reporting.tables.formats import Table, print_table
    from benchkit.reporting.tables.numbers import format_amount

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--against", default="b3283fb", help="a revision, or a Python that has one installed")
    parser.add_argument("--recipe", nargs="+", default=RECIPES, metavar="METHOD:RECIPE")
    parser.add_argument("--pairs", type=int, default=9)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1, help="of each round")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--cpu-time", action="store_true", help="in place of the clock, for one thread")
    given, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["BENCHKIT_HOME"] = str((folder := Path(temporary)) / "home")
        earlier = given.against if Path(given.against).is_file() else installed(given.against, folder)
        write_pairs(given.photo, given.pairs, folder)
        prepare = "prepare pairs --name pairs --input input --target target --test-fraction 0.1"
        subprocess.run([earlier, "-c", COMMAND, *prepare.split()], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        warm_ups = 200 if given.device == "cuda" else 8  # An epoch of the default pairs, and on a GPU its graphs.
        plan = {"warm_ups": warm_ups, "rounds": given.rounds, "seconds": given.seconds, "cpu_time": given.cpu_time}
        for method, recipe in (each.split(":") for each in given.recipe):
            command = f"run --method {method} --recipe {recipe} --dataset pairs --device {given.device} "
            command += settings(method, recipe)
            for phase, step in race({"before": earlier, "now": sys.executable}, plan, command, folder).items():
                figures = {f"{name.capitalize()}, ms": format_amount(value) for name, value in step.items()}
                name = f"{method} {recipe}" + ", phase I" * ("operators" in phase)
                rows.append({"Recipe": name, **figures, "Speed-up": f"{step['before'] / step['now']:.2f}×"})
    print_table(Table(f"A training step, against {given.against}", rows, numeric=list(rows[0])[1:]))


def settings(method: str, recipe: str) -> str:
    """Epochs enough for every round, and the jitter at its limit, which one revision would decide from the data."""
    from benchkit.models.catalog import methods

    values = methods()[method].recipes[recipe]
    limits = {name: each["up_to"] for name, each in values.get("augment", {}).items() if isinstance(each, dict)}
    changes = ["epochs=100000", *(f"augment.{name}={limit}" for name, limit in limits.items())]
    changes += ["operators.epochs=100000", "operators.scenes=8"] * ("operators" in values)
    return " ".join(f"--set {each}" for each in changes)


if __name__ == "__main__":
    take_turns(json.loads(sys.argv[2]), sys.argv[3:]) if sys.argv[1:2] == ["--turns"] else main()
