"""Text read eight bytes at a time. Whoever passes text pads it with that many spare bytes."""

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int32]

WORD = 8
