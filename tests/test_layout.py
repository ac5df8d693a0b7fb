from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other_in_a_circle():
    """Also not inside a function or for type checking, where a circle could hide."""
    graph = grimp.build_graph("storeproof", cache_dir=None)
    # The top of the package only names modules, to load them on first use.
    modules = graph.modules - {"storeproof"}
    imports = {module: graph.find_modules_directly_imported_by(module) for module in modules}

    assert set(TopologicalSorter(imports).static_order()) >= modules
