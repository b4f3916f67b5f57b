def pytest_xdist_auto_num_workers(config):
    """Run `-s` in one process, since what a worker prints is lost. Otherwise leave the number to xdist."""
    return 0 if config.getoption("capture") == "no" else None
