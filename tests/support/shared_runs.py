"""One inner pytest run that answers for many outer tests, each of which can be selected alone."""

import pickle

from filelock import FileLock


def selected(request, parameter):
    """The values that `parameter` has among the tests of this session."""
    parameters = (
        item.callspec.params for item in request.session.items if hasattr(item, "callspec")
    )
    return [values[parameter] for values in parameters if parameter in values]


def run_once(request, name, start):
    """Calls `start` in the first xdist worker that asks for `name`, and gives all its result."""
    folder = request.getfixturevalue("tmp_path_factory").getbasetemp()
    file = (folder.parent if hasattr(request.config, "workerinput") else folder) / f"{name}.pickle"
    with FileLock(f"{file}.lock"):
        if not file.exists():
            file.write_bytes(pickle.dumps(start()))
    return pickle.loads(file.read_bytes())
