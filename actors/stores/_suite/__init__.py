"""The promises of `Store`, as tests that any store can be put through."""

from actors.stores._suite.finding import Finding
from actors.stores._suite.history import History
from actors.stores._suite.opening import Opening
from actors.stores._suite.pruning import Pruning
from actors.stores._suite.pulling import Pulling
from actors.stores._suite.sharing import Sharing


class StoreContract(Opening, Sharing, Finding, Pulling, History, Pruning):
    """Subclass it as `Test...` under pytest, with a fixture `store` that gives a new, empty store.

    Each test opens the store, and closes it again.
    """
