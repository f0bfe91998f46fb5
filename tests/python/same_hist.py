import numpy as np


def assert_same(actual, expected):
    """Equal axes and cells: exactly for sums, and to rounding for means."""
    assert list(actual.axes) == list(expected.axes)
    assert actual.storage_type is expected.storage_type
    got, wanted = np.asarray(actual.view(flow=True)), np.asarray(expected.view(flow=True))
    if actual.kind != "MEAN":
        np.testing.assert_array_equal(got, wanted)
        return
    for field in wanted.dtype.names:
        np.testing.assert_allclose(got[field], wanted[field], rtol=1e-9, atol=1e-9, err_msg=field)
