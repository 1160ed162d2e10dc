"""`backchat reply`'s work: JSON lines of turns in, JSON lines of replies out."""

import json
import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence

from engine.model.config import DecodeOptions
from engine.replies.responder import Answer, Request
from engine.settings import readable_end
from training.data.dialogues import Dialogue


def ready_batches(dialogues: Iterable[Dialogue], size: int) -> Iterator[list[Dialogue]]:
    """Whatever has arrived, so that a program that awaits each reply is not left hanging.

    An error in the input is raised only after everything before it has been handed on.
    """
    arrived: queue.Queue[Dialogue | Exception | None] = queue.Queue(2 * size)

    def read() -> None:
        try:
            for dialogue in dialogues:
                arrived.put(dialogue)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=read, daemon=True).start()
    batch: list[Dialogue] = []
    while isinstance(item := arrived.get(), Dialogue):
        batch.append(item)
        if len(batch) == size or arrived.empty():
            yield batch
            batch = []
    if batch:
        yield batch
    if item:
        raise item


def reply_lines(
    batches: Iterable[list[Dialogue]],
    respond: Callable[[Sequence[Request]], list[Answer]],
    options: DecodeOptions,
    seed: int | None,
) -> Iterator[str]:
    done = 0
    for batch in batches:
        requests = [
            Request(
                readable_end(dialogue.turns),
                options,
                None if seed is None else (seed << 32) + done + i,
            )
            for i, dialogue in enumerate(batch)
        ]
        done += len(batch)
        yield "\n".join(
            json.dumps({"reply": answer.text, "source": answer.source}, ensure_ascii=False)
            for answer in respond(requests)
        )
