"""The table of kernels. Settings choose one by its `kind`."""

from spark_bovw.learning.kernels.chi_squared import ChiSquared
from spark_bovw.learning.kernels.intersection import Intersection
from spark_bovw.learning.kernels.products import Hellinger, Linear, Rbf

AnyKernel = Intersection | ChiSquared | Hellinger | Linear | Rbf
