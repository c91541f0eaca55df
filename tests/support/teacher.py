"""A stand-in for SigLIP that has its files and its shape, and a teacher that knows stripes."""

import io
import json

import numpy as np
import safetensors.numpy
import sentencepiece

from spark_bovw.learning.packing import at_unit_length
from spark_bovw.networks import towers

WIDTH = 16
_STRIPES_SIZE = (56, 48)
ANGLES = {"across": 0, "down": np.pi / 3, "slant": 2 * np.pi / 3, "rare": np.pi / 2}


def _weight_shapes():
    shapes = {"text_model.embeddings.token_embedding.weight": (40, WIDTH)}
    shapes["text_model.embeddings.position_embedding.weight"] = (32, WIDTH)
    shapes["vision_model.embeddings.position_embedding.weight"] = (16, WIDTH)
    shapes["vision_model.embeddings.patch_embedding.weight"] = (WIDTH, 3, 8, 8)
    shapes["vision_model.embeddings.patch_embedding.bias"] = (WIDTH,)
    shapes["vision_model.head.probe"] = (1, 1, WIDTH)
    shapes["vision_model.head.attention.in_proj_weight"] = (3 * WIDTH, WIDTH)
    shapes["vision_model.head.attention.in_proj_bias"] = (3 * WIDTH,)
    layer = ["layer_norm1", "layer_norm2", "mlp.fc1", "mlp.fc2"]
    layer += [f"self_attn.{each}_proj" for each in ("q", "k", "v", "out")]
    names = [
        f"{tower}_model.encoder.layers.0.{each}" for tower in ("text", "vision") for each in layer
    ]
    names += ["text_model.head", "text_model.final_layer_norm", "vision_model.post_layernorm"]
    names += [
        f"vision_model.head.{n}" for n in ("attention.out_proj", "layernorm", "mlp.fc1", "mlp.fc2")
    ]
    for name in names:
        shapes |= {
            f"{name}.weight": (WIDTH,) * (1 if "norm" in name else 2),
            f"{name}.bias": (WIDTH,),
        }
    return shapes


def write_siglip(folder):
    """One layer in each tower, with random weights."""
    shapes = _weight_shapes()
    random = np.random.default_rng(0)
    folder.mkdir()
    weights = {name: random.normal(0, 0.3, shape).astype("f") for name, shape in shapes.items()}
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    tower = {"num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32}
    config = {"model_type": "siglip", "text_config": tower, "vision_config": tower}
    (folder / "config.json").write_text(json.dumps(config))
    text = iter(["a photo of the quick brown fox", "jumps over the lazy dog"])
    pieces = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=text,
        model_writer=pieces,
        vocab_size=30,
        model_type="char",
        minloglevel=2,
    )
    (folder / "spiece.model").write_bytes(pieces.getvalue())
    return folder


def knowing_stripes(monkeypatch):
    """In this process, an image's vector says its stripes' angle, and so does an angle's name."""

    def describe(_, image):
        down, across = np.gradient(np.asarray(image.convert("L").resize(_STRIPES_SIZE), float))
        return _vector_of(np.angle(((across + 1j * down) ** 2).sum()) / 2)

    def read(_, phrases):
        angles = (ANGLES.get(phrase.split()[-1]) for phrase in phrases)
        return np.array(
            [np.eye(WIDTH, dtype="f")[-1] if a is None else _vector_of(a) for a in angles]
        )

    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.setattr(towers.Teacher, "describe", describe)
    monkeypatch.setattr(towers.PhraseReader, "__call__", read)


def _vector_of(angle):
    vector = np.zeros((1, WIDTH), "f")
    vector[0, :2] = np.cos(2 * angle), np.sin(2 * angle)
    return at_unit_length(vector)[0]
