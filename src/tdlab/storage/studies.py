"""Studies in a file."""

import contextlib
from typing import Any

from tdlab.storage.archive import Refused
from tdlab.storage.codec import Reader, Writer, digest
from tdlab.storage.problems import is_sampled, named_source
from tdlab.storage.results import read_result, write_result


def write_study(writer: Writer, study: Any, resumable: bool) -> dict[str, Any]:
    problem = study.results[0].problem
    if not (is_sampled(problem) or named_source(problem)):
        # The table needs these scores, and they need code that the file will not hold.
        for result in [*study.results, *study.fresh.values()]:
            if result.has_policy and result.finished.any():
                with contextlib.suppress(ValueError):  # The study itself came from such a file.
                    result.greedy  # noqa: B018
    return {
        "labels": [str(label) for label in study.labels],
        "command": study.command,
        "results": [write_result(writer, r, resumable, f"results/{k}/") for k, r in enumerate(study.results)],
        "fresh": {str(k): write_result(writer, r, resumable, f"fresh/{k}/") for k, r in study.fresh.items()},
    }


def read_study(reader: Reader, written: dict[str, Any], agents: Any = None) -> Any:
    from tdlab.experiments.execution import Execution
    from tdlab.experiments.study import Study

    listed = [] if agents is None else agents if isinstance(agents, list | tuple) else [agents]
    given = {digest(agent): agent for agent in listed}
    unused = dict(given)

    def result(part: dict[str, Any]) -> Any:
        known_as = digest(reader.value(part["agent"])) if given else ""
        unused.pop(known_as, None)
        return read_result(reader, part, given.get(known_as))

    results = [result(part) for part in written["results"]]
    for agent in unused.values():
        raise Refused(f"agent={agent!r} is not one of this study's: its settings or its code differ")
    study = Study(results, written["labels"], Execution(keep=results[0].keep), written["command"])
    study.fresh.update({int(index): result(part) for index, part in written["fresh"].items()})
    return study
