"""A cluster's PostgreSQL and S3 store."""

import os
import secrets
import shutil
import subprocess
from pathlib import Path

from .network import DATABASE_PORT, HUB, S3_PORT
from .system import Daemon, run, wait

TOOLS = Path(os.environ.get("TOLLGATE_TEST_TOOLS", Path.home() / ".cache/tollgate-test-tools"))
CREDENTIALS = {"AWS_ACCESS_KEY_ID": "faults", "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16)}
S3_URL = f"http://{HUB}:{S3_PORT}"
SETTINGS = {
    "TOLLGATE_DATABASE_URL": f"postgres://tollgate@{HUB}:{DATABASE_PORT}/postgres?sslmode=disable",
    "TOLLGATE_OBJECT_STORE": "s3://tollgate",
    "AWS_ENDPOINT_URL": S3_URL,
    **CREDENTIALS,
}


def succeeds(*command: str) -> bool:
    return subprocess.run(command, check=False, capture_output=True).returncode == 0


def start_postgres(folder: Path, logs: Path) -> Daemon:
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=TOOLS / "conda/bin")
    as_nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    folder.mkdir()
    shutil.chown(folder, 65534, 65534)
    run(*as_nobody, programs / "initdb", "--username=tollgate", "--no-locale", folder)
    (folder / "pg_hba.conf").write_text(f"host all all {HUB}/24 trust\n")
    server = [str(programs / "postgres"), "-D", str(folder), "-h", HUB, "-k", ""]
    postgres = Daemon(logs / "postgres.log", as_nobody + server, {})
    postgres.start()
    wait("PostgreSQL answers", lambda: succeeds(str(programs / "pg_isready"), "-h", HUB))
    return postgres


def start_s3(folder: Path, logs: Path) -> Daemon:
    folder.mkdir()
    options = f"""server -dir={folder} -ip={HUB} -ip.bind={HUB} -master.telemetry=false
        -master.volumeSizeLimitMB=64 -volume.max=30 -volume.minFreeSpace=0
        -s3 -s3.port={S3_PORT} -s3.port.iceberg=0"""
    # It puts its sockets in /tmp, under names that another campaign would use too.
    private_tmp = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs s3 /tmp && exec "$@"', "sh"]
    command = [*private_tmp, str(TOOLS / "conda/bin/weed"), *options.split()]
    s3 = Daemon(logs / "s3.log", command, CREDENTIALS)
    s3.start()
    # A first object makes the bucket.
    put = ["curl", "-sf", "--noproxy", "*", "-m", "5", "-X", "PUT", "-d", "x"]
    put += ["--aws-sigv4", "aws:amz:us-east-1:s3", "-u", ":".join(CREDENTIALS.values())]
    put += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", f"{S3_URL}/tollgate/first"]
    wait("SeaweedFS stores an object", lambda: succeeds(*put))
    return s3
