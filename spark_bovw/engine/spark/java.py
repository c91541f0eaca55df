"""The JVM of a session that the command line starts."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pyspark

from spark_bovw.errors import SetupError

_HERE = Path(__file__).parent
JAVA_OPTIONS = (
    f"-Dlog4j2.configurationFile={(_HERE / 'log4j2.properties').as_uri()}",
    # It only schedules and relays, so its optimising compiler would never repay its CPU time.
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC -Xmn256m",
    # It loads only Spark's own classes, and verifying those would add two seconds to its start.
    "-XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
)


def require_java() -> None:
    needed = 17 if int(pyspark.__version__.split(".")[0]) >= 4 else 8
    home = os.environ.get("JAVA_HOME")
    found = f"JAVA_HOME={home} holds none" if home else "none was found"
    if java := shutil.which(str(Path(home, "bin", "java")) if home else "java"):
        answer = subprocess.run([java, "-version"], capture_output=True, text=True, check=False)
        if version := re.search(r'version "(?:1\.)?(\d+)', answer.stderr + answer.stdout):
            if int(version[1]) >= needed:
                return
            found = f"{java} is Java {version[1]}"
    raise SetupError(
        f"Spark needs Java {needed} or later, and {found}: install it (apt install "
        "openjdk-17-jre-headless, or brew install openjdk@17), set JAVA_HOME to it, or leave "
        "out --master to work on this machine without Spark"
    )
