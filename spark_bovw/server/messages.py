"""What the page may ask, and the limits of each request."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from spark_bovw.api.labelling.session import JobName, PictureKind
from spark_bovw.queries.labelling.answering import Change
from spark_bovw.queries.labelling.views import View

LARGEST_REQUEST = 2_000_000
LARGEST_UPLOAD = 30_000_000
MOST_IMAGES = 2000

ImageIds = Annotated[list[str], Field(max_length=MOST_IMAGES)]


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Viewing(Message):
    view: View
    start: int = Field(0, ge=0)
    count: int = Field(60, ge=1, le=200)
    shown: ImageIds = []


class Answers(Message):
    changes: list[Change] = Field([], max_length=MOST_IMAGES)
    shown: ImageIds = []
    """The images whose labels and suggestions the page wants back."""


class Saving(Message):
    view: View
    count: int = Field(ge=0, le=10_000)


class OneImage(Message):
    image_id: str


class Picture(OneImage):
    kind: PictureKind = "small"


class Job(Message):
    name: JobName
