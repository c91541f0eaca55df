"""Hadoop's own mini-cluster: a name node, a data node, a resource manager and a node manager."""

import shutil
import xml.etree.ElementTree as ET
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import psutil
from hdfs_native import Client

from tests.support.commands import ROOT
from tests.support.servers import BUILD, QUICK_JVM, bare_environment, serving

USER = "alice"  # not the user who runs the servers, whom nothing is refused

_SETTINGS = {
    "dfs.replication": 1,
    "dfs.ls.limit": 100,
    "dfs.permissions.superusergroup": "nobody-at-all",
    "yarn.nodemanager.hostname": "127.0.0.1",
    "yarn.resourcemanager.hostname": "127.0.0.1",
    "yarn.resourcemanager.bind-host": "127.0.0.1",
    "yarn.nodemanager.bind-host": "127.0.0.1",
    "yarn.minicluster.yarn.nodemanager.resource.memory-mb": 32768,
    "yarn.scheduler.maximum-allocation-mb": 16384,
    "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 200,
    "yarn.nodemanager.vmem-check-enabled": "false",
    "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
    "yarn.scheduler.capacity.root.queues": "default",
    "yarn.scheduler.capacity.root.default.capacity": 100,
    "yarn.scheduler.capacity.maximum-am-resource-percent": 1,
}
_FOR_CLIENTS = (
    "fs.defaultFS",
    "dfs.replication",
    "yarn.resourcemanager.address",
    "yarn.resourcemanager.scheduler.address",
    "yarn.resourcemanager.webapp.address",
)


@dataclass
class Hadoop:
    folder: Path
    process: psutil.Popen
    url: str

    @cached_property
    def log_folder(self):
        return next(self.folder.glob("**/*-logDir-nm-*"))

    @property
    def environment(self):
        return {"HADOOP_CONF_DIR": str(self.folder / "conf"), "HADOOP_USER_NAME": USER}


@contextmanager
def mini_cluster(folder):
    environment = bare_environment()
    environment.setdefault("JAVA_HOME", str(Path(shutil.which("java")).resolve().parents[1]))
    command = ["java", *QUICK_JVM.split(), "-cp", BUILD / "hadoop/*"]
    command += ["--add-opens", "java.base/java.lang=ALL-UNNAMED"]
    command += [ROOT / "tests/cluster/hadoop/MiniCluster.java", folder]
    command += [f"{name}={value}" for name, value in _SETTINGS.items()]
    with serving(command, folder / "hadoop.log", "The mini-cluster is up", environment) as process:
        settings = ET.parse(folder / "all.xml").getroot()
        settings[:] = [each for each in settings if each.findtext("name") in _FOR_CLIENTS]
        (folder / "conf").mkdir()
        for name in ("core-site.xml", "yarn-site.xml"):
            ET.ElementTree(settings).write(folder / "conf" / name)
        url = settings.findtext("property[name='fs.defaultFS']/value")
        Client(url).set_permission("/", 0o777)
        yield Hadoop(folder, process, url)
    shutil.rmtree(folder / "yarn", ignore_errors=True)
