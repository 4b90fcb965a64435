from types import SimpleNamespace

from calibrant.cli import progress


def test_a_log_names_a_recurring_stage_only_after_a_message_or_a_silence(capsys, monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    log = progress.Lines()

    def waves(count):
        for _ in range(count):
            log.start("Running", 8)
            clock.now += 1
            log.update(4)
            log.start("Training")
        return capsys.readouterr().err.splitlines()

    assert waves(5) == ["Running...", "Training..."]
    assert waves(progress.LOG_SECONDS) == ["Running: 4 of 8"]
    clock.now += progress.LOG_SECONDS
    assert waves(5) == ["Running..."]
    log.say("Next candidate.")
    assert waves(5) == ["Next candidate.", "Running...", "Training..."]
