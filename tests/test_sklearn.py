import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from spark_bovw import InputError, UnreadableImageError
from spark_bovw.sklearn import BovwClassifier, BovwTransformer
from tests.support.commands import TINY
from tests.support.images import collection

TRAINING, TEST = (list(collection(8, seed=seed).values()) for seed in (0, 1))
LABELS = np.repeat([2, 10, 30], 8)


@pytest.mark.parametrize("learner", [LinearSVC(), RandomForestClassifier(random_state=0)])
def test_any_learner_follows_the_transformer(learner):
    pipeline = clone(make_pipeline(BovwTransformer(TINY), learner)).fit(TRAINING, LABELS)
    assert pickle.loads(pickle.dumps(pipeline)).score(TEST, LABELS) == 1
    assert np.linalg.norm(pipeline[0].transform(TEST), axis=1) == pytest.approx(1, abs=0.01)


def test_grid_search_over_settings():
    grid = {"overrides": [{"channels.fine.words": 1, "channels.coarse.words": 1}, {}]}
    search = GridSearchCV(BovwClassifier(TINY), grid, cv=2, error_score="raise").fit(
        TRAINING, LABELS
    )
    assert search.best_params_ == {"overrides": {}}
    assert np.array_equal(search.predict(TEST), LABELS)
    assert np.array_equal(search.classes_[search.predict_proba(TEST).argmax(axis=1)], LABELS)


def test_two_classes_have_one_signed_decision():
    classifier = BovwClassifier(TINY).fit(TRAINING[:16], LABELS[:16])
    assert np.array_equal(classifier.decision_function(TEST[:16]) > 0, LABELS[:16] == 10)


def test_a_column_of_paths_gives_a_frame_of_named_features(archive, files):
    frame = pd.DataFrame({"path": [archive / path for path in files], "year": 2020})
    columns = make_column_transformer((BovwTransformer(TINY), ["path"]), remainder="passthrough")
    features = columns.set_output(transform="pandas").fit_transform(frame)
    assert features.columns[0] == "bovwtransformer__fine_0"
    assert features.columns[-2] == f"bovwtransformer__coarse_{9 * 21 - 1}"
    alone = BovwTransformer(TINY).fit_transform(frame["path"])
    assert np.array_equal(features.iloc[:, :-1], alone)
    with pytest.raises(InputError, match="one column of images, and there are 2"):
        BovwTransformer(TINY).fit(frame)


@pytest.mark.parametrize("bad", [b"junk", "no such file.png", None, np.nan])
def test_unreadable_images_are_passed_over_on_request(bad):
    mixed = [bad, *TRAINING]
    labels = [99, *LABELS]
    with pytest.raises(UnreadableImageError):
        BovwClassifier(TINY).fit(mixed, labels)
    with pytest.warns(UserWarning, match="skipped 1 of"):
        classifier = BovwClassifier(TINY, unreadable="skip").fit(mixed, labels)
        shares = classifier.predict_proba(mixed)
        alone = classifier.predict([bad])
        features = BovwTransformer(TINY, unreadable="skip").fit_transform(mixed)
    assert classifier.model_.model_id == BovwClassifier(TINY).fit(TRAINING, LABELS).model_.model_id
    assert shares[0] == pytest.approx(1 / 3)
    assert alone == [2]
    assert np.array_equal(classifier.classes_[shares[1:].argmax(axis=1)], LABELS)
    assert list(features.any(axis=1)) == [False] + [True] * len(TRAINING)


def test_use_before_fit_says_so():
    for method in (BovwClassifier().predict, BovwTransformer().transform):
        with pytest.raises(NotFittedError):
            method(TEST)


def test_a_rule_holds_where_no_image_can_be_held_out(files):
    two = list(files.values())[::20]
    model = BovwClassifier(TINY, {"decision.max_error": 0.1}).fit(two, ["a", "b"]).model_
    assert model.decide(two) == [("a", "review", None), ("b", "review", None)]


def test_fit_transform_takes_a_generator(files):
    images = list(files.values())[::3]
    found = BovwTransformer(TINY).fit_transform(each for each in images)
    assert np.array_equal(found, BovwTransformer(TINY).fit(images).transform(images))
