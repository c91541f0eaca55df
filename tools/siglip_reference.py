"""Writes what the transformers library makes of an image and some phrases, for a test.

Usage: python -m tools.siglip_reference tests/fixtures/siglip/reference.npz
"""

import sys
from typing import Any

import numpy as np
from PIL import Image

PHRASES = ("a photo of a cat", "A Red  Tractor, in snow!", "Café 2024 ﬁsh", "猫", "it's x-ray_7")


def picture() -> Image.Image:
    from skimage import data

    return Image.fromarray(data.astronaut()[:448:2, :448:2])  # type: ignore[no-untyped-call]


def _reference() -> dict[str, Any]:
    from transformers import SiglipImageProcessor, SiglipModel, SiglipTokenizer

    name = "google/siglip-base-patch16-224"
    model = SiglipModel.from_pretrained(name).eval().requires_grad_(False)
    tokens = SiglipTokenizer.from_pretrained(name)(
        list(PHRASES), padding="max_length", max_length=64, return_tensors="pt"
    ).input_ids
    pixels = SiglipImageProcessor.from_pretrained(name)(picture(), return_tensors="pt").pixel_values
    image = model.vision_model(pixels).pooler_output
    phrases = model.text_model(tokens).pooler_output
    return {"tokens": tokens.numpy(), "image": image.numpy(), "phrases": phrases.numpy()}


if __name__ == "__main__":
    np.savez_compressed(sys.argv[1], **_reference())
