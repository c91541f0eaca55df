"""Where tasks and table queries run. A step needs only these names, and never knows the engine."""

from spark_bovw.engine.base import Engine
from spark_bovw.engine.checkpoints import Checkpoint, Stages
from spark_bovw.engine.files import by_chunk, by_range, read_files, read_table, write_table
from spark_bovw.engine.removal import remove_files, remove_folder
from spark_bovw.engine.table import Row, Table, count_of, equals, literal, quoted
from spark_bovw.engine.tasks import OnBatches
