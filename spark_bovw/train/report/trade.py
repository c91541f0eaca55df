"""The charts of what reviewing buys, from a table of test predictions of any length."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.common.types import Json
from spark_bovw.learning.decisions.trade import Trade
from spark_bovw.storage.location import Location
from spark_bovw.storage.tables import read_batches

_CLASSES = 8  # with the most misses


def trade_charts(tested: Location, classes: Sequence[str]) -> Json:
    trade = Trade.of(len(classes))
    for rows in read_batches(tested, ["true_label", "label", "probability"]):
        truth = pc.index_in(rows["true_label"], pa.array(classes)).to_numpy()
        is_right = pc.equal(rows["true_label"], rows["label"]).to_numpy()
        trade.add(truth, is_right, rows["probability"].to_numpy())
    reviewed, errors, misses = trade.curves()
    steps = np.unique(reviewed, return_index=True)[1]
    worst = np.argsort(-misses[:, 0], kind="stable")[:_CLASSES]
    return {
        "errors": np.column_stack([reviewed, errors])[steps].tolist(),
        "misses": [
            (classes[n], np.column_stack([reviewed, misses[n]])[steps].tolist())
            for n in worst
            if misses[n, 0]
        ],
        "reliability": trade.reliability(),
    }
