"""`backchat doctor`."""

import typer


def doctor() -> None:
    """Check the settings, tokens, store, device and checkpoints, and say how to mend each."""
    import asyncio

    from backchat.checks import examine

    async def report() -> bool:
        failed = False
        async for subject, (grade, text) in examine():
            typer.echo(f"{grade:5}{subject:11}{text}")
            failed |= grade == "FAIL"
        return failed

    raise typer.Exit(int(asyncio.run(report())))
