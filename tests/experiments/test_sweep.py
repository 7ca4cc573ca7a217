import json
import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch

from benchkit.errors import UsageError
from benchkit.experiments import sweep
from benchkit.experiments.grids import list_jobs, read_sweep
from benchkit.experiments.sweep import ray_resources
from benchkit.models.catalog import methods

CPU = torch.device("cpu")
MODULE = """
import os, pathlib, signal, torch
from benchkit.training import loop

loop.SECONDS_BETWEEN_CHECKPOINTS = -1

class Gain(torch.nn.Module):
    def __init__(self, broken=False):
        super().__init__()
        self.mix, self.broken, self.steps = torch.nn.Conv2d(3, 3, 1), broken, 0

    def forward(self, image):
        if self.broken:
            raise ZeroDivisionError("on purpose")
        if self.training:
            self.steps += 1
            with open("steps", "a") as log:
                print(os.getppid(), file=log)
        if self.steps == 3 and pathlib.Path("doomed").exists():
            os.rename("doomed", "killed")
            os.kill(os.getpid(), signal.SIGKILL)
        return self.mix(image)
"""
GRID = """
methods = "mine:Gain"
datasets = "tiny"
seeds = [0, 1]
settings = { epochs = 3, augment.resize = 16 }
"""
# Ray's head asks cloud metadata services where it is, unless it finds this file; and the variable keeps it on loopback.
CLUSTER = """
import pathlib, subprocess, sys
from ray.cluster_utils import Cluster

pathlib.Path("~/ray_bootstrap_config.yaml").expanduser().write_text("{}")
node = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 100_000_000}
cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
try:
    cluster.add_node(**node)
    status = subprocess.run([sys.executable, "-m", "benchkit", *sys.argv[1:], "--ray", cluster.address]).returncode
finally:
    cluster.shutdown()
sys.exit(status)
"""


def jobs_of(text, **changes):
    Path("grid.toml").write_text(text)
    return [str(job) for job in list_jobs(read_sweep("grid.toml"), **changes)]


def test_a_grid_is_every_combination_without_repeats():
    assert jobs_of('methods = ["lut3d", "auto"]\nseeds = [0, 1]\n[settings]\n"optimizer.lr" = [1e-5, 0.1]') == [
        "--method lut3d --set optimizer.lr=1e-05",
        "--method lut3d --set optimizer.lr=0.1",
        "--method lut3d --seed 1 --set optimizer.lr=1e-05",
        "--method lut3d --seed 1 --set optimizer.lr=0.1",
        "--method auto",
    ]


def test_options_replace_the_sweeps_choices():
    text = '[[grids]]\nmethods = "lut3d"\ndatasets = ["a", "b"]\n[[grids]]\nmethods = "lut3d"\nweights = "fivek"'
    assert jobs_of(text, dataset="c", recipe="fast", assignments=["epochs=1"]) == [
        "--method lut3d --dataset c --recipe fast --set epochs=1",
        "--method lut3d --dataset c --weights fivek",
    ]


@pytest.mark.parametrize("encoding", ["srgb", "xyz"])
def test_the_released_sweep_takes_the_weights_that_suit_the_dataset(tiny, cli, encoding):
    cli(f"prepare pairs --name other --input input --target target --input-encoding {encoding}")
    suited = {
        (method.name, name)
        for method in methods().values()
        for name, release in method.weights.items()
        if (release.input.encoding == "xyz") == (encoding == "xyz")
    }
    jobs = list_jobs(read_sweep("released"), "other")
    assert {(job.method, job.weights) for job in jobs} == suited


@pytest.mark.slow
def test_a_sweep_times_its_own_models(tiny, cli):
    cli("run --method identity --dataset tiny")
    Path("grid.toml").write_text('methods = "auto"\ndatasets = "tiny"\nresolutions = "32x24"')
    [speed] = cli.json("sweep grid.toml")["speeds"]
    assert (speed["method"], speed["width"], speed["outcome"]) == ("auto", 32, "measured")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("method = 'lut3d'", "did you mean 'methods'"),
        ("methods = 'lut3d'\nresolutions = 'large'", "is no resolution"),
        ("methods = 'auto'\nweights = '*'", "no released weights suit"),
        ("methods = 'lut3'", "did you mean 'lut3d'"),
        ("methods = 'lut3d'\nseeds = []", "at least 1"),
        ("methods = 'lut3d'\nseeds = -1", "seeds = -1"),
        ("methods = 'lut3d'\n" + "".join(f"settings.k{n} = [0, 1]\n" for n in range(40)), "more than 100,000 jobs"),
    ],
)
def test_a_bad_sweep_gets_one_line(cli, text, message):
    Path("grid.toml").write_text(text)
    assert message in cli.error("sweep grid.toml", status=2)


def test_a_failure_is_reported_and_stops_nothing(cli, tiny, users_module):
    users_module(MODULE)
    Path("grid.toml").write_text(
        'methods = "mine:Gain"\ndatasets = ["absent", "tiny"]\nsettings = { epochs = 1, model.broken = [true, false] }'
    )

    def statuses(outcome):
        return [job["status"] for job in json.loads(outcome.out)["jobs"]]

    assert statuses(cli.attempt("sweep grid.toml --dry-run --json")) == ["failed", "failed", "to do", "to do"]
    assert not Path("runs").exists()
    outcome = cli.attempt("sweep grid.toml --json")
    assert (outcome.status, statuses(outcome)) == (1, ["failed", "failed", "failed", "finished"])
    assert "ZeroDivisionError: on purpose" in outcome.out and "3 of 4 jobs failed" in outcome.err
    assert statuses(cli.attempt("sweep grid.toml --dry-run --json"))[2:] == ["to do", "already finished"]


def test_ray_with_a_killed_worker_gives_the_scores_of_a_local_sweep(cli, tiny, users_module, tmp_path):
    users_module(MODULE)
    Path("grid.toml").write_text(GRID)
    local = cli.json("sweep grid.toml --runs here")["jobs"]
    steps = len(Path("steps").read_text().split())
    Path("steps").unlink()
    Path("doomed").touch()
    private = {"HOME": str(tmp_path), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    command = [sys.executable, "-c", CLUSTER, "sweep", "grid.toml", "--json"]
    result = subprocess.run(command, env=os.environ | private, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr

    assert [job["psnr"] for job in json.loads(result.stdout)["jobs"]] == [job["psnr"] for job in local]
    nodes = Path("steps").read_text().split()
    assert Path("killed").exists() and len(nodes) == steps + 1  # Only the step that was cut short was repeated.
    assert len(set(nodes)) == 2


def test_an_option_beats_the_grid_and_reaches_weights():
    assert jobs_of('methods = "lut3d"\nsettings.epochs = [1, 2]', assignments=["epochs=5"]) == [
        "--method lut3d --set epochs=5"
    ]
    released = 'methods = "lut3d"\nweights = "fivek"'
    assert jobs_of(released, assignments=["model.tone_mapping=0.3"])[0].endswith("--set model.tone_mapping=0.3")
    with pytest.raises(UsageError, match="epochs applies to none"):
        jobs_of(released, assignments=["epochs=5"])


def test_a_dry_run_downloads_nothing(cli, tiny, shared):
    Path("grid.toml").write_text('methods = "lut3d"\nweights = "fivek"\ndatasets = "tiny"')
    assert cli.json("sweep grid.toml --dry-run")["jobs"][0]["status"] == "to do"
    assert not any(Path("home").glob("downloads/[!.]*"))


@pytest.mark.parametrize(
    ("nodes", "device", "needs"),
    [
        ([{"CPU": 0}], "cuda", (1, 1)),
        ([{"CPU": 8, "GPU": 1}], None, (1, 1)),
        ([{"CPU": 8, "GPU": 1}], "cpu", (4, 0)),
        ([{}], None, (4, 0)),
        ([{}, {"CPU": 2}], None, (2, 0)),
    ],
)
def test_a_job_asks_for_what_it_needs_whatever_nodes_are_up(nodes, device, needs):
    assert (*ray_resources(nodes, device, 4).values(),) == needs


@pytest.mark.parametrize("count", range(1, 14))
def test_so_many_shares_fill_a_gpu_on_ray(count):
    assert 1 // (ray_resources([{"CPU": 8, "GPU": 1}], None, 4, count)["num_gpus"] - 1e-9) == count


def test_sharing_needs_a_gpu(cli, tiny):
    Path("grid.toml").write_text('methods = "auto"\ndatasets = "tiny"')
    assert "needs a GPU" in cli.error("sweep grid.toml --jobs-per-gpu 2", status=2)
    with pytest.raises(UsageError, match="needs a GPU"):
        ray_resources([{"CPU": 8}], None, 4, 2)


@pytest.mark.skipif(sys.platform != "linux", reason="it forks, which spares each worker its imports")
def test_jobs_share_a_gpu_and_one_that_is_crowded_out_runs_alone(cli, tiny, monkeypatch):
    forking = multiprocessing.get_context("fork")
    together = forking.Barrier(2, timeout=60)

    def run(job, *_, **__):
        if not (tried := Path(f"tried-{job.seed}")).exists():
            tried.touch()
            together.wait()
            if job.seed == 0:
                raise torch.OutOfMemoryError("CUDA out of memory")
        return None, Path("run"), None

    monkeypatch.setattr(multiprocessing, "get_context", lambda _: forking)
    monkeypatch.setattr(sweep, "choose_device", str)
    monkeypatch.setattr(sweep, "run", run)
    Path("grid.toml").write_text('methods = "lut3d"\ndatasets = "tiny"\nseeds = [0, 1]')
    outcome = cli.attempt("sweep grid.toml --device cuda --jobs-per-gpu 2 --json")
    assert [job["status"] for job in json.loads(outcome.out)["jobs"]] == ["finished"] * 2
    assert "1 ran out of memory on a shared GPU" in outcome.err


@pytest.mark.slow
def test_a_killed_sweep_takes_its_worker_along(tiny, users_module):
    users_module(MODULE)
    Path("grid.toml").write_text(GRID.replace("epochs = 3", "epochs = 100000"))
    with subprocess.Popen([sys.executable, "-m", "benchkit", "sweep", "grid.toml"]) as process:
        while not Path("steps").exists() and process.poll() is None:
            time.sleep(0.1)
        workers = psutil.Process(process.pid).children()
        process.kill()
    alive = [each for each in psutil.wait_procs(workers, timeout=10)[1] if each.status() != psutil.STATUS_ZOMBIE]
    for each in alive:
        each.kill()
    assert workers and not alive


def test_any_spelling_of_an_option_reaches_the_jobs_that_it_concerns():
    jobs = jobs_of('methods = "lut3d"\nweights = "fivek"', assignments=["model = {tone_mapping=0.5}", "dataset=mine"])
    assert jobs == ["--method lut3d --dataset mine --weights fivek --set model.tone_mapping=0.5"]
