"""Preparing the teacher from SigLIP's published files. Only the driver of `index` does this."""

from spark_bovw.common.records import from_json
from spark_bovw.errors import InputError, needing
from spark_bovw.networks.sources import published_files, read_weights
from spark_bovw.networks.towers import IMAGE, PIECES, TEXT

with needing("network"):
    import safetensors.numpy
    from sentencepiece import SentencePieceProcessor

    from spark_bovw.networks.siglip import SiglipConfig, image_tower, text_tower

_FILES = ("config.json", "model.safetensors", PIECES)


def teacher_files(source: str) -> dict[str, bytes]:
    """What a `Teacher`'s folder holds, by name."""
    settings, weights, pieces = published_files(source, _FILES, "text.source")
    try:
        published = settings.read_json()
        if published.get("model_type") != "siglip":
            raise ValueError("its model_type is not siglip")
        config = from_json(SiglipConfig, published)
        vocabulary = pieces.read()
        SentencePieceProcessor(model_proto=vocabulary)  # It raises if the file is damaged.
        arrays = safetensors.numpy.load(read_weights(weights))
        towers = {IMAGE: image_tower(config, arrays, "int8")}
        # The text tower has a few huge activations, so int8 turns some vectors by 40 degrees.
        towers[TEXT] = text_tower(config, arrays, "stored_as_int8")
    except (OSError, KeyError, RuntimeError, ValueError, safetensors.SafetensorError) as error:
        raise InputError(
            f"text.source: {settings.parent} must hold SigLIP's {', '.join(_FILES)}, whole: {error}"
        ) from error
    return towers | {PIECES: vocabulary}
