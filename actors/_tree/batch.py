"""One turn of the store actor: its mail, and all that the store has to do for it."""

from collections.abc import Collection, Sequence

from actors._model.row import Row
from actors._model.transaction import Change, NodeView, Transaction
from actors._tree import messages as m
from actors._tree.cache import Cache, Window
from actors._tree.node import Node
from actors.core import Question


class Batch:
    # What the mail asks for, beside changes
    refill = False
    starved = False
    reread: Collection[str] = ()
    flushes: Sequence[Question[object]] = ()

    # What has come of it. A step that fails leaves the rest undone.
    tx: Transaction | None = None
    results: Sequence[object] = ()
    window: Window | None = None
    rows: dict[str, Row] | None = None  # of `reread`
    pruned: Sequence[str] = ()
    more_to_prune = False
    error: Exception | None = None

    def __init__(self, node: Node, mail: Collection[object]) -> None:
        self.changes: list[Change] = []
        self.senders: list[object] = []  # the message that each change came as
        for message in mail:
            content = message.message if type(message) is Question else message
            if isinstance(content, Change):
                self.changes.append(content)
                self.senders.append(message)
            elif isinstance(content, m.Refill):
                self.refill = True
                self.starved |= content.starved
            elif isinstance(content, m.ChangedOutside):
                self.refill |= content.ids is None
                ids = (
                    (*node.tasks, *node.subscribers.watches) if content.ids is None else content.ids
                )
                self.reread = {*self.reread, *ids}
            elif isinstance(message, Question):
                self.flushes = [*self.flushes, message]

    def work(self, node: Node, cache: Cache) -> None:
        """It may block, in another thread, and so it changes nothing in the tree."""
        gateway = node.gateway
        try:
            if self.changes:
                view = NodeView(gateway.packing, node.start_cutoff, node.awake_since, node.identity)
                self.tx, self.results = gateway.apply(self.changes, view, wait=False)
                self.refill |= cache.overflows_with(self.tx.drafts.values())
            if self.reread and not self.refill:
                self.rows = gateway.get(self.reread)
                self.refill = cache.overflows_with(self.rows.values())
            if self.refill:
                self.window = cache.read(node.due_by(), starved=self.starved)
                self.rows = gateway.get(set(self.reread) - self.window.rows.keys())
            if self.tx is None or self.tx.notices:  # adding makes nothing to prune
                self._prune(node)
        except Exception as error:
            self.error = error

    def _prune(self, node: Node) -> None:
        now = self.tx.now if self.tx else node.clock.now()
        if node.should_prune(now):
            pruned = node.gateway.store.prune(now - node.settings.keep)
            self.pruned, self.more_to_prune = pruned.task_ids, pruned.more
            if not pruned.more:
                node.pruned_at = now
