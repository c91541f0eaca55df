"""Choosing the trainer for the kind of model that the settings ask for."""

from spark_bovw.config.settings import Settings
from spark_bovw.train.flaws.trainer import FlawTrainer
from spark_bovw.train.svm import SvmTrainer
from spark_bovw.train.trainer import Trainer


def trainer_for(settings: Settings) -> Trainer:
    return FlawTrainer(settings) if settings.finds_flaws else SvmTrainer(settings)
