"""A real lidar and a real model, against KITTI's labels."""

import numpy as np

from support.kitti import ground_plane_errors


def test_the_centres_are_near_the_labelled_ones(data, cli, tmp_path):
    errors = ground_plane_errors(data, cli, tmp_path)
    assert len(errors) >= 25
    assert np.median(errors) <= 0.4 and np.percentile(errors, 90) <= 1.2
