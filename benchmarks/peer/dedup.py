"""imagededup on a folder, with its own thresholds. It writes each image's matches as JSON.

Its network is MobileNetV3-Small. Here that has timm's ImageNet weights, not torchvision's.
"""

import json
import sys
from pathlib import Path

import timm
from imagededup.methods import CNN, PHash
from imagededup.utils import CustomModel
from imagededup.utils.models import MobilenetV3


def _network() -> CNN:
    model = timm.create_model("mobilenetv3_small_100.lamb_in1k", pretrained=True, num_classes=0)
    model.conv_head = model.act2 = model.flatten  # imagededup stops at the pooling layer.
    return CNN(False, CustomModel("mobilenet", model.eval(), MobilenetV3.transform))


if __name__ == "__main__":
    method, images, out = sys.argv[1:]
    finder = _network() if method == "CNN" else PHash(verbose=False)
    Path(out).write_text(json.dumps(finder.find_duplicates(images, recursive=True)), "utf-8")
