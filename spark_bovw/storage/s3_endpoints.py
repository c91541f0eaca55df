"""What an S3 endpoint's name says, read as Hadoop's S3A reads it."""

import re

_REGION = r"[a-z]{2,4}(?:-[a-z]+)+-\d+"
_NAMES_REGION = re.compile(rf"(?:^|\.)s3(?:-fips|-accesspoint)?(?:\.dualstack)?[.-]({_REGION})\.")
_CENTRAL = ("s3.amazonaws.com", "s3-external-1.amazonaws.com")
_REGIONAL = re.compile(rf"s3[.-]{_REGION}\.amazonaws\.com(\.cn)?")


def is_central(endpoint: str) -> bool:
    """Whether it is the name that stands for Amazon's S3 in any region."""
    return _host(endpoint) in _CENTRAL


def is_amazons_usual(endpoint: str) -> bool:
    """Whether it is an endpoint that we would derive ourselves, from a bucket's region."""
    return is_central(endpoint) or bool(_REGIONAL.fullmatch(_host(endpoint)))


def region_of(endpoint: str) -> str | None:
    """The region in a name such as `s3.eu-west-1.amazonaws.com`, also of a VPC endpoint."""
    match = _NAMES_REGION.search(_host(endpoint))
    return match[1] if match else None


def _host(endpoint: str) -> str:
    return endpoint.rpartition("://")[2].rstrip("/").removesuffix(":443").lower()
