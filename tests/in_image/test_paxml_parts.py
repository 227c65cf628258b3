"""The parts of the Paxml trainer that stand in for a library's own."""

import numpy as np
import pytest


@pytest.mark.parametrize("shape", [(3, 3, 4, 8), (8, 36)])
def test_muon_keeps_a_kernels_directions_and_evens_out_their_sizes(shape):
    from dalisuite.in_image.training.paxml.optimizers import orthogonalise

    matrix = np.random.default_rng(0).normal(size=shape).reshape(-1, shape[-1])
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    kernel = ((left * np.geomspace(1, 20, 8)) @ right).reshape(shape)
    update = np.asarray(orthogonalise(kernel))
    sizes = left.T @ update.reshape(matrix.shape) @ right.T
    np.testing.assert_allclose(sizes, np.diag(sizes.diagonal()), atol=1e-4)
    assert 0 < sizes.diagonal().max() < 2 * sizes.diagonal().min()
    assert update.std() == pytest.approx(0.2, abs=0.04)
