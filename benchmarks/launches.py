"""Counting what a compiled GPU program launches, from the text of its optimised HLO."""

import re
from collections import Counter

# These only name memory, or wait for work that was counted where it started.
_FREE = re.compile(r"parameter|constant|tuple|get-tuple-element|bitcast|.*-done|partition-id")
_COMPUTATION = re.compile(r"^(ENTRY )?%?([\w.-]+) \(.*?\{\n(.*?)^\}", re.DOTALL | re.MULTILINE)
_INSTRUCTION = re.compile(r"\s*(?:ROOT )?%?[\w.-]+ = .*? ([a-z][\w-]*)\(")


def count_loops(program: str) -> int:
    return program.count(" while(")


def count_host_waits(program: str) -> int:
    """The places where the host must read a device's answer to know what to launch next."""
    branching = re.findall(r" (?:while|conditional)\(.*", program)
    return sum("known_trip_count" not in line for line in branching)


def count_launches(program: str) -> Counter[str]:
    """By operation. A loop counts as often as it is known to run, and otherwise once."""
    computations = _COMPUTATION.findall(program)
    bodies = {name: body for _, name, body in computations}

    def count(name: str) -> Counter[str]:
        found: Counter[str] = Counter()
        for line in bodies[name].splitlines():
            operation = match[1] if (match := _INSTRUCTION.match(line)) else "tuple"
            if operation in ("while", "call", "conditional", "async-start"):
                trips = re.search(r'"known_trip_count":\{"n":"(\d+)"', line)
                for inner in re.findall(r"%([\w.-]+)", line.partition(f" {operation}(")[2]):
                    for kind, each in count(inner).items() if inner in bodies else ():
                        found[kind] += each * (int(trips[1]) if trips else 1)
            elif not _FREE.fullmatch(operation):
                found[operation.removesuffix("-start")] += 1
        return found

    return count(next(name for is_entry, name, _ in computations if is_entry))
