"""The table of encoders. Settings choose one by its `kind`."""

from spark_bovw.learning.encoders.direct import Direct
from spark_bovw.learning.encoders.distances import Distances
from spark_bovw.learning.encoders.fisher import Fisher
from spark_bovw.learning.encoders.sparse import Sparse
from spark_bovw.learning.encoders.vlad import Vlad
from spark_bovw.learning.encoders.votes import Hard, Llc, Soft

AnyEncoder = Hard | Soft | Llc | Sparse | Vlad | Fisher | Direct | Distances
