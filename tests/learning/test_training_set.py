from spark_bovw.common.randomness import content_hash
from spark_bovw.learning.training_set import TrainingSet


def hashes(numbers):
    return [content_hash(str(number).encode()) for number in numbers]


def test_it_holds_every_training_image_and_hardly_any_other():
    trained = TrainingSet.of([hashes(range(3000)), [], hashes(range(3000, 5000))], 5000)
    assert trained.holds(hashes(range(5000))).all()
    assert trained.holds(hashes(range(5000, 105_000))).sum() <= 1
    assert trained.holds([]).shape == (0,)
