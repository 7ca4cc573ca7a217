"""A step as one CUDA graph, since launching a small network's hundreds of kernels takes longer than running them.

A graph repeats the launches and none of the Python between them. So it is only for our own code, and it is trusted
only after it has agreed with ordinary steps on batches other than the one that it was recorded on.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor

from benchkit.progress import note
from benchkit.training.feed import Batch, Group
from benchkit.training.gather import upload
from benchkit.training.objective import Objective

WARM_UPS = 3  # Ordinary steps at a shape before it is recorded. They make the optimizers' state, and check kernels.
TRIALS = 2
MOST_GRAPHS = 8
LEAST_SHARE = 0.05  # Of the steps. A rarer shape would not repay its graph.
# Atomic sums differ in their last digits, which Adam makes a whole step of wherever a gradient is next to nothing.
LOSS_TOLERANCE, MOVE_TOLERANCE = 1e-2, 0.1

Call = Callable[[], object]
Recorder = Callable[[Call], Call]  # From a function to what launches its kernels again. It may run the function.


def cuda_recorder(device: torch.device) -> Recorder:
    # The graphs may share their memory, as they run in turn and their results are copied at once.
    pool, stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream(device)

    def record(function: Call) -> Call:
        graph, mode = torch.cuda.CUDAGraph(), torch.cuda.get_sync_debug_mode()
        with torch.cuda.device(device), warnings.catch_warnings(action="ignore"):
            stream.wait_stream(torch.cuda.current_stream())
            torch.cuda.set_sync_debug_mode("error")  # A wait is harmless here, but not in the middle of a capture.
            try:
                with torch.cuda.stream(stream):
                    function()
            finally:
                torch.cuda.set_sync_debug_mode(mode)
                torch.cuda.current_stream().wait_stream(stream)
            with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
                function()
        return graph.replay

    return record


def stepper(objective: Objective) -> Callable[[Batch], float | Tensor]:
    """The fastest way to take the objective's `step`."""
    if objective.device.type == "cuda" and can_replay(objective):
        return Replayer(objective, cuda_recorder(objective.device))
    return objective.step


def can_replay(objective: Objective) -> bool:
    """Only fused optimizers read their rate from the device."""
    parts = [part for optimizer in objective.optimizers.values() for part in optimizer.param_groups]
    is_plain = objective.is_replayable and objective.is_all_ours() and objective.dtype != torch.float16
    return is_plain and all(part.get("fused") for part in parts)


@dataclass
class Graph:
    replay: Call
    inputs: Group
    tags: list[str]  # Of what it sees beside the loss.
    outputs: Tensor  # The loss, and those.
    trials: int = 0


class Replayer:
    def __init__(self, objective: Objective, record: Recorder) -> None:
        self.objective, self.record, self.has_failed = objective, record, False
        self.graphs: dict[tuple[torch.Size, ...], Graph] = {}
        self.counts = Counter[int]()  # By the hash of the shapes, of which there may be a new set at every step.
        self.steps = 0
        self.parts = [part for optimizer in objective.optimizers.values() for part in optimizer.param_groups]
        self.rates = torch.zeros(len(self.parts), device=objective.device)
        self.rates_sent: list[float] = []

    def __call__(self, batch: Batch) -> float | Tensor:
        groups = iter(batch.groups)
        group = next(groups)
        if self.has_failed or len(group[0]) < batch.size:
            return self.objective.step(batch._replace(groups=chain([group], groups)))
        batch, shapes = batch._replace(groups=[group]), tuple(tensor.shape for tensor in group)
        self.steps += 1
        self.counts[hash(shapes)] += 1
        graph = self.graphs.get(shapes)
        if graph and graph.trials == TRIALS:
            loss, *seen = self._replay(graph, batch).unbind()
            self.objective.seen |= zip(graph.tags, seen, strict=True)
            return loss
        if graph:
            return self._try(graph, batch)
        if self.counts[hash(shapes)] > max(WARM_UPS, LEAST_SHARE * self.steps) and len(self.graphs) < MOST_GRAPHS:
            with self._in_vain():
                self.graphs[shapes] = self._recorded(batch)
        return self.objective.step(batch)

    def _recorded(self, batch: Batch) -> Graph:
        [group] = batch.groups
        objective, graph = self.objective, Graph(lambda: None, tuple(map(torch.clone, group)), [], torch.empty(0))

        def step() -> None:
            objective.seen = {}
            loss = torch.as_tensor(objective.step(batch._replace(groups=[graph.inputs])))
            graph.tags = [*objective.seen]
            graph.outputs = torch.stack([loss, *map(torch.as_tensor, objective.seen.values())])

        rates = {part["part"]: rate for part, rate in zip(self.parts, self.rates, strict=True)}
        own_rate, own_parts = objective.rate, [part.copy() for part in self.parts]
        objective.rate = lambda part, epoch, progress: rates[part]
        for part in self.parts:
            part["capturable"] = True
        try:
            graph.replay = self.record(step)
        finally:
            objective.rate = own_rate
            for part, own in zip(self.parts, own_parts, strict=True):
                part.clear()
                part.update(own)
        return graph

    def _replay(self, graph: Graph, batch: Batch) -> Tensor:
        rates = [self.objective.rate(part["part"], batch.epoch, batch.progress) for part in self.parts]
        if rates != self.rates_sent:
            self.rates.copy_(upload(torch.tensor(rates), self.rates.device))
            self.rates_sent = rates
        [group] = batch.groups
        torch._foreach_copy_(graph.inputs, group)
        graph.replay()
        return graph.outputs.clone()

    def _try(self, graph: Graph, batch: Batch) -> float | Tensor:
        """Take the step both ways, and keep the ordinary one."""
        before = self._weights()
        with self._in_vain():
            replayed, moved = self._replay(graph, batch), self._weights() - before
        loss = self.objective.step(batch)
        seen = torch.stack([*map(torch.as_tensor, (loss, *(self.objective.seen[tag] for tag in graph.tags)))])
        if self.has_failed or not seen.isfinite().all():  # The loop will name a NaN.
            return loss
        expected = self._weights() - before
        is_close = (replayed - seen).abs() <= LOSS_TOLERANCE * seen.abs().max()
        if is_close.all() and (moved - expected).norm() <= MOVE_TOLERANCE * expected.norm():
            graph.trials += 1
        else:
            self._give_up("it differs from an ordinary step")
        return loss

    def _weights(self) -> Tensor:
        networks = self.objective.networks.values()
        return torch.cat([each.detach().flatten() for network in networks for each in network.parameters()])

    @contextmanager
    def _in_vain(self) -> Iterator[None]:
        """Steps within it leave no trace, and an error in them only ends the use of graphs."""
        objective, device = self.objective, self.objective.device
        tensors = [each for network in objective.networks.values() for each in network.state_dict().values()]
        states = [state for optimizer in objective.optimizers.values() for state in optimizer.state.values()]
        tensors += [each for state in states for each in state.values() if isinstance(each, Tensor)]
        copies, seen = [*map(torch.clone, tensors)], objective.seen
        learning = [(each, each.requires_grad) for part in self.parts for each in part["params"]]
        try:
            with torch.random.fork_rng([device] if device.type == "cuda" else []):
                yield
        except RuntimeError as error:
            self._give_up(str(error).partition("\n")[0])
        finally:
            objective.seen = seen
            for tensor, copy in zip(tensors, copies, strict=True):
                tensor.copy_(copy)
            for parameter, is_learning in learning:  # A step that failed may have left its critic frozen.
                parameter.requires_grad_(is_learning)

    def _give_up(self, cause: str) -> None:
        self.has_failed = True
        self.graphs.clear()
        note(f"Warning: the step cannot be replayed as a CUDA graph ({cause}), so training is slower but no different.")
