"""Train an LSTM on Synthea visits with simulated outcomes, and judge it on other patients.

python examples/lstm_synthea.py SYNTHEA_CSV_FOLDER OUTPUT_FOLDER
"""

import sys
from pathlib import Path

from matplotlib import pyplot
from sklearn.model_selection import train_test_split

import riskset as rs

export, out = map(Path, sys.argv[1:])

# Predict four years after each patient's first encounter, from everything recorded by then.
study = rs.Study.from_dict(
    {
        "records": {"format": "synthea", "path": export},
        "cohort": {"index": {"codes": ["*"], "source": "visit"}, "delay": "4y"},
        "outcome": {"event": "death"},
    }
)
sequences = study.sequences()
print(sequences, end="\n\n")

# Replace the recorded outcome by one whose true risk is known.
truth = rs.simulate.sequence_outcomes(sequences, "burden")
print(truth, end="\n\n")

X, X_test, y, y_test, _, true_risk = train_test_split(
    sequences, truth.y, truth.true_risk, test_size=0.2, random_state=0
)
model = rs.SurvivalLSTM()
print(model.estimate_memory(X, y), end="\n\n")
model.fit(X, y)
print("LSTM:", rs.concordance(y_test, model.predict(X_test)), end="\n\n")
print("True risk:", rs.concordance(y_test, true_risk))

figure, (left, middle, right) = pyplot.subplots(1, 3, figsize=(13, 4), layout="constrained")
truth.plot(left)
model.plot_training(middle)
rs.calibration(y_test, model.predict_risk(X_test, 1826)[:, 0], 1826, n_groups=5).plot(right)
out.mkdir(parents=True, exist_ok=True)
figure.savefig(out / "lstm_synthea.png", dpi=120)
print(f"\nWrote {out / 'lstm_synthea.png'}")
