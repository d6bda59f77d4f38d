from typing import Any

import click

from hardwon.cli.console import Console, with_console
from hardwon.cli.learning import category_option, floor_option, prompt_option


@click.command("recall")
@click.argument("task")
@click.option("-k", default=3, show_default=True, help="How many strategies.")
@category_option
@click.option("--tag", "tags", multiple=True, help="Only patterns with this tag.")
@floor_option
@click.option("--explain", is_flag=True, help="Show how each score is made up.")
@prompt_option
@with_console
def command(console: Console, explain: bool, budget: int | None, **request: Any) -> None:
    """Recall what worked, and what failed, on tasks like TASK.

    Afterwards, say how it went with `hardwon bank feedback RECALL_ID`.
    """
    recall = console.open().bank.recall(**request)
    if budget is not None:
        text = recall.prompt(budget)
        console.show({"id": recall.id, "prompt": text}, text)
        if not console.as_json:
            click.echo(f"recall {recall.id}", err=True)
        return
    lines = [] if recall.matches else ["Nothing relevant has worked yet."]
    for label, found in (("advice ", recall.matches), ("pitfall", recall.pitfalls)):
        for match in found:
            pattern = match.pattern
            lines += [
                f"{label} {pattern.strategy}",
                f"        for: {pattern.task}",
                f"        pattern {pattern.id}, {pattern.tier}, "
                + (match.explain() if explain else f"score {match.score:.3f}"),
            ]
    console.show(recall, "\n".join([*lines, f"recall {recall.id}"]))
