"""Runs a server until standard input closes, then removes its folder.

The input closes however the test run ends, so not even SIGKILL leaves the server behind. This file
runs as a script of its own: supervisor.py FOLDER POPEN_OPTIONS_AS_JSON SIGNAL COMMAND...
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading


def main(folder: str, options: str, stop_signal: str, *command: str) -> None:
    server = subprocess.Popen(command, stdin=subprocess.DEVNULL, **json.loads(options))

    def stop(*_: object) -> None:
        server.send_signal(getattr(signal, stop_signal, signal.SIGTERM))

    def watch() -> None:
        os.read(0, 1)
        stop()

    signal.signal(signal.SIGTERM, stop)
    threading.Thread(target=watch, daemon=True).start()
    server.wait()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
