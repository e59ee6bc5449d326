"""The service does what its OpenAPI says, for whatever input fits it or does not."""

import subprocess
import sys

from support.processes import ADMIN_KEY


def test_schemathesis_finds_no_fault(served, tmp_path):
    # Not checked: that all well-formed input is accepted, as which metapaths and relations exist depends on the data.
    line = [sys.executable, "-m", "schemathesis.cli", "run", f"{served.url}/openapi.json"]
    line += ["--header", f"Authorization: Bearer {ADMIN_KEY}", "--exclude-checks", "positive_data_acceptance"]
    line += ["--phases", "examples,coverage,fuzzing", "--max-examples", "5", "--seed", "1", "--no-color"]
    line += ["--request-timeout", "60"]  # its largest batches take seconds on a busy machine
    line += ["--exclude-path", "/admin/train"]  # each call would train
    refusals = [400, 401, 403, 404, 405, 409, 413, 422]  # its own list lacks 413
    (tmp_path / "schemathesis.toml").write_text(f"[checks]\nnegative_data_rejection.expected-statuses = {refusals}\n")
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
