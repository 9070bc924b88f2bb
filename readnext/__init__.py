"""A real-time news recommender and living lab.

`evaluate`, `train` and `tune` are imported on first use, so that the commands start at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["TrainedRecommender", "Tuned", "__version__", "evaluate", "train", "tune"]
__version__ = "0.2.0"

if TYPE_CHECKING:
    from readnext.evaluation.api import TrainedRecommender, Tuned, evaluate, train, tune
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("readnext.evaluation.api"), name)

    def __dir__() -> list[str]:
        return __all__
