import contextlib
import threading
from collections import defaultdict
from dataclasses import replace

from storeproof.suites.checkpoints import CheckpointSuite
from storeproof.suites.checkpoints.contract import CAPABILITIES
from storeproof.suites.checkpoints.memory import MemoryCheckpointSaver as Saver
from storeproof.suites.checkpoints.records import Query

LIMIT = 1_100_000
INJECTED = {"supports": {"sync", "size_limit", "fault_injection"}}


class Planted(CheckpointSuite):
    providers = ["memory"]
    supports = set(CAPABILITIES) - {"async"}
    deadline = 60

    def create(self, db):
        saver = self.Saver(max_value_bytes=LIMIT)
        saver.step = db.step
        return saver

    def max_value_bytes(self):
        return LIMIT


def plant(ids, name, settings=None, **methods):
    """Enrols the reference with these methods in place of its own."""
    body = {"Saver": type(name, (Saver,), methods), "__module__": __name__} | (settings or {})
    body["caught_by"] = [f"CKPT-{id}" for id in ids.split()]
    globals()[f"Test{name}"] = type(f"Test{name}", (Planted,), body)


def finding(**changes):
    """Each change is a function of the query, and gives one of its fields."""

    def find(self, query, wanted):
        changed = {field: change(query) for field, change in changes.items()}
        return Saver._find(self, replace(query, **changed), wanted)

    return {"_find": find}


def showing(change):
    return {"_tuple": lambda self, record: change(Saver._tuple(self, record))}


def with_checkpoint(change):
    return showing(lambda one: one._replace(checkpoint=one.checkpoint | change(one.checkpoint)))


def with_values(change):
    return with_checkpoint(
        lambda c: {"channel_values": dict(map(change, c["channel_values"].items()))}
    )


def listing(change):
    def list_(self, config, **options):
        return change(lambda **new: list(Saver.list(self, config, **options | new)), **options)

    return {"list": list_}


def filtering(matches):
    def change(again, filter=None, **_):
        pairs = (filter or {}).items()
        return [t for t in again(filter=None) if all(matches(t.metadata, *pair) for pair in pairs)]

    return listing(change)


def writing(change):
    return {"_save_writes": lambda self, key, batch: Saver._save_writes(self, key, change(batch))}


def renaming(change):
    """Names that `change` makes equal are taken for one."""

    def find(self, query, wanted):
        found = Saver._find(self, replace(query, thread=None, namespace=None), wanted)
        place = change(query.thread, query.namespace or "")
        return (record for record in found if change(*record.key[:2]) == place)

    return {"_find": find}


def by_version():
    """Keeps values by version, as many savers do, and saves them ahead of the checkpoint."""

    def put(self, config, checkpoint, metadata, new_versions):
        blobs, place = vars(self).setdefault("blobs", {}), where(config)
        for name, value in checkpoint["channel_values"].items():
            if name in new_versions:
                blobs.setdefault((place, name, new_versions[name]), self._dump(value))
        return Saver.put(self, config, checkpoint | {"channel_values": {}}, metadata, {})

    def _checkpoint(self, record):
        checkpoint = Saver._checkpoint(self, record)
        for name, version in checkpoint["channel_versions"].items():
            if blob := self.blobs.get((record.key[:2], name, version)):
                checkpoint["channel_values"][name] = self._load(blob)
        return checkpoint

    return {"put": put, "_checkpoint": _checkpoint}


def where(config):
    return config["configurable"]["thread_id"], config["configurable"]["checkpoint_ns"]


def put_new_only(self, config, checkpoint, metadata, new):
    values = {name: v for name, v in checkpoint["channel_values"].items() if name in new}
    return Saver.put(self, config, checkpoint | {"channel_values": values}, metadata, new)


def put_and_pop(self, config, checkpoint, metadata, new):
    stored = Saver.put(self, config, checkpoint, metadata, new)
    del checkpoint["channel_values"]
    return stored


def cached_tuple(self, record):
    return vars(self).setdefault("cache", {}).setdefault(record, Saver._tuple(self, record))


def by_arrival(self, query, wanted):
    return iter(
        sorted(Saver._find(self, query, wanted), key=lambda r: -[*self._records].index(r.key))
    )


def save_afresh(self, record):
    self._writes.pop(record.key, None)
    Saver._save(self, record)


def one_by_one(self, config, writes, task_id, task_path=""):
    for count in range(len(writes)):
        Saver.put_writes(self, config, writes[: count + 1], task_id, task_path)


def last_write_wins(self, key, batch):
    self._writes.setdefault(key, {}).update({(w.task, w.index): w for w in batch})


def first_write_wins(self, key, batch):
    self._writes[key] = {(w.task, w.index): w for w in batch} | self._writes.get(key, {})


def delete_checkpoints_only(self, keys):
    for key in keys:
        self._records.pop(key, None)


def delete_in_two_steps(self, keys):
    self.step("checkpoints")
    delete_checkpoints_only(self, keys)
    self.step("writes")
    Saver._delete(self, keys)


def hide_errors(self, record):
    with contextlib.suppress(Exception):
        self.step("insert")
        Saver._save(self, record)


def stepping(**faulty):
    """Gives a step to each mandatory mutation that is sound."""

    def with_step(name):
        return lambda self, *given: (self.step(name), getattr(Saver, name)(self, *given))

    return {name: with_step(name) for name in ("_save", "_save_writes", "_delete_threads")} | faulty


def put_in_halves(self, config, checkpoint, metadata, new):
    Saver.put(self, config, checkpoint | {"channel_values": {}}, metadata, new)
    if config["configurable"].get("checkpoint_id"):
        # Stands for the round trip between two statements, and lasts until a reader has come by.
        vars(self).setdefault("read", threading.Event()).wait(30)
    return Saver.put(self, config, checkpoint, metadata, new)


def note_half_read(self, record):
    found = Saver._tuple(self, record)
    if not found.checkpoint["channel_values"]:
        vars(self).setdefault("read", threading.Event()).set()
    return found


def find_under_lock(self, query, wanted):
    with vars(self).setdefault("held", threading.RLock()):
        yield from Saver._find(self, query, wanted)


async def aget_without_writes(self, config):
    found = self.get_tuple(config)
    return found and found._replace(pending_writes=[])


def copy_without_writes(self, source, target):
    for record in Saver._find(self, Query(source), None):
        self._save(replace(record, key=record.key._replace(thread=target), writes=()))


def all_but_newest(by):
    def superseded(self, thread):
        groups = defaultdict(list)
        for record in thread:
            groups[by(record.key)].append(record.key)
        return [key for keys in groups.values() for key in sorted(keys, key=lambda k: k.id)[:-1]]

    return {"_superseded": superseded}


def history_with_own_writes(self, *, config, channels):
    found = Saver.get_delta_channel_history(self, config=config, channels=channels)
    for name, one in found.items():
        one["writes"] += [w for w in self.get_tuple(config).pending_writes if w[1] == name]
    return found


def without(key):
    return showing(lambda t: t._replace(metadata={k: v for k, v in t.metadata.items() if k != key}))


def dotted(metadata, key, value):
    for part in key.split("."):
        metadata = metadata.get(part) if isinstance(metadata, dict) else None
    return metadata == value


plant("PUT-01", "LosesVersionsSeen", **with_checkpoint(lambda c: {"versions_seen": {}}))
plant("PUT-02", "KeepsOnlyNewChannels", put=put_new_only)
plant("PUT-03", "LosesTheParent", **showing(lambda one: one._replace(parent_config=None)))
plant("PUT-04", "ForksShareVersions", **by_version(), get_next_version=lambda s, v, c: (v or 0) + 1)
plant("FAIL-01 DEL-02", "LeavesValuesBehind", **by_version())
plant("PUT-05", "PopsFromItsArgument", put=put_and_pop)
plant("PUT-05", "HandsOutItsCache", _tuple=cached_tuple)
plant("PUT-06", "VersionsAreUnpadded", get_next_version=lambda s, v, c: f"{int(v or 0) + 1:03}")
plant("GET-01 LIST-05", "IgnoresTheId", **finding(id=lambda query: None))
plant("GET-02 LIST-01 LIST-04", "OrdersByArrival", _find=by_arrival)
plant(
    "GET-03",
    "EchoesTheConfig",
    get_tuple=lambda s, c: (t := Saver.get_tuple(s, c)) and t._replace(config=c),
)
plant("LIST-01", "StopsAtOnePage", **listing(lambda again, limit, **_: again(limit=limit or 100)))
plant("LIST-02", "ListsOnlyTheRoot", **finding(namespace=lambda query: query.namespace or ""))
plant("LIST-03", "ZeroIsNoLimit", **listing(lambda again, limit, **_: again(limit=limit or None)))
plant("LIST-04", "BeforeIsInclusive", **finding(before=lambda q: q.before and q.before + "0"))
plant("LIST-06", "ListAllIgnoresBefore", **finding(before=lambda q: q.before if q.thread else None))
plant("FILT-01", "SkipsFalsyFilters", **filtering(lambda held, k, v: not v or held.get(k) == v))
plant("FILT-02", "FiltersByText", **filtering(lambda held, k, v: repr(held.get(k)) == repr(v)))
plant("FILT-03", "ReadsKeysAsPaths", **filtering(dotted))
plant("META-01", "LosesTheRunId", **without("run_id"))
plant("META-02", "LosesLegacyWrites", **without("writes"))
plant("META-03", "IgnoresTheConfig", **without("user"))
plant("VAL-01", "FloatsBecomeIntegers", **with_values(lambda p: (p[0], 1 if p[1] == 1 else p[1])))
plant("VAL-02", "EmptyBecomesNone", **with_values(lambda pair: (pair[0], pair[1] or None)))
plant("VAL-03", "TrimsChannelNames", **with_values(lambda pair: (pair[0].strip(), pair[1])))
plant("ID-01", "JoinsNamesWithAColon", **renaming(lambda thread, ns: f"{thread}:{ns}"))
plant("ID-01", "FoldsCase", **renaming(lambda thread, ns: (thread.lower(), ns)))
plant("ID-02", "KeepsTheOuterNamespace", **renaming(lambda t, ns: (t, ns.partition("|")[0])))
plant("ID-03", "TruncatesThreadIds", **renaming(lambda thread, ns: (thread[:255], ns)))
plant("WRITE-01", "CapsABatch", **writing(lambda batch: batch[:256]))
plant("WRITE-02", "KeysWritesByPath", **writing(lambda b: [replace(w, task=w.path) for w in b]))
plant(
    "WRITE-03",
    "SpecialsShareAnIndex",
    **writing(lambda b: [replace(w, index=max(w.index, 0)) for w in b]),
)
plant("WRITE-04", "NeverReplaces", _save_writes=first_write_wins)
plant("WRITE-05", "ForgetsThePath", **writing(lambda b: [replace(w, path="") for w in b]))
plant("WRITE-06 IDEM-01", "PutClearsWrites", _save=save_afresh)
plant("IDEM-02", "AlwaysReplaces", _save_writes=last_write_wins)
plant("SIZE-01", "CutsLargeValues", **with_values(lambda pair: (pair[0], pair[1][:65535])))
plant("SIZE-02", "HasNoLimit", _dump_value=Saver._dump)
plant(
    "DEL-01",
    "DeletesByPrefix",
    _delete_threads=lambda s, names: s._delete(
        [k for k in s._records if k.thread.startswith(names[0])]
    ),
)
plant("DEL-02 RUNS-01 PRUNE-01", "LeavesWritesBehind", _delete=delete_checkpoints_only)
plant("FAIL-02 SIZE-02", "WritesOneByOne", put_writes=one_by_one)
plant("FAIL-03", "HidesAnError", INJECTED, **stepping(_save=hide_errors))
plant("FAIL-03", "DeletesInTwoSteps", INJECTED, **stepping(_delete=delete_in_two_steps))
plant("CONC-01", "PutsInHalves", put=put_in_halves, _tuple=note_half_read)
plant("CONC-02", "ListsUnderItsLock", {"reentrant_deadline": 0.1}, _find=find_under_lock)
plant("API-01", "AsyncLosesWrites", {"supports": set(CAPABILITIES)}, aget_tuple=aget_without_writes)
plant("DUR-01", "HasNoSecondSaver")
plant("DUR-01", "KeepsToItself", {"providers": ["files"]})
plant("COPY-01", "CopiesNoWrites", _copy=copy_without_writes)
plant("PRUNE-01", "KeepsOnePerThread", **all_but_newest(lambda key: key.thread))
plant("PRUNE-02", "PrunesDeltasAway", **all_but_newest(lambda key: key.namespace))
plant(
    "BULK-01",
    "EmptyMeansAll",
    _delete_runs=lambda s, runs: Saver._delete_runs(
        s, runs or [r.run for r in s._records.values()]
    ),
)
plant("DELTA-01", "ReplaysTheTargetsWrites", get_delta_channel_history=history_with_own_writes)


def seek_past_the_last_key(self, query, wanted):
    """As a cursor on an ordered key space does, when no key follows the one that it seeks."""
    is_past = query.before and all(key < (query.thread, "", query.before) for key in self._records)
    return iter(()) if is_past else Saver._find(self, query, wanted)


def skip_the_writes_folder(self, query, wanted):
    return (one for one in Saver._find(self, query, wanted) if one.key.namespace != "writes")


plant("LIST-04", "CursorBeyondTheLastKeyFindsNothing", _find=seek_past_the_last_key)
plant("ID-01", "ANamespaceIsTakenForTheWritesFolder", _find=skip_the_writes_folder)
