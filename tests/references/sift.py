"""Dense SIFT at one scale, patch by patch and bin by bin."""

import numpy as np


def orientation_planes(plane):
    dy, dx = np.gradient(plane.astype(float))
    angle = np.arctan2(dy, dx) % (2 * np.pi) * 4 / np.pi
    gaps = np.abs((angle[..., None] - np.arange(8) + 4) % 8 - 4)
    return np.hypot(dx, dy)[..., None] * np.maximum(1 - gaps, 0)


def pooled(planes, y, x, bin_size):
    reach = np.arange(1 - bin_size, bin_size)
    triangle = 1 - np.abs(reach) / bin_size
    rows = np.clip(y + reach, 0, len(planes) - 1)
    columns = np.clip(x + reach, 0, planes.shape[1] - 1)
    return np.einsum("i,j,ijk->k", triangle, triangle, planes[np.ix_(rows, columns)])


def window(index, bin_size):
    offsets = np.arange(1 - bin_size, bin_size) - bin_size * (index - 1.5)
    return np.exp(-0.5 * (offsets / (1.5 * bin_size)) ** 2).mean()


def dense_sift(plane, bin_size, step, margin=0, *, root, floor, damp):
    planes = orientation_planes(plane)
    span = 3 * bin_size
    found = []
    for top in range(margin, plane.shape[0] - span, step):
        for left in range(margin, plane.shape[1] - span, step):
            values = np.concatenate(
                [
                    window(i, bin_size)
                    * window(j, bin_size)
                    * pooled(planes, top + i * bin_size, left + j * bin_size, bin_size)
                    for i in range(4)
                    for j in range(4)
                ]
            )
            contrast = values.sum() / (span + 1) ** 2
            values = np.minimum(values / max(np.linalg.norm(values), 1e-30), 0.2)
            values /= max(np.linalg.norm(values), 1e-30)
            if root:
                values = np.sqrt(values / max(values.sum(), 1e-30))
            if contrast < floor:
                values *= contrast / floor if damp else 0
            found.append(np.minimum(255, 512 * values))
    return np.array(found).astype(np.uint8)
