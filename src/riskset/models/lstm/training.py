"""Gradient descent, with early stopping on validation patients."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch

from riskset.core.arrays import Floats, Ints
from riskset.core.errors import InputError
from riskset.core.progress import step
from riskset.metrics import concordance
from riskset.models.lstm.architecture import Weights
from riskset.models.lstm.checkpoints import Checkpoint
from riskset.models.lstm.heads import Head
from riskset.models.lstm.inputs import Sample
from riskset.models.lstm.network import Dropout, Network
from riskset.models.lstm.task import Task

_MIN_GAIN = 1e-4
_AVERAGE_EPOCHS = 0.5  # How far back the running average of the weights reaches.


@dataclass(frozen=True)
class Epoch:
    """One row of the training curves. Losses are means per patient."""

    epoch: int
    learning_rate: float
    training_loss: float
    validation_loss: float | None
    validation_concordance: float | None
    improved: bool


class Trainer:
    """Trains with Adam, and keeps a running average of the weights, which is less noisy.

    Each epoch's randomness comes from the seed and its number, so a resumed run repeats exactly
    what an unbroken one would have done.
    """

    def __init__(self, task: Task, device: torch.device, mixed_precision: bool) -> None:
        if mixed_precision and device.type != "cuda":
            raise InputError(f"mixed_precision needs a CUDA device, not {device.type!r}.")
        self.task, self.schedule, self.device = task, task.schedule, device
        self.network = Network(task.architecture, task.start).to(device)
        self.average = Network(task.architecture, task.start).to(device).requires_grad_(False)
        self.optimizer = torch.optim.Adam(
            self.network.parameters(),
            self.schedule.learning_rate,
            weight_decay=self.schedule.weight_decay,
            fused=device.type != "mps",
        )
        self.scaler = torch.amp.GradScaler("cuda", init_scale=1024, enabled=mixed_precision)
        self.start_embedding = torch.as_tensor(task.start["embedding"], device=device)
        self.frozen = torch.as_tensor(task.frozen, device=device)
        self.best: Weights = task.start
        self.epochs: list[Epoch] = []

    def run(self, max_epochs: int, checkpoint: Path | None) -> None:
        """Train until validation stops improving, going on from `checkpoint` if it exists."""
        fingerprint = self.task.fingerprint() if checkpoint else ""
        if checkpoint and checkpoint.exists():
            self._restore(Checkpoint.read(checkpoint, fingerprint))
        with step("Training the LSTM", max_epochs - len(self.epochs)) as advance:
            while len(self.epochs) < max_epochs and self._since_best() < self.schedule.patience:
                self.run_epoch()
                if checkpoint:
                    self._state().write(checkpoint, fingerprint)
                advance()

    def run_epoch(self) -> None:
        """Pass once over the training patients, then judge the averaged weights."""
        task, schedule, number = self.task, self.schedule, len(self.epochs) + 1
        rng = np.random.default_rng([schedule.seed, number])
        dropout = Dropout(schedule.dropout, int(rng.integers(2**63)), self.device)
        rate = self._learning_rate()
        self.optimizer.param_groups[0]["lr"] = rate
        batches = task.batches(rng)
        starts = range(0, len(batches), schedule.accumulation)
        share = 1 - math.exp(-1 / (_AVERAGE_EPOCHS * len(starts)))
        loss = 0.0
        for start in starts:
            loss += self._descend(batches[start : start + schedule.accumulation], dropout)
            self._update_average(share)
        validation_loss, validation_concordance = self._validate()
        if not math.isfinite(loss + (validation_loss or 0)):
            raise InputError(f"Training diverged in epoch {number}. Lower learning_rate.")
        kept = [epoch.validation_loss or 0 for epoch in self.epochs if epoch.improved]
        improved = not kept or validation_loss is None or validation_loss < kept[-1] - _MIN_GAIN
        loss /= float(task.training.weights.sum())
        self.epochs.append(
            Epoch(number, rate, loss, validation_loss, validation_concordance, improved)
        )
        if improved:
            self.best = self.average.weights()

    def final_head(self) -> Head:
        """The head with its baseline fitted to every patient, under the best weights."""
        network = Network(self.task.architecture, self.best).to(self.device)
        parts = [(self._outputs(network, each), each.y, each.weights) for each in self.task.samples]
        return self.task.head.with_baseline(*map(np.concatenate, zip(*parts, strict=True)))

    def _outputs(self, network: Network, sample: Sample) -> Floats:
        return sample.add_linear(network.outputs(sample.inputs, self.schedule.batch_size))

    def _descend(self, batches: list[Ints], dropout: Dropout) -> float:
        """Take one step on the batches' joint gradient, and return their loss."""
        total = 0.0
        self.optimizer.zero_grad()
        for batch in map(self.task.training.take, batches):
            outputs = self.network(batch.inputs, dropout, self.scaler.is_enabled())
            loss, gradient = self.task.head.loss(
                batch.add_linear(outputs.detach().cpu().numpy()), batch.y, batch.weights
            )
            total += loss
            if gradient.any():  # A Cox batch without an event teaches nothing.
                mean = torch.as_tensor(gradient / sum(map(len, batches))).to(outputs)
                outputs.backward(self.scaler.scale(mean))
        if self.network.output.weight.grad is not None:
            self._apply_gradient()
        return total

    @torch.no_grad()
    def _apply_gradient(self) -> None:
        embedding, start = self.network.embedding, self.start_embedding
        self.scaler.unscale_(self.optimizer)
        if embedding.grad is None:  # No patient of this step has a visit.
            embedding.grad = torch.zeros_like(embedding)
        embedding.grad.add_(embedding - start, alpha=self.schedule.embedding_pull)
        embedding.grad[self.frozen] = 0
        if self.schedule.clip_norm is not None:
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), self.schedule.clip_norm)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        embedding[self.frozen] = start[self.frozen]  # Weight decay moves them without a gradient.

    @torch.no_grad()
    def _update_average(self, share: float) -> None:
        for mean, now in zip(self.average.parameters(), self.network.parameters(), strict=True):
            mean.lerp_(now, share)

    def _validate(self) -> tuple[float | None, float | None]:
        task, sample = self.task, self.task.validation
        if sample is None:
            return None, None
        outputs = self._outputs(self.average, sample)
        loss = task.head.loss(outputs, sample.y, sample.weights)[0] / float(sample.weights.sum())
        score = task.head.score(outputs[sample.inputs.state_offsets[:-1]], task.cause)
        try:
            index = concordance(sample.y, score, cause=task.cause, weights=sample.weights)
        except InputError:  # No pair is comparable. The loss still decides when to stop.
            return loss, None
        return loss, index.estimate

    def _since_best(self) -> int:
        return next((n for n, epoch in enumerate(reversed(self.epochs)) if epoch.improved), 0)

    def _learning_rate(self) -> float:
        """Halved once half the patience is spent."""
        rate = self.epochs[-1].learning_rate if self.epochs else self.schedule.learning_rate
        return rate / 2 if self._since_best() == (self.schedule.patience + 1) // 2 else rate

    def _state(self) -> Checkpoint:
        moments = {
            f"{index}.{name}": value.cpu().numpy()
            for index, state in self.optimizer.state_dict()["state"].items()
            for name, value in state.items()
        }
        weights = {"current": self.network.weights(), "average": self.average.weights()}
        notes = {"epochs": list(map(asdict, self.epochs)), "scaler": self.scaler.state_dict()}
        return Checkpoint({**weights, "best": self.best, "moments": moments}, notes)

    def _restore(self, checkpoint: Checkpoint) -> None:
        arrays, notes = checkpoint.arrays, checkpoint.notes
        for network, group in (self.network, "current"), (self.average, "average"):
            network.load_state_dict({name: torch.tensor(w) for name, w in arrays[group].items()})
        saved = self.optimizer.state_dict()
        for key, value in arrays.get("moments", {}).items():
            index, name = key.split(".")
            saved["state"].setdefault(int(index), {})[name] = torch.tensor(value)
        self.optimizer.load_state_dict(saved)
        if notes["scaler"]:
            self.scaler.load_state_dict(notes["scaler"])
        self.best = arrays["best"]
        self.epochs = [Epoch(**epoch) for epoch in notes["epochs"]]
