"""Neo4j's jars: downloaded once per machine, and checked against jars.lock."""

import hashlib
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from whyldr.errors import UnavailableError
from whyldr.neo4j_server.locks import lock

LOCK = Path(__file__).with_name("jars.lock")


class Jar(NamedTuple):
    coordinate: str
    size: int
    sha256: str

    @property
    def name(self) -> str:
        """Maven's file name, by which Neo4j finds its Browser."""
        return "-".join(filter(None, self.coordinate.split(":")[1:])) + ".jar"

    def is_in(self, directory: Path) -> bool:
        return (directory / self.name).is_file() and (directory / self.name).stat().st_size == self.size


def install_jars(cache: Path, lock_file: Path = LOCK, mirror_url: str | None = None) -> Path:
    """A directory with every jar of the lock. A jar only gets there once it is whole and checked."""
    text = lock_file.read_text()
    rows = (line.split() for line in text.splitlines() if not line.startswith("#"))
    jars = [Jar(coordinate, int(size), sha256) for coordinate, size, sha256 in rows]
    directory = cache / f"neo4j-{hashlib.sha256(text.encode()).hexdigest()[:12]}" / "lib"
    if not all(jar.is_in(directory) for jar in jars):
        directory.mkdir(parents=True, exist_ok=True)
        with lock(directory.with_name("download.lock")):
            if missing := [jar for jar in jars if not jar.is_in(directory)]:
                _download(missing, directory, mirror_url)
    return directory


def _download(jars: list[Jar], directory: Path, mirror_url: str | None) -> None:
    from jgo.maven import MavenContext
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    download_directory = directory.with_name("partial")
    shutil.rmtree(download_directory, ignore_errors=True)  # jgo would take an interrupted file for a whole one
    repositories = {"mirror": mirror_url.rstrip("/")} if mirror_url else None
    maven = MavenContext(repo_cache=download_directory, local_repos=[], remote_repos=repositories, timeout=30)
    console = Console(stderr=True)

    def fetch(jar: Jar) -> None:
        group, artifact, version, classifier = jar.coordinate.split(":")
        try:
            path = maven.project(group, artifact).at_version(version).artifact(classifier=classifier).resolve()
        except (OSError, RuntimeError) as error:
            cause = re.sub(r"//\S*@", "//", str(error).partition("\n")[0])  # a mirror's URL may hold a password
            raise UnavailableError(
                f"Cannot download {jar.name}: {cause}. "
                "Check the network and run this again, or set WHYLDR_MAVEN_MIRROR or NEO4J_URI."
            ) from error
        if hashlib.sha256(path.read_bytes()).hexdigest() != jar.sha256:
            raise UnavailableError(
                f"The download of {jar.name} does not match its checksum, and was discarded. "
                "Run this again; if it persists, check any proxy, or set NEO4J_URI."
            )
        path.replace(directory / jar.name)
        progress.advance(task, jar.size)

    console.print(f"Downloading Neo4j Community (GPL-3) into {directory.parent}, once.", markup=False, soft_wrap=True)
    with Progress(*Progress.get_default_columns(), DownloadColumn(), console=console) as progress:
        task = progress.add_task("Neo4j", total=sum(jar.size for jar in jars))
        pool = ThreadPoolExecutor(8)
        try:
            list(pool.map(fetch, jars))
        finally:
            pool.shutdown(cancel_futures=True)
            shutil.rmtree(download_directory, ignore_errors=True)
