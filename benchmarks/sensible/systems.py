"""The systems that are graded: the starter as it is served, its parts alone, and peers."""

import json
import shlex
import subprocess
import zlib

from engine.backends.loaded import loaded_starter
from engine.replies.book.answer_book import AnswerBook
from engine.replies.choosing import Chooser
from engine.replies.responder import Request, Responder, bare_replies
from engine.text.blocklist import Blocklist

_BATCH = 64


def _batches(contexts):
    """The starter, its responder, and each batch's requests and tasks."""
    model = loaded_starter("cpu", "auto")
    responder = Responder(Blocklist.load(), AnswerBook())
    requests = [Request(turns, seed=zlib.crc32("".join(turns).encode())) for turns in contexts]
    for start in range(0, len(requests), _BATCH):
        batch = requests[start : start + _BATCH]
        yield model, responder, batch, [responder.task(model.checkpoint, r) for r in batch]


def served_replies(contexts):
    batches = _batches(contexts)
    return [
        a.text for model, responder, batch, _ in batches for a in responder.respond(model, batch)
    ]


def starter_replies(contexts):
    """Each system's replies, and the sources of those that are served."""
    replies, sources = {"starter": [], "decoder": [], "bank": [], "bank+ranker": []}, []
    for model, responder, batch, tasks in _batches(contexts):
        chooser, served = Chooser(model, model.checkpoint.bank), responder.respond(model, batch)
        searches = zip(chooser.search([task.turns for task in tasks]), tasks, strict=True)
        replies["starter"] += [answer.text for answer in served]
        replies["decoder"] += bare_replies(model, batch)
        replies["bank"] += [search.shortlist(task.accepts, 1, 0)[0] for search, task in searches]
        replies["bank+ranker"] += [found[0].text for found in chooser.shortlists(tasks, sure=0)]
        sources += [answer.source for answer in served]
    return replies, sources


def candidates(contexts):
    """Those that the ranker likes best, and the best of the written and of the broad ones."""
    for model, _, _, tasks in _batches(contexts):
        for found in Chooser(model, model.checkpoint.bank).shortlists(tasks, sure=2, scored=20):
            written = [each for each in found if each.source == "model"]
            broad = [each for each in found if each.source == "unsure"]
            yield list(dict.fromkeys(each.text for each in (*written[:2], *broad[:3], *found)))[:9]


def command_replies(command, contexts):
    lines = "".join(json.dumps(turns) + "\n" for turns in contexts)
    done = subprocess.run(
        shlex.split(command), input=lines, stdout=subprocess.PIPE, encoding="utf-8", check=True
    )
    return [json.loads(line)["reply"] for line in done.stdout.split("\n") if line]
