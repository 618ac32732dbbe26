import time

from building import command, write_envi

import unmix.pipeline.to_folder


def test_an_interrupt_inside_a_finaliser_still_cancels(tmp_path, monkeypatch):
    class Interrupted:
        def __del__(self):
            raise KeyboardInterrupt

    def working(*_):
        Interrupted()
        for _ in range(500):
            time.sleep(0.01)

    monkeypatch.setattr(unmix.pipeline.to_folder, "stream_results", working)
    assert "Aborted" in command(write_envi(tmp_path), "-o", tmp_path / "out", status=1)
