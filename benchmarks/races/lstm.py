"""One training epoch of the published architecture, beside padded batches.

Every contender starts from the same weights and trains on the same visits, with one hazard per
visit. They agree if the loss before training is the same.
"""

from itertools import pairwise

import numpy as np

from benchmarks.race import Race

BATCH = 16


def write_input(folder, seed, scale):
    import riskset as rs

    # Like the published run: 160 patients, about 920 codes, and no limit on visits or codes.
    past = rs.simulate.visit_sequences(
        round(160 * scale), visits=50, codes_per_visit=10, codes=920, seed=seed
    )
    records = past.to_frame()
    records.with_columns(day=records["visit_id"]).write_parquet(folder / "records.parquet")


def prepare(folder):
    """The training task, in which the first visit is history and each later one a step."""
    import polars as pl

    import riskset as rs

    records = pl.read_parquet(folder / "records.parquet")
    patients = records.group_by("patient_id", maintain_order=True).agg(pl.max("day"))
    X = rs.VisitSequences.from_frames(patients, records, through=np.inf)
    y = rs.outcome(patients["day"] + 1, np.arange(len(X)) % 10 < 7)
    model = rs.SurvivalLSTM.reference(
        batch_size=BATCH, max_visits=None, max_codes=None, validation_fraction=0
    )
    return model._prepare(X, y, None)


def ours(folder):
    import torch

    from riskset.models.lstm.training import Trainer

    task = prepare(folder)
    trainer = Trainer(task, torch.device("cpu"), mixed_precision=False)
    sample = task.training
    outputs = trainer.network.outputs(sample.inputs, BATCH)
    first_loss = task.head.loss(outputs, sample.y, sample.weights)[0] / len(sample.y)

    def epoch():
        trainer.run_epoch()
        return [first_loss]

    return epoch


def padded_epoch(folder, packed):
    import torch
    from torch import nn
    from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

    task = prepare(folder)
    inputs, events, start = task.training.inputs, task.training.y["event"], task.start
    visits = [codes.tolist() for codes in np.split(inputs.tokens, inputs.visit_offsets[1:-1])]
    patients = [visits[a:b] for a, b in pairwise(inputs.patient_offsets)]

    embedding = nn.Embedding.from_pretrained(torch.tensor(start["embedding"]), False, 0)
    lstm = nn.LSTM(128, 256, 2, dropout=0.3, batch_first=True)
    head = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Dropout(0.3), nn.Linear(256, 1))
    network = nn.ModuleList([embedding, lstm, head])
    with torch.no_grad():
        for name, weight in lstm.named_parameters():
            weight.copy_(torch.tensor(start[f"lstm.{name[-1]}.{name[:-1]}0"]))
        for layer, name in (head[0], "dense"), (head[3], "output"):
            layer.load_state_dict(
                {k: torch.tensor(start[f"{name}.{k}"]) for k in ("weight", "bias")}
            )
        head[3].bias += task.head.logits[0]
    optimizer = torch.optim.Adam(network.parameters(), 1e-3)

    def loss_of(rows):
        batch = [patients[row] for row in rows]
        lengths = torch.tensor([len(record) for record in batch])
        shape = len(batch), int(lengths.max()), max(len(v) for record in batch for v in record)
        codes, mask = fill(batch, shape)
        x = (embedding(codes) * mask[..., None]).sum(2) / mask.sum(2, keepdim=True).clamp(min=1)
        if packed:
            x = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
            states = pad_packed_sequence(lstm(x)[0], batch_first=True)[0]
        else:
            states = lstm(x)[0]
        step = torch.arange(1, shape[1] + 1)
        label = (step == lengths[:, None]) * torch.tensor(events[rows])[:, None]
        return nn.functional.binary_cross_entropy_with_logits(
            head(states)[..., 0], label.float(), (step <= lengths[:, None]).float(), reduction="sum"
        )

    rng, n_batches = np.random.default_rng(0), -(-len(patients) // BATCH)
    with torch.no_grad():
        network.eval()
        first_loss = sum(map(loss_of, np.array_split(np.arange(len(patients)), n_batches)))
        network.train()

    def epoch():
        for rows in np.array_split(rng.permutation(len(patients)), n_batches):
            optimizer.zero_grad()
            (loss_of(rows) / len(rows)).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()
        return [float(first_loss) / len(patients)]

    return epoch


def fill(batch, shape):
    import torch

    codes, mask = torch.zeros(shape, dtype=torch.long), torch.zeros(shape)
    for i, record in enumerate(batch):
        for j, visit in enumerate(record):
            codes[i, j, : len(visit)] = torch.tensor(visit)
            mask[i, j, : len(visit)] = 1
    return codes, mask


def padded(folder):
    return padded_epoch(folder, packed=False)


def padded_and_packed(folder):
    return padded_epoch(folder, packed=True)


RACES = [
    Race(
        "LSTM epoch, published architecture, 160 patients",
        write_input,
        ours,
        {"padded": padded, "padded, packed LSTM": padded_and_packed},
        targets={"padded": 7},
    )
]
