from .results import Results as Results
from .study import Study as Study
