import os

import pytest

from tests.support.commands import BLOCKS, PLUG_INS, cli, train
from tests.support.extensions import register_plug_ins
from tests.support.images import collection, write_tar
from tests.support.servers import driver_environment


@pytest.fixture(scope="session")
def shard(tmp_path_factory):
    """Enough images for several chunks."""
    return write_tar(tmp_path_factory.mktemp("shard") / "all.tar", collection(400))


@pytest.fixture(scope="session")
def calm(shard, tmp_path_factory):
    """Its run and predictions, in local mode and undisturbed."""
    out = tmp_path_factory.mktemp("calm")
    train(shard, out, BLOCKS)
    cli("predict", model=out, images=shard, out=out)
    return out


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    """The environment of a driver that has the plug-ins, as the packed one does."""
    site = tmp_path_factory.mktemp("site")
    register_plug_ins(site)
    return driver_environment(PYTHONPATH=os.pathsep.join(map(str, (site, PLUG_INS))))
