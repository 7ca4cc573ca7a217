"""Running many jobs, here or on a Ray cluster, each in a process of its own."""

import logging
import multiprocessing
import os
import signal
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, redirect_stdout, suppress
from functools import cache
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Literal, NamedTuple

import torch

from benchkit.devices import choose_device, why_no_gpu
from benchkit.download.files import NotFetched, offline
from benchkit.errors import BenchkitError, UsageError, describe, is_out_of_memory
from benchkit.experiments.environment import describe_choice
from benchkit.experiments.run import Job, find, run
from benchkit.experiments.scoring import as_scored, describe_users_metrics, metrics_for
from benchkit.experiments.speed import measure_speeds, scored_subjects
from benchkit.metrics.card import scoring_card
from benchkit.metrics.perceptual import TOO_SMALL, why_no_lpips
from benchkit.metrics.protocols import PROTOCOLS, Metric
from benchkit.progress import note, stop_drawing_bars, track
from benchkit.records.runs import Scored, evaluation_path, read_evaluation
from benchkit.records.speeds import Speed
from benchkit.storage import Fields, home
from benchkit.threads import end_with

RETRIES = 3  # For a job whose worker is lost. It resumes from its last checkpoint.
RAY_GRAINS = 10_000  # The parts of a GPU that Ray counts in.
GRACE = 1  # Seconds for a worker to end by itself.


class Outcome(Fields):
    job: Job
    status: Literal["to do", "finished", "already finished", "failed"]
    psnr: float | None = None
    niqe: float | None = None
    path: Path | None = None
    error: str | None = None


class Place(NamedTuple):
    """What a worker needs in order to compute what this process would."""

    runs: Path
    device: str | None
    directory: Path
    variables: dict[str, str]
    threads: int  # Sums are split among threads, so their number decides the last digits.
    marker: Path  # A worker that cannot see this file is not on the same storage.
    per_gpu: int = 1  # Jobs at a time.


def _failure(job: Job, error: BaseException) -> Outcome:
    return Outcome(job=job, status="failed", error=describe(error))


def inspect_jobs(jobs: Sequence[Job], runs: Path, download: bool) -> dict[Job, Outcome]:
    """Whether each is finished, still to do, or cannot run. Without `download`, nothing is fetched to find out."""
    has_lpips = cache(lambda: not why_no_lpips(torch.device("cpu"), download))
    code = scoring_card().revision()
    with nullcontext() if download else offline():
        return {
            job: _inspect(job, runs, code, has_lpips) for job in track(jobs, "Looking for finished jobs", len(jobs))
        }


def _inspect(job: Job, runs: Path, code: str | None, has_lpips: Callable[[], bool]) -> Outcome:
    try:
        candidate, dataset = find(job, runs)
        metrics = metrics_for(job.metrics, dataset)
    except NotFetched:
        return Outcome(job=job, status="to do")
    except Exception as error:  # A user's factory may raise anything.
        return _failure(job, error)
    dataset, scope = as_scored(dataset, job.scope)
    with suppress(BenchkitError, FileNotFoundError):
        stored = read_evaluation(evaluation_path(candidate.folder, dataset.manifest.fingerprint, scope))
        has_these_images = stored.scores.images == [pair.name for pair in dataset.divide(scope)[1]]
        word = candidate.provenance.trained_on if candidate.provenance.declared else None
        has_this_word = word == (stored.trained_on if stored.declared else None)
        if has_these_images and has_this_word and _is_complete(stored.scores, metrics, code, has_lpips):
            mean, path = stored.scores.protocols["standard"].mean, candidate.folder
            return Outcome(job=job, status="already finished", psnr=mean.get("psnr"), niqe=mean.get("niqe"), path=path)
    return Outcome(job=job, status="to do", path=candidate.folder)


def _is_complete(
    scored: Scored, metrics: Mapping[str, Metric], code: str | None, has_lpips: Callable[[], bool]
) -> bool:
    """Whether scoring again would change nothing: no other `code`, no other metric, no LPIPS now to be had."""
    own = describe_users_metrics(metrics)
    if scored.code != code or any(scored.users_metrics.get(name) != each for name, each in own.items()):
        return False
    for name, protocol in PROTOCOLS.items():
        scores = scored.protocols.get(name)
        if not scores or scores.version != protocol.version or metrics.keys() - scores.mean.keys():
            return False
    missing = "lpips" in metrics and scored.lpips_missing
    return not missing or missing.endswith(TOO_SMALL) or not has_lpips()


def _work(job: Job, place: Place) -> Outcome:
    try:
        if not place.marker.exists():
            raise BenchkitError(f"a worker cannot see {place.runs}; put --runs on storage that every node shares")
        os.chdir(place.directory)
        os.environ.update(place.variables)
        torch.set_num_threads(place.threads)
        if place.per_gpu > 1:
            stop_drawing_bars()
        with redirect_stdout(sys.stderr):
            evaluation, folder, _ = run(job, place.runs, choose_device(place.device), wait=True)
    except Exception as error:
        is_crowded_out = place.per_gpu > 1 and is_out_of_memory(error)
        return Outcome(job=job, status="to do") if is_crowded_out else _failure(job, error)
    mean = evaluation.scores.protocols["standard"].mean if evaluation else {}
    return Outcome(job=job, status="finished", psnr=mean.get("psnr"), niqe=mean.get("niqe"), path=folder)


def run_jobs(
    jobs: Sequence[Job], runs: Path, device: str | None, ray_address: str | None, per_gpu: int = 1
) -> Iterator[Outcome]:
    """Yields each outcome as it comes. A failure is an outcome like any other."""
    if _finds_no_gpu(device, ray_address):
        note(describe_choice(torch.device("cpu"), None))
    runs.mkdir(parents=True, exist_ok=True)
    variables = {name: value for name, value in os.environ.items() if name.startswith("BENCHKIT_")}
    variables["BENCHKIT_HOME"] = str(home().resolve())
    threads = max(1, torch.get_num_threads() // per_gpu)
    place = Place(runs.resolve(), device, Path.cwd(), variables, threads, runs.resolve(), per_gpu)
    crowded_out = []
    for outcome in _on_a_cluster(jobs, place, ray_address) if ray_address else _here(jobs, place):
        if outcome.status == "to do":
            crowded_out.append(outcome.job)
        else:
            yield outcome
    if crowded_out:
        note(f"{len(crowded_out)} ran out of memory on a shared GPU, and will now each have one alone.")
        yield from run_jobs(crowded_out, runs, device, ray_address)


def time_models(outcomes: Iterable[Outcome], resolutions: Sequence[str], runs: Path, device: str | None) -> list[Speed]:
    """Here, and one at a time, so that the timings can be compared."""
    scored = [each.path for each in outcomes if each.path and not each.error]
    if not (resolutions and scored):
        return []
    return list(measure_speeds(scored_subjects(runs, scored), resolutions, choose_device(device), runs))


def check_sharing(device: str | None, ray_address: str | None) -> None:
    if _finds_no_gpu(device, ray_address):
        raise UsageError(f"--jobs-per-gpu needs a GPU, and there is none ({why_no_gpu()}); leave it out")
    if (device or "").lower() == "cpu":
        raise UsageError("--jobs-per-gpu needs a GPU; leave it out, or choose another --device")


def _finds_no_gpu(device: str | None, ray_address: str | None) -> bool:
    """Opening one in this process would take some of its memory, or on some clusters all use of it."""
    return not (ray_address or device or torch.cuda.is_available() or torch.backends.mps.is_available())


def _on_a_cluster(jobs: Sequence[Job], place: Place, address: str) -> Iterator[Outcome]:
    with tempfile.TemporaryDirectory(prefix=".sweep-", dir=place.runs) as marker:
        yield from _on_ray(jobs, place._replace(marker=Path(marker)), address)


def _lost(job: Job) -> Outcome:
    return _failure(job, BenchkitError("its process was killed each time; check the free memory"))


def _send_outcome(job: Job, place: Place, parent: int, sender: Connection) -> None:
    end_with(parent)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The sweep takes that, and ends this.
    sender.send(_work(job, place))


def _start(job: Job, place: Place) -> tuple[Connection, BaseProcess]:
    spawning = multiprocessing.get_context("spawn")
    receiver, sender = spawning.Pipe(duplex=False)
    worker = spawning.Process(target=_send_outcome, args=(job, place, os.getpid(), sender))
    with sender:
        worker.start()
    return receiver, worker


def _end(receiver: Connection, worker: BaseProcess) -> None:
    worker.join(GRACE)
    worker.kill()
    worker.join()
    receiver.close()


def _here(jobs: Sequence[Job], place: Place) -> Iterator[Outcome]:
    waiting = deque((job, 0) for job in jobs)
    running: dict[Connection, tuple[BaseProcess, Job, int]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < place.per_gpu:
                job, retries = waiting.popleft()
                receiver, worker = _start(job, place)
                running[receiver] = worker, job, retries
            ready = wait(list(running))
            receiver = next(each for each in running if each in ready)
            try:
                outcome = receiver.recv()
            except EOFError:
                outcome = None
            worker, job, retries = running.pop(receiver)
            _end(receiver, worker)
            if outcome is None and retries < RETRIES:
                waiting.appendleft((job, retries + 1))
            else:
                yield outcome or _lost(job)
    finally:
        for receiver, (worker, *_) in running.items():
            _end(receiver, worker)


def ray_resources(
    nodes: Sequence[Mapping[str, float]], device: str | None, threads: int, per_gpu: int = 1
) -> dict[str, float]:
    """What a job asks for. A cluster adds nodes to suit the jobs that wait, so those that are up may not be all."""
    if (device or "").startswith("cuda") or (device is None and any(node.get("GPU") for node in nodes)):
        return {"num_cpus": 1, "num_gpus": RAY_GRAINS // per_gpu / RAY_GRAINS}
    if per_gpu > 1:
        raise UsageError("--jobs-per-gpu needs a GPU, and no job would get one; leave it out, or pass --device cuda")
    return {"num_cpus": min([threads, *(node["CPU"] for node in nodes if node.get("CPU"))]), "num_gpus": 0}


def _on_ray(jobs: Sequence[Job], place: Place, address: str) -> Iterator[Outcome]:
    try:
        import ray
    except ImportError:
        raise BenchkitError("--ray needs Ray; install benchkit with its extra, as in pip install '.[ray]'") from None
    try:
        connection = ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except ConnectionError as error:
        raise BenchkitError(f"no Ray cluster answers at {address} ({error}); check it with `ray status`") from None
    except ValueError as error:
        raise BenchkitError(f"Ray refuses {address} ({error}); check it, and pip install '.[ray]'") from None
    with connection:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        needs = ray_resources(nodes, place.device, place.threads, place.per_gpu)
        if not any(
            node.get("CPU", 0) >= needs["num_cpus"] and node.get("GPU", 0) >= needs["num_gpus"] for node in nodes
        ):
            note(f"Waiting for the cluster to add a node with {'a GPU' if needs['num_gpus'] else 'processors'}.")
        # Ray's own retries have no limit for a task that its memory monitor kills.
        task = ray.remote(num_cpus=needs["num_cpus"], num_gpus=needs["num_gpus"], max_calls=1, max_retries=0)(_work)
        pending = {task.remote(job, place): (job, 0) for job in jobs}
        losses = ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError, ray.exceptions.NodeDiedError
        while pending:
            [done], _ = ray.wait(list(pending))
            job, retries = pending.pop(done)
            try:
                yield ray.get(done)
            except losses:
                if retries < RETRIES:
                    pending[task.remote(job, place)] = job, retries + 1
                else:
                    yield _lost(job)
            except ray.exceptions.RayError as error:
                yield _failure(job, error)
