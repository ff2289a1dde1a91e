"""The switch interval, which a node shortens during its work on the store."""

import os
import sys

from actors._node.interpreter_lock import quick_switching


def test_the_child_of_a_fork_during_a_write_has_the_usual_switch_interval():
    usual = sys.getswitchinterval()
    with quick_switching():
        assert sys.getswitchinterval() < usual
        if not (child := os.fork()):
            os._exit(abs(sys.getswitchinterval() - usual) > 1e-6)
    assert os.waitpid(child, 0)[1] == 0
