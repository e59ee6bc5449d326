"""Neo4j's settings and first login, written into its directory before each start."""

import hashlib
import os
from pathlib import Path

from whyldr import machine
from whyldr.neo4j_server.ports import Ports

HASH_ROUNDS = 1024


def write_configuration(directory: Path, ports: Ports, password: str) -> None:
    bolt, http = f"127.0.0.1:{ports.bolt}", f"127.0.0.1:{ports.http}"
    settings = {
        "server.default_listen_address": "127.0.0.1",
        "server.bolt.listen_address": bolt,
        "server.bolt.advertised_address": bolt,
        "server.http.listen_address": http,
        "server.http.advertised_address": http,
        "server.memory.pagecache.size": f"{machine.get_memory_limit() // 6 >> 20}m",  # filled as pages are read
        # Transaction logs hold deleted data. Only whole files are pruned, and only at a checkpoint.
        "db.tx_log.rotation.retention_policy": "keep_none",
        "db.tx_log.rotation.size": "256k",
        "db.checkpoint.interval.time": "1m",
        "db.tx_log.preallocate": "false",
        "db.lock.acquisition.timeout": "10s",  # whyldr sets each transaction's own timeout
        "server.http.x_forward.enabled": "false",  # no proxy is in front, so no client may set the advertised host
        "dbms.usage_report.enabled": "false",
        "client.allow_telemetry": "false",
        "dbms.fleet_manager.enabled": "false",
        "server.fleet_discovery.enabled": "false",  # it broadcasts on the LAN
        "internal.dbms.bolt.netty_server_shutdown_quiet_period_duration": "0s",  # or stopping takes ten seconds
        # Without this, Neo4j Browser fetches third-party scripts even with telemetry off.
        "dbms.security.http_static_content_security_policy_header": (
            f"default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob: ws://{bolt} http://{bolt}; "
            "frame-ancestors 'none'"
        ),
    }
    for name in ("conf", "web", "data/dbms"):
        (directory / name).mkdir(parents=True, exist_ok=True)
    (directory / "conf/neo4j.conf").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    (directory / "data/dbms/auth.ini").write_text(_format_auth_file(password))


def _format_auth_file(password: str) -> str:
    """What `neo4j-admin dbms set-initial-password` writes, without a second JVM or a password in `ps`."""
    salt = os.urandom(32)
    digest = salt + password.encode()
    for _ in range(HASH_ROUNDS):
        digest = hashlib.sha256(digest).digest()
    return f"neo4j:SHA-256,{digest.hex()},{salt.hex()},{HASH_ROUNDS}:\n"
