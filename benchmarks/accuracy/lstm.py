"""The LSTM against known truth: its concordance, its attributions and its memory estimate."""

import argparse
import multiprocessing
import time
import warnings

import numpy as np
import polars as pl

import riskset as rs
from benchmarks.timing import peak_mb
from riskset.evaluate.landmarks import cox_on_counts

TEST_PATIENTS = 8_000
HORIZON = 730

# Each case is dominated by another part of the estimate: its sequences, then its model.
LONG = {"visits": 60, "codes_per_visit": 10}
MEMORY_CASES = {
    "small": ({"patients": 1_000}, {}),
    "records": ({"patients": 6_000, "visits": 15, "codes_per_visit": 40}, {}),
    "reference": ({"patients": 160, **LONG}, {"hidden_size": 256, "layers": 2, "max_visits": None}),
    "batch": ({"patients": 640, **LONG}, {"hidden_size": 256, "layers": 2, "batch_size": 512}),
    "weights": (
        {"patients": 200, "codes_per_visit": 40, "codes": 100_000},
        {"embedding_size": 1024, "min_patients": 1},
    ),
}


def accuracy(signal, patients, seed):
    """Default settings, judged on new patients, beside two Cox models and the truth."""
    past = rs.simulate.visit_sequences(patients + TEST_PATIENTS, seed=seed)
    truth = rs.simulate.sequence_outcomes(past, signal, seed=seed + 1_000)
    train, test = slice(patients), slice(patients, None)
    X, y = truth.sequences, truth.y

    start = time.process_time()
    model = rs.SurvivalLSTM(device="cpu").fit(X[train], y[train])
    seconds = time.process_time() - start
    counts, risk = X.code_counts(), model.predict_risk(X[test], HORIZON)[:, 0]
    with warnings.catch_warnings(action="ignore", category=rs.RisksetWarning):
        scores = {
            "truth": truth.true_risk[test],
            "lstm": model.predict(X[test]),
            "cox": rs.Cox().fit(counts[train], y[train]).predict(counts[test]),
            "penalised cox": cox_on_counts(X[train], y[train], X[test], HORIZON)[:, 0],
        }
    c = {name: rs.concordance(y[test], score).estimate for name, score in scores.items()}
    report = [", ".join(f"{name} {value:.3f}" for name, value in c.items())]
    if signal == "order":
        closed = [(c["lstm"] - c[cox]) / (c["truth"] - c[cox]) for cox in ("cox", "penalised cox")]
        report.append("gap closed {:.0%} and {:.0%}".format(*closed))
    report.append(f"mean error in risk {np.abs(risk - truth.risk_by(HORIZON)[test]).mean():.3f}")
    if truth.planted:
        sizes = pl.col("contribution").abs()
        codes = model.attribute(X[test][:200], HORIZON).group_by("code").agg(sizes.sum())
        found = codes.top_k(len(truth.planted), by="contribution")["code"].is_in(truth.planted)
        report.append(f"{found.sum()} of the top {len(found)} codes are planted")
    report.append(f"{len(model.history_)} epochs, {seconds:.0f} CPU s")
    print(f"{signal}, seed {seed}: {'; '.join(report)}", flush=True)


def memory(name):
    """Fit for two epochs in this process, which must be fresh."""
    sizes, settings = MEMORY_CASES[name]
    # Simulating takes more memory than fitting, so it is done in parts.
    part = min(sizes["patients"], 1_000)
    X = rs.simulate.visit_sequences(**sizes | {"patients": part})
    X = X[np.arange(sizes["patients"]) % part]
    y = rs.simulate.sequence_outcomes(X[:part], "none").y[np.arange(len(X)) % part]
    model = rs.SurvivalLSTM(device="cpu", max_epochs=2, **settings).fit(X, y)
    measured = peak_mb()
    estimate = model.estimate_memory(X, y)
    print(
        f"{name}: estimated {estimate.peak:,.0f} MB, measured {measured:,.0f} MB "
        f"({estimate.peak / measured - 1:+.0%})",
        flush=True,
    )


if __name__ == "__main__":
    signals = ["order", "codes", "burden", "none"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=20_000)
    parser.add_argument("--seeds", type=int, nargs="*", default=[0])
    parser.add_argument("--signals", nargs="*", choices=signals, default=signals)
    parser.add_argument("--memory", nargs="*", choices=MEMORY_CASES, default=list(MEMORY_CASES))
    options = parser.parse_args()
    for signal in options.signals:
        for seed in options.seeds:
            accuracy(signal, options.patients, seed)
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        pool.map(memory, options.memory, chunksize=1)
