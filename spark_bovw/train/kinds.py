"""The one place that chooses how a kind of model is trained and assessed."""

from spark_bovw.config.settings import Settings
from spark_bovw.learning.flaws.predictor import FlawPredictor
from spark_bovw.learning.predictor import Predictor
from spark_bovw.train.assessment import Assessment, ClassAssessment, TagAssessment
from spark_bovw.train.flaws.assessment import FlawAssessment
from spark_bovw.train.flaws.trainer import FlawTrainer
from spark_bovw.train.svm import SvmTrainer
from spark_bovw.train.trainer import Trainer


def trainer_for(settings: Settings) -> Trainer:
    return FlawTrainer(settings) if settings.finds_flaws else SvmTrainer(settings)


def assessment_of(predictor: Predictor) -> Assessment:
    if isinstance(predictor, FlawPredictor):
        return FlawAssessment(predictor)
    return TagAssessment(predictor) if predictor.is_tagger else ClassAssessment(predictor)
