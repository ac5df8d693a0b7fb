"""PostgreSQL: a script that makes an empty database into a copy of another, from pg_dump."""

import os
import re
import shutil
import subprocess

from storeproof.providers.backends.postgres.local_server import installed_folders
from storeproof.providers.sql.reset import NoCopy

DUMP_SECONDS = 300
_OPTIONS = "--no-password", "--encoding=UTF8", "--rows-per-insert=500", "--quote-all-identifiers"
_ONLY_FOR_PSQL = re.compile(r"^\\restrict (\w+)$", re.MULTILINE)
_NOT_ON_OLDER_SERVERS = "SET transaction_timeout = 0;"


def dump(uri: str, password: str | None) -> str:
    """Tries each pg_dump on this machine, since one refuses a server that is newer than itself."""
    environ = os.environ | ({"PGPASSWORD": password} if password else {})
    folders = (*installed_folders(), *os.get_exec_path())
    for program in dict.fromkeys(filter(None, (shutil.which("pg_dump", path=f) for f in folders))):
        command = [program, *_OPTIONS, f"--dbname={uri}"]
        done = subprocess.run(command, env=environ, capture_output=True, timeout=DUMP_SECONDS)
        if done.returncode == 0:
            return _for_a_driver(done.stdout.decode())
    raise NoCopy("no pg_dump on this machine could read the database")


def _for_a_driver(script: str) -> str:
    if os.linesep != "\n":
        script = script.replace(os.linesep, "\n")
    if found := _ONLY_FOR_PSQL.search(script):
        script = script.replace(found[0], "", 1).replace(f"\\unrestrict {found[1]}", "")
    head, first_object, rest = script.partition("\n-- Name: ")
    return head.replace(_NOT_ON_OLDER_SERVERS, "") + first_object + rest
