"""A recurrent network on visit sequences. Only `network` and `training` import PyTorch."""

from riskset.models.lstm.embeddings import read_embeddings
from riskset.models.lstm.estimator import SurvivalLSTM
from riskset.models.lstm.memory import MemoryEstimate

__all__ = ["MemoryEstimate", "SurvivalLSTM", "read_embeddings"]
