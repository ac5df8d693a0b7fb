"""Debian's PgBouncer on loopback, in front of a test's own login."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import make_url

from tests.providers.backends import eventually
from tests.support.servers import missing


@contextmanager
def pgbouncer(value, *settings, database="*", route=""):
    """Gives `value`, a connection string, with the pooler's port."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if program is None:
        missing("pgbouncer is not installed")
    url = make_url(value)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # Not under tmp_path, which the user nobody may not enter.
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "users").write_text(f'"{url.username}" "{url.password}"\n', encoding="utf-8")
        lines = [
            *("[databases]", f"{database} = host={url.host} port={url.port} {route}"),
            *("[pgbouncer]", "listen_addr = 127.0.0.1", f"listen_port = {port}"),
            *("unix_socket_dir =", "auth_type = scram-sha-256", f"auth_file = {folder}/users"),
            *("ignore_startup_parameters = options", *settings),
        ]
        (folder / "ini").write_text("\n".join(lines) + "\n")
        user = ["-u", "nobody"] if os.geteuid() == 0 else []
        with subprocess.Popen([program, "-q", *user, folder / "ini"]) as process:
            try:
                assert eventually(lambda: _is_listening(port))
                yield url.set(port=port).render_as_string(hide_password=False)
            finally:
                process.kill()


def _is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
