import gc

# Imports and collection make many objects that live to the end, and looking through them finds no garbage.
gc.disable()


def pytest_collection_finish():
    gc.freeze()
    gc.enable()


def pytest_xdist_auto_num_workers(config):
    """Run `-s` in one process, since what a worker prints is lost. Otherwise leave the number to xdist."""
    return 0 if config.getoption("capture") == "no" else None
