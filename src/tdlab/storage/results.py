"""Results in a file. What users read has names of its own; the engine's state stands apart."""

import dataclasses
from typing import Any

import numpy as np

from tdlab.engine.driver import Budget
from tdlab.experiments.job import Job
from tdlab.experiments.outcome import Arrays, Outcome, grouped
from tdlab.experiments.result import Result, greedy_arrays
from tdlab.storage.absent import holds_absent
from tdlab.storage.codec import Reader, Writer
from tdlab.storage.policies import read_learned, same_agent, write_learned
from tdlab.storage.problems import read_problem, same_problem, with_code, write_problem

SMALL_BYTES = 256  # The state has dozens of arrays this small for each run, which share one member.
FACTS = ("bin_width", "history_at", "seconds", "interrupted", "keep")


def write_outcome(writer: Writer, outcome: Outcome, folder: str = "") -> dict[str, Any]:
    def members(arrays: Arrays, prefix: str) -> dict[str, Any]:
        return {name: writer.array(array, f"{prefix}{name}") for name, array in arrays.items()}

    written = {name: getattr(outcome, name) for name in FACTS} | {
        "first_run": outcome.runs.start,
        "runs": len(outcome.runs),
        "budget": outcome.budget._asdict(),
        "arrays": members(outcome.without(["state"]).arrays, folder),
        "state": None,
    }
    if state := outcome.group("state"):
        small = {path: array for path, array in state.items() if 0 < array[0].nbytes <= SMALL_BYTES}
        packed = np.empty(len(outcome.runs), [(path, a.dtype, a.shape[1:]) for path, a in small.items()])
        for path in small:
            packed[path] = state.pop(path)
        written["state"] = {
            "fields": writer.array(packed, f"{folder}state/fields"),
            "arrays": members(state, f"{folder}state/arrays/"),
            "aliases": outcome.aliases,
        }
    return written


def read_outcome(reader: Reader, written: dict[str, Any]) -> Outcome:
    runs = range(written["first_run"], written["first_run"] + written["runs"])
    arrays, aliases = reader.named(written["arrays"]), {}
    if state := written["state"]:
        packed, aliases = reader.value(state["fields"]), state["aliases"]
        small = {path: packed[path] for path in packed.dtype.names}
        arrays |= grouped("state", small | reader.named(state["arrays"]))
    if any(len(array) != len(runs) for array in arrays.values()):
        raise ValueError("an array does not have a row for each run")
    facts = {name: written[name] for name in FACTS}
    return Outcome(runs, Budget(**written["budget"]), arrays, aliases=aliases, **facts)


def write_result(writer: Writer, result: Result, resumable: bool, folder: str = "") -> dict[str, Any]:
    job, outcome = result.job, result.outcome if resumable else result.outcome.without(["state"])
    if "greedy" in vars(result):  # It cannot be found again without the problem's code.
        outcome = dataclasses.replace(outcome, arrays=outcome.arrays | greedy_arrays(result.greedy))
    return write_outcome(writer, outcome, folder) | {
        "problem": write_problem(writer, job.problem),
        "agent": writer.value(job.agent),
        "seed": job.seed,
        "record": job.record,
        "every": job.every,
        "learned": write_learned(writer, result.learned) if result.keep == "all" else None,
    }


def read_result(reader: Reader, written: dict[str, Any], agent: Any = None) -> Result:
    problem = read_problem(reader, written["problem"])
    agent = same_agent(reader.value(written["agent"]), agent)
    job = Job(problem, agent, written["seed"], tuple(written["record"]), written["every"])
    result = Result(job, read_outcome(reader, written))
    result.versions = reader.document["versions"]
    if written["learned"]:
        result.learned = read_learned(reader, written["learned"], problem, agent)
    return result


def runnable(job: Job, problem: Any = None, agent: Any = None) -> Job:
    """The job of a result, with the code that a file left out."""
    agent = same_agent(job.agent, agent)
    if holds_absent(agent):
        raise ValueError(
            f"{agent} holds your own code, which a file does not: pass that same agent, as in resume(agent=...)"
        )
    problem = with_code(job.problem) if problem is None else same_problem(job.problem, problem)
    return dataclasses.replace(job, problem=problem, agent=agent)
