"""The JVM's class path. It keeps each jar open, and Neo4j has more jars than a low RLIMIT_NOFILE allows."""

import re
import resource
from collections import defaultdict
from pathlib import Path
from zipfile import ZipFile

from whyldr.atomic_output import replace_atomically
from whyldr.neo4j_server.locks import lock

SUFFICIENT_FILE_LIMIT = 1024
MAX_MERGED_JAR_BYTES = 1_000_000
MANIFEST = "META-INF/MANIFEST.MF"
# Signatures and Log4j's plugin index describe one jar, and cannot be concatenated.
_UNMERGEABLE_ENTRY = re.compile(r"META-INF/[^/]+\.SF|.*/Log4j2Plugins\.dat")


def build_classpath(jar_directory: Path) -> str:
    """Under a low hard limit (the JVM raises the soft one), the small jars are merged into one, once."""
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if hard_limit == resource.RLIM_INFINITY or hard_limit >= SUFFICIENT_FILE_LIMIT:
        return f"{jar_directory}/*"
    jar_paths = sorted(jar_directory.glob("*.jar"))
    small_jar_paths = list(filter(_is_mergeable, jar_paths))
    merged_path = jar_directory.with_name("merged.jar")
    with lock(jar_directory.with_name("download.lock")):
        if not merged_path.exists():
            with replace_atomically(merged_path) as temporary_path:
                _merge_jars(small_jar_paths, temporary_path)
    return ":".join(map(str, [*(path for path in jar_paths if path not in small_jar_paths), merged_path]))


def _is_mergeable(jar_path: Path) -> bool:
    if jar_path.stat().st_size > MAX_MERGED_JAR_BYTES:
        return False
    with ZipFile(jar_path) as jar:
        return not any(map(_UNMERGEABLE_ENTRY.fullmatch, jar.namelist()))


def _merge_jars(jar_paths: list[Path], output_path: Path) -> None:
    """The first entry of a name wins, as on a class path. Service provider lists are concatenated."""
    services: dict[str, bytes] = defaultdict(bytes)
    written_names = {MANIFEST}
    with ZipFile(output_path, "w") as output:
        output.writestr(MANIFEST, "Manifest-Version: 1.0\nMulti-Release: true\n")
        for jar_path in jar_paths:
            with ZipFile(jar_path) as jar:
                for name in jar.namelist():
                    if name.startswith("META-INF/services/") and not name.endswith("/"):
                        services[name] += jar.read(name) + b"\n"
                    elif name not in written_names:
                        written_names.add(name)
                        output.writestr(name, jar.read(name))
        for name, providers in services.items():
            output.writestr(name, providers)
