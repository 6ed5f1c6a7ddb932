"""The update of a Gram matrix. The service and the context simulator both apply it."""

from policies.core.arrays import Array


def add_to_gram(gram: Array, rows: Array, weights: Array) -> None:
    """Add the weighted outer product of each of `rows` with itself to `gram`, in place.

    `rows` is shaped (..., n, columns + 1): an encoded context, followed by its outcome minus the
    reward origin. Each of `weights`, shaped (..., n), is 1 to add its row, -1 to remove it, or 0
    to skip it.
    """
    gram += (rows * weights[..., None]).swapaxes(-1, -2) @ rows
