import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import riskset as rs
from riskset.core.sequences import offsets_of
from riskset.models.lstm import read_embeddings
from riskset.models.lstm.batches import Layout
from riskset.models.lstm.inputs import Encoder
from riskset.models.lstm.vocabulary import Vocabulary

SETTINGS = {"min_patients": 1, "lab_bins": 0, "time_inputs": True, "demographics": False}


def sequences_of(rows, through=0):
    columns = ["patient_id", "day", "code", "value", "visit_id"][: len(rows[0])]
    records = pl.DataFrame(rows, columns, orient="row")
    patients = records.select("patient_id").unique(maintain_order=True)
    return rs.VisitSequences.from_frames(patients, records, through)


def encoder_of(X, max_visits=None):
    return Encoder.learn(X, max_visits=max_visits, max_codes=None, sexes=(), **SETTINGS)


def test_rare_codes_are_unknown_and_values_fall_in_training_quantiles():
    labs = [(patient, 0, "lab", float(patient)) for patient in range(1, 7)]
    training = sequences_of([*labs, *[(1, 0, "rare", None)] * 3, (1, 0, "b", 1), (2, 0, "b", 2)])
    vocabulary = Vocabulary.learn(training, min_patients=2, lab_bins=2)
    assert (vocabulary.codes, vocabulary.edges.tolist()) == (("b", "lab"), [[3.5]])
    values = [("lab", 3.5), ("new", 1.0), ("lab", 99.0), ("lab", None), ("b", 2.0)]
    new = sequences_of([(1, day - 9, code, value) for day, (code, value) in enumerate(values)])
    tokens, offsets = vocabulary.tokenize(new)
    assert [part.tolist() for part in np.split(tokens, offsets[1:-1])] == [
        [2, 3],
        [0],
        [2, 4],
        [2],
        [1],
    ]


def test_visits_and_their_gaps_are_truncated_together():
    rows = [(1, -900, "a"), (1, -400, "b"), (1, -30, "a"), (1, -29, "c")]
    encoder = encoder_of(sequences_of(rows), max_visits=2)
    whole, latest = (encoder.encode(sequences_of(part)) for part in (rows, rows[2:]))
    assert encoder.vocabulary.codes == ("a", "c")
    np.testing.assert_array_equal(whole.timing, latest.timing)
    assert np.sinh(3 * whole.timing[:, 0]) * 30 == pytest.approx([0, 1])


def test_a_step_sees_neither_its_own_visit_nor_what_a_stay_records_later():
    stay = [(1, -1, "a", None, "stay"), (1, 4, "b", None, "stay"), (1, 7, "c", None, "stay")]
    later = [(1, day, "a", None, None) for day in (2, 5, 9)]
    X = sequences_of(stay + later, through=9)
    inputs = encoder_of(X.at(9)).encode(X, steps=np.array([3]))
    visits = [part.tolist() for part in np.split(inputs.tokens, inputs.visit_offsets[1:-1])]
    assert (visits, inputs.seen.tolist()) == ([[1], [1], [2, 1]], [1, 2, 3])


@given(st.lists(st.integers(0, 200), min_size=1, max_size=40))
def test_stages_give_every_visit_its_own_slot_and_waste_little(lengths):
    layout = Layout.of(offsets_of(np.array(lengths)))
    slots = sum(height * width for height, width in layout.stages)
    assert len(set(layout.slots)) == sum(lengths)
    assert layout.slots.max(initial=-1) < slots <= 2 * sum(lengths) + 100


def test_word2vec_text_is_read_with_codes_as_text(tmp_path):
    path = tmp_path / "vectors.txt"
    path.write_text("2 2\n0040 0.5 -1 \n250.00 2 3e-1 \n")
    assert read_embeddings(path, "ICD9/").rows() == [
        ("ICD9/0040", 0.5, -1),
        ("ICD9/250.00", 2, 0.3),
    ]
    for text in "1 2\n0040 0.5 much\n", "0040 0.5 -1\n0041 2 3\n":
        path.write_text(text)
        with pytest.raises(rs.InputError, match="word2vec"):
            read_embeddings(path)
