import os
import signal
import threading
from contextlib import closing

from zbc_apps.chain.workers import Workers


def die_while_sending(parent):
    """The result is too large for the pipe, so the worker is still sending it when it is killed."""
    if os.getpid() != parent:
        threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGKILL]).start()
    return bytes(2**23)


def test_the_tasks_of_a_worker_that_is_killed_in_mid_send_are_still_done():
    with closing(Workers(die_while_sending, 2)) as workers:
        for _ in range(3):
            workers.submit(os.getpid())
        for process in workers._processes:
            process.join()
        workers.submit(os.getpid())
        assert [len(workers.take()) for _ in range(4)] == [2**23] * 4


def test_a_spawned_worker_leaves_ctrl_c_to_its_parent_even_as_it_starts(monkeypatch, capfd):
    monkeypatch.setattr("zbc_apps.chain.workers._can_fork", lambda: False)
    with closing(Workers(process_id, 1)) as workers:
        os.kill(worker := workers._processes[0].pid, signal.SIGINT)
        workers.submit(None)
        assert workers.take() == worker
    assert "KeyboardInterrupt" not in capfd.readouterr().err


def process_id(_task):
    return os.getpid()
