"""The table of descriptors. Settings choose one by its `kind`."""

from spark_bovw.vision.colour import ColourHistogram, ColourStatistics
from spark_bovw.vision.hog import Hog
from spark_bovw.vision.keypoints import KeypointSift, Orb
from spark_bovw.vision.lbp import Lbp
from spark_bovw.vision.network import Network
from spark_bovw.vision.sift import DenseSift

AnyDescriptor = (
    DenseSift | Hog | Lbp | ColourHistogram | ColourStatistics | KeypointSift | Orb | Network
)
