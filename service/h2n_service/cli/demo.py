"""`h2n demo`."""

from __future__ import annotations

from typing import Annotated

import typer


def demo(
    port: Annotated[
        int, typer.Option(min=1, max=65535, help="The port to listen on; a free one if it is taken.")
    ] = 8000,
    visits: Annotated[int, typer.Option(min=0, help="How many visits to simulate, at 150 a second.")] = 50_000,
) -> None:
    """Watch a real server learn a generated shop, from files and clicks. It runs until Ctrl-C, and keeps nothing."""
    from h2n_service.demo.show import run_demo

    run_demo(port, visits)
