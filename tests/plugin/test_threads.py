"""What a test is given holds when it is used from several threads."""

import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from storeproof.providers.api.database import Database
from storeproof.providers.api.namespace import Namespace
from tests.providers.backends import provider_for

SUITE = """
    import threading, time
    from concurrent.futures import ThreadPoolExecutor
    from storeproof import Suite

    def ask(engine):
        with engine.connect() as connection:
            return connection.exec_driver_sql("SELECT 1").scalar()

    class TestSlowCreate(Suite[object]):
        providers = ["sqlite"]

        def create(self, db):
            time.sleep(0.02)
            helper = threading.Thread(target=ask, args=[db.engine])
            helper.start()
            helper.join()
            return db.engine

        def test_reads_afterwards(self, open_store):
            with ThreadPoolExecutor() as pool:
                stores = list(pool.map(lambda _: open_store(), range(2)))
            assert ask(stores[0])

        def test_reads_while_another_opens(self, open_store):
            store = open_store()
            with ThreadPoolExecutor() as pool:
                pool.submit(open_store)
                time.sleep(0.005)
                assert ask(store)

        def test_only_opens(self, open_store):
            with ThreadPoolExecutor() as pool:
                assert all(pool.map(lambda _: open_store(), range(2)))
"""


def test_opening_handles_neither_is_evidence_nor_hides_it(project):
    project.write("test_it.py", SUITE)

    run = project.pytest()

    assert {result["clause"]: result["evidence"] for result in run.results()} == {
        "test_reads_afterwards": "statement",
        "test_reads_while_another_opens": "statement",
        "test_only_opens": "none",
    }


def test_threads_share_one_path(tmp_path, monkeypatch):
    make, everyone_is_making = tempfile.mkdtemp, threading.Barrier(4)

    def make_slowly(prefix):
        with suppress(threading.BrokenBarrierError):
            everyone_is_making.wait(0.2)
        return make(dir=tmp_path)

    monkeypatch.setattr(tempfile, "mkdtemp", make_slowly)
    db = Database(Namespace(provider_for("files", ""), "unused"))

    with ThreadPoolExecutor(4) as pool:
        paths = set(pool.map(lambda _: db.path, range(4)))

    assert len(paths) == len(list(tmp_path.iterdir())) == 1
