import threading

from storeproof.hazards.actor.thread_probe import sample_thread
from tests.providers.backends import eventually


def test_a_thread_at_a_with_statement_waits_for_a_lock():
    """Each version of Python compiles the statement in its own way."""
    lock = threading.Lock()

    def enter():
        with lock:
            pass

    thread = threading.Thread(target=enter)
    with lock:
        thread.start()
        assert eventually(lambda: sample_thread(thread).doing == "lock")
    thread.join()
