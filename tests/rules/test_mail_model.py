"""Stored mail, against a list of the letters that wait."""

import itertools
from datetime import timedelta

from hypothesis import given, strategies as st

from actors import Once, OnMail, Outcome
from actors._model.rules.control import Cancel, Pause, Resume
from actors._model.rules.extra_runs import RetryNow
from actors._model.rules.mail import ClearMail, Post
from tests.rules.bench import Bench, seeded

VERBS = ["post", "post", "succeed", "succeed", "post_to_itself", "fail", "give_up", "clear"]
steps = st.sampled_from([*VERBS, "retry_now", "pause", "resume"])
transactions = st.tuples(st.lists(steps, max_size=3), st.sampled_from([None, 1, 1]))


class Mailbox:
    def __init__(self):
        self.bench, self.numbers = Bench(), map(str, itertools.count())
        self.waiting = []
        self.inbox = None  # of the occurrence that is running or retrying
        self.given_up = None  # the inbox of one that retry_now would bring back
        self.bench.add("box", OnMail())

    def changes(self, verb):
        run = next(iter(self.bench.running), None)
        match verb:
            case "post":
                self.waiting.append(next(self.numbers))
                yield Post("box", self.waiting[-1])
            case "succeed" | "post_to_itself" if run:
                sent = [next(self.numbers)] if verb == "post_to_itself" else []
                self.waiting = self.waiting[len(self.inbox) :] + sent
                self.inbox = self.given_up = None
                yield run.end(letters=[("box", each) for each in sent])
            case "fail" if run:
                self.given_up = None
                yield run.end(Outcome.FAILED, delay=timedelta())
            case "give_up" if run:
                self.inbox, self.given_up = None, self.inbox
                yield run.end(Outcome.FAILED)
            case "clear":
                del self.waiting[(spared := len(self.inbox or ())) : spared + 1]
                if self.given_up:
                    self.given_up = [each for each in self.given_up if each in self.waiting]
                yield ClearMail("box", 1)
            case "retry_now":
                if self.inbox is None:
                    self.inbox, self.given_up = self.given_up, None
                yield RetryNow("box")
            case "pause" | "resume":
                yield (Pause if verb == "pause" else Resume)("box")

    def commit(self, verbs, tokens):
        changes = [change for verb in verbs for change in self.changes(verb)]
        for run in self.bench.commit(*changes, tokens=tokens):
            if self.inbox is None:
                self.inbox = list(self.waiting)
            assert list(run.inputs.inbox if run.inputs else ()) == self.inbox
        mail = self.bench.rows["box"].extras.mail
        assert (mail.count if mail else 0) == len(self.waiting)
        assert len(self.bench.rows) == 1 + len(self.waiting)
        assert len(self.bench.running) <= 1


@seeded
@given(st.lists(transactions, min_size=15), st.booleans())
def test_each_letter_is_consumed_once_and_in_order(program, drains):
    box = Mailbox()
    for verbs, tokens in program:
        box.commit(verbs, tokens)
    if drains:
        box.commit(["resume", "post"], 1)
        for _ in range(3):
            box.commit(["succeed"], 1)
        assert box.waiting == []
    box.bench.check_nothing_is_left()


def test_a_finished_task_is_not_pruned_from_under_its_letters():
    bench = Bench()
    bench.add("box", Once())
    [run] = bench.pull()
    bench.commit(Post("box", "1"), run.end())
    bench.prune()
    assert bench.rows["box"].extras.mail.count == 1
    bench.commit(ClearMail("box", None))
    bench.prune()
    assert bench.rows == {}


def test_a_run_of_a_cancelled_task_consumes_none_of_its_successors_letters():
    bench = Bench()
    bench.add("box", OnMail())
    [run] = bench.commit(Post("box", "1"), tokens=1)
    bench.commit(Cancel("box"))
    bench.add("box", OnMail())
    [run] = bench.commit(Post("box", "2"), run.end(), tokens=1)
    assert run.inputs.inbox == ["2"]
