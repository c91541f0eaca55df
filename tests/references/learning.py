"""The formulas as the papers write them, one value at a time."""

import numpy as np


def squared_distances(points, words):
    return np.square(points[:, None].astype(float) - words[None]).sum(axis=2)


def shape_of(grid):
    rows, columns = grid.split("x")
    return int(rows), int(columns)


def cells_of(x, y, grids):
    """The number of each cell that holds the point."""
    first = 0
    for rows, columns in map(shape_of, grids):
        yield first + min(int(y * rows), rows - 1) * columns + min(int(x * columns), columns - 1)
        first += rows * columns


def pool(codes, frames, grids, combine=np.add):
    cell_count = sum(rows * columns for rows, columns in map(shape_of, grids))
    cells = np.zeros((cell_count, codes.shape[1]))
    for code, (x, y, _) in zip(codes, frames, strict=True):
        for cell in cells_of(x, y, grids):
            cells[cell] = combine(cells[cell], code)
    return cells


def hard(point, words):
    return np.eye(len(words))[squared_distances(point[None], words).argmin()]


def soft(point, words, count=5, beta=10):
    distances = squared_distances(point[None], words)[0]
    code = np.zeros(len(words))
    near = np.argsort(distances)[:count]
    code[near] = np.exp(-beta * distances[near])
    return code / code.sum()


def llc(point, words, count=5, ridge=1e-4):
    near = np.argsort(squared_distances(point[None], words)[0])[:count]
    code = np.zeros(len(words))
    local = (words[near] - point).astype(float) @ (words[near] - point).T
    code[near] = np.linalg.solve(local + ridge * np.trace(local) * np.eye(count), np.ones(count))
    return code / code.sum()


def vlad(point, words):
    return (hard(point, words)[:, None] * (point - words)).ravel()


KERNELS = {
    "intersection": lambda x, y: sum(map(min, x, y)),
    "chi_squared": lambda x, y: sum(
        2 * a * b / (a + b) for a, b in zip(x, y, strict=True) if a + b
    ),
    "hellinger": lambda x, y: np.sqrt(x * y).sum(),
    "linear": lambda x, y: (x * y).sum(),
    "rbf": lambda x, y: np.exp(-np.square(x - y).sum()),
}


def opa(differences, c, *, stabilised):
    deviations = differences.std(axis=0) if stabilised else 1
    kept = np.ones(differences.shape[1])
    if stabilised:
        kept = np.where(differences.mean(axis=0) > 0.03 * deviations, 1.0, 0.0)
    eta = kept / kept.sum()
    iterates = []
    for v in differences * kept / deviations:
        if v.any():
            eta = np.maximum(eta + min(c, max(0, 1 - eta @ v) / (v @ v)) * v, 0)
        iterates.append(eta)
    eta = np.mean(iterates, axis=0) / deviations if stabilised else eta
    return eta / eta.sum()
