"""Rewrite the lock of Neo4j's jars. Needs Maven: `python scripts/lock_neo4j.py [SERVER [BROWSER]]`."""

import hashlib
import re
import subprocess
import sys
import tempfile
from pathlib import Path

LOCK = Path(__file__).parent.parent / "app/whyldr/neo4j_server/jars.lock"
POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>whyldr</groupId><artifactId>lock</artifactId><version>0</version><dependencies>
<dependency><groupId>org.neo4j</groupId><artifactId>neo4j</artifactId><version>{}</version></dependency>
<dependency><groupId>org.neo4j.client</groupId><artifactId>neo4j-browser</artifactId><version>{}</version>
</dependency></dependencies></project>"""
LISTED = re.compile(r"(\S+):(\S+):jar:(?:(\S+):)?(\S+):(?:compile|runtime):(.+?\.jar)(?: |$)", re.MULTILINE)


def main(server: str = "2026.11.0", browser: str = "5.24.0") -> None:
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "pom.xml").write_text(POM.format(server, browser))
        options = ["-DincludeScope=runtime", "-DoutputAbsoluteArtifactFilename=true", "-DoutputFile=list"]
        subprocess.run(["mvn", "-B", "-q", "dependency:list", *options], cwd=directory, check=True)
        listed = LISTED.findall(Path(directory, "list").read_text())
    lines = ["# group:artifact:version:classifier, bytes, SHA-256. Written by scripts/lock_neo4j.py."]
    for group, artifact, classifier, version, path in sorted(listed):
        jar = Path(path).read_bytes()
        lines.append(f"{group}:{artifact}:{version}:{classifier} {len(jar)} {hashlib.sha256(jar).hexdigest()}")
    LOCK.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
