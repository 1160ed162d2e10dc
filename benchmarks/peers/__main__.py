"""`python -m benchmarks.peers CORPUS`, after `python -m benchmarks.peers.environments`."""

import json
import os
from collections.abc import Collection
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Annotated

import torch
import typer

from benchmarks import hardware
from benchmarks.peers import table
from benchmarks.peers.contenders import CONTENDERS, US, Failed, Process
from benchmarks.peers.job import SCRATCH, Job
from benchmarks.peers.limits import limit
from benchmarks.peers.race import race
from benchmarks.peers.workload import prepare
from engine.backends.device import pick_device
from engine.errors import BackchatError

ROWS = {
    "cpu": {"train": [64], "one": [1], "batch": [64]},
    "cuda": {"train": [256, 1024], "one": [1], "batch": [512]},
}
_PARAMETER_TOLERANCE = 0.03
say = partial(typer.echo, err=True)


def _among(listed: str | None, known: Collection[str], option: str) -> list[str]:
    names = listed.split(",") if listed else list(known)
    if unknown := [name for name in names if name not in known]:
        raise BackchatError(f"{option} has no {unknown[0]!r}; choose from {', '.join(known)}")
    return names


def _parameters(processes: dict[str, Process], job: Job) -> dict[str, int]:
    """Also waits for every process to finish importing, which would disturb a timing."""
    counts = {}
    for name, process in processes.items():
        try:
            counts[name] = process.ask("parameters", job)
        except Failed as error:
            raise BackchatError(
                f"{error}\n{name} cannot start; run `python -m benchmarks.peers.environments`, "
                "or leave it out with --only"
            ) from None
    if counts and max(counts.values()) > min(counts.values()) * (1 + _PARAMETER_TOLERANCE):
        raise BackchatError(f"The models differ in size ({counts}); correct their settings")
    return counts


def _row(
    names: list[str], task: str, job: Job, ceilings: hardware.Ceilings, rounds: int, seconds: float
) -> table.Record:
    """In fresh processes, so that no row inherits another's allocator or threads."""
    with ExitStack() as stack:
        processes = {
            name: stack.enter_context(closing(Process(CONTENDERS[name])))
            for name in names
            if task in CONTENDERS[name].tasks and job.device in CONTENDERS[name].devices
        }
        for process in processes.values():
            process.start()
        most, bound = limit(task, job, ceilings)
        parameters = _parameters(processes, job)
        results = race(processes, task, job, rounds, seconds, say)
    entries = table.record(results, parameters, most)
    return {"task": task, "batch": job.batch, "limit": most, "bound": bound, "contenders": entries}


def main(
    corpus: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A dialogue file.")],
    device: Annotated[str, typer.Option(help="cpu or cuda.")] = "cpu",
    rows: Annotated[str | None, typer.Option(help="Some of train,one,batch.")] = None,
    only: Annotated[str | None, typer.Option(help=f"Some of {','.join(CONTENDERS)}.")] = None,
    rounds: Annotated[int, typer.Option(min=1)] = 5,
    seconds: Annotated[float, typer.Option(min=0, help="For each contender, each round.")] = 2,
    width: Annotated[int, typer.Option(min=2, help="Of the model.")] = Job.width,
    cache: Annotated[Path, typer.Option(help="Where the tokenised corpus is kept.")] = SCRATCH,
    shipped: Annotated[bool, typer.Option(help="Time the default recipe's model, alone.")] = False,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """Time backchat and its peers in turns, on the reference model, ids to ids."""
    chosen = pick_device(_among(device, ROWS, "--device")[0])
    kinds, names = (
        _among(rows, ROWS[chosen.type], "--rows"),
        _among(US if shipped else only, CONTENDERS, "--only"),
    )
    if chosen.type == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # or eole would set its autocast for the GPU
    machine = {"threads": torch.get_num_threads(), "native": hardware.native_types(chosen)}
    job = prepare(
        corpus, Job(str(cache.resolve()), width, device=chosen.type, shipped=shipped, **machine)
    )
    ceilings, records = hardware.measure(chosen), []
    # With --json the table goes to stderr, so that a run that is cut short still leaves its rows.
    typer.echo(f"{hardware.describe(chosen)}\n{ceilings}", err=as_json)
    for kind in kinds:
        for batch in ROWS[chosen.type][kind]:
            task = "train" if kind == "train" else "decode"
            records.append(_row(names, task, replace(job, batch=batch), ceilings, rounds, seconds))
            typer.echo(f"\n{table.text(records[-1])}", err=as_json)
    if as_json:
        report = {"hardware": hardware.describe(chosen), "ceilings": asdict(ceilings)}
        typer.echo(json.dumps({**report, "rows": records}, indent=2))
    errors = [entry["error"] for row in records for entry in row["contenders"].values()]
    if any(errors):
        raise SystemExit("\n\n".join(filter(None, errors)))


if __name__ == "__main__":
    try:
        typer.run(main)
    except BackchatError as error:
        raise SystemExit(str(error)) from None
