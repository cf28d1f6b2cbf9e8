import signal
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from run_tools import run

from dqn_runner.system import signals


def test_only_a_later_second_ctrl_c_gives_up_on_saving(monkeypatch):
    monkeypatch.setattr(signals, "time", mock.Mock(monotonic=mock.Mock(side_effect=[10, 10.5, 12])))
    before = signal.getsignal(signal.SIGTERM)
    with signals.Stop().listening() as stop:
        for number in (signal.SIGINT, signal.SIGINT, signal.SIGTERM):
            signal.raise_signal(number)
        assert stop.signal == signal.SIGINT
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
    assert signal.getsignal(signal.SIGTERM) == before


def test_a_run_can_be_trained_off_the_main_thread(tmp_path):
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(run, tmp_path).result()["status"] == "finished"
