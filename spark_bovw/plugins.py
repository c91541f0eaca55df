"""What a plug-in builds on: a descriptor, an encoder or a kernel in a package of the user's."""

from spark_bovw.learning.encoders.base import Bag, Encoder
from spark_bovw.learning.encoders.pyramid import Pyramid
from spark_bovw.learning.kernels.base import AdditiveKernel, Kernel
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.vision.features import Descriptor, Picture

__all__ = [
    "AdditiveKernel",
    "Bag",
    "Descriptor",
    "Dictionary",
    "Encoder",
    "Kernel",
    "Picture",
    "Pyramid",
]
