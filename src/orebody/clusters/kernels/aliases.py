"""Names for the arrays that k-means passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.floating[Any]]
"""Points in rows: float32 or float64, C-ordered and read-only, so that kernels compile once."""
Doubles = NDArray[np.float64]
Singles = NDArray[np.float32]
Indices = NDArray[np.uint32]
"""Unsigned, which spares kernels Numba's test for a negative index."""

UNWEIGHTED: Doubles = np.frombuffer(b"")
"""Stands for a weight of 1 on every row."""
