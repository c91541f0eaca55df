"""What a channel learns without labels."""

from dataclasses import dataclass, fields
from functools import cached_property

from spark_bovw.common.types import Array, Floats


@dataclass(frozen=True)
class Dictionary:
    """Each part is present only where the channel's settings call for it."""

    words: Floats | None = None
    """(words, dimensions): k-means centres, the means of a Gaussian mixture, or a sparse basis."""
    variances: Floats | None = None
    priors: Floats | None = None
    projection: Floats | None = None
    """(descriptor dimensions + 1, dimensions): a matrix, with an offset in its last row."""
    idf: Floats | None = None
    examples: Floats | None = None
    """(folds, words, dimensions): patches of good images."""
    standardisation: Floats | None = None
    """(2, length): what is subtracted from each value of an encoding, and its factor."""

    @cached_property
    def gram(self) -> Floats:
        """The words' products with each other."""
        return self["words"] @ self["words"].T

    def arrays(self) -> dict[str, Array]:
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in parts.items() if value is not None}

    def __getitem__(self, part: str) -> Floats:
        """Return a part by name. The channel's settings must guarantee that it is present."""
        return self.arrays()[part]
