"""Adam for an embedding table on the CPU, touching only the rows that a batch used."""

import numba
import numpy as np
from numpy.typing import NDArray

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8

Floats = NDArray[np.float32]


@numba.njit(cache=True, fastmath=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def update_rows(
    table: Floats, moments: Floats, seat: NDArray[np.int32], rows: NDArray[np.int64], gradients: Floats, step: float
) -> None:
    """One step of size `step`, bias correction included, as `torch.optim.SparseAdam` takes it, without its sort.

    table [V, D]; moments [V, 2, D]; rows [M] and gradients [M, D], rows repeating; seat [V] is scratch, all zero.
    """
    width = table.shape[1]
    totals = np.empty_like(gradients)
    touched = np.empty_like(rows)
    count = 0
    for entry in range(len(rows)):
        row = rows[entry]
        if seat[row] == 0:
            touched[count] = row
            totals[count] = 0
            count += 1
            seat[row] = count
        total, gradient = totals[seat[row] - 1], gradients[entry]
        for column in range(width):
            total[column] += gradient[column]
    size, epsilon = np.float32(step), np.float32(EPSILON)
    pull_1, pull_2 = np.float32(1 - BETA_1), np.float32(1 - BETA_2)
    for index in range(count):
        row = touched[index]
        seat[row] = 0
        total, weights, first, second = totals[index], table[row], moments[row, 0], moments[row, 1]
        for column in range(width):
            first[column] += pull_1 * (total[column] - first[column])
            second[column] += pull_2 * (total[column] * total[column] - second[column])
            weights[column] -= size * first[column] / (np.sqrt(second[column]) + epsilon)
