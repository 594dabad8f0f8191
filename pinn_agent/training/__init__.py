"""What both methods share: whole updates in rounds, stages, optimisers and validation."""

from .optimisers import Adam, Soap
from .stages import Schedule, Stage
from .trainer import Loss, Metrics, Trainer
from .validator import Validator
