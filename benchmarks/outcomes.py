"""A pytest plugin that appends each test's outcome to a file, so that a kill loses none of them."""

import json
from pathlib import Path

import pytest


class Outcomes:
    def __init__(self, path: Path) -> None:
        self._path = path

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            found = {"outcome": report.outcome, "seconds": round(report.duration, 1)}
            # A skip is an error too, since that test has shown nothing.
            found |= {} if report.passed else {"error": report.longreprtext[-2000:]}
            with self._path.open("a") as stream:
                stream.write(json.dumps([report.nodeid.partition("::")[2], found]) + "\n")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--outcomes", type=Path)


def pytest_configure(config: pytest.Config) -> None:
    if not hasattr(config, "workerinput"):  # The workers' reports all reach the first process.
        config.pluginmanager.register(Outcomes(config.getoption("outcomes")))
