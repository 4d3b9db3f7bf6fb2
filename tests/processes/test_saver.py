import anyio

from paced.daemon.faults import Faults
from paced.daemon.saver import Saver
from paced.store import state_file


def test_a_late_worker_does_not_write_over_a_newer_save(tmp_path, monkeypatch):
    monkeypatch.setenv("PACED_HOME", str(tmp_path))
    stored = state_file.Stored(drained=["old"])

    async def race():
        saver, workers = (
            Saver(stored, Faults(), lambda: True),
            anyio.to_thread.current_default_thread_limiter(),
        )
        workers.total_tokens = 1
        async with anyio.create_task_group() as group:
            async with workers:
                group.start_soon(saver.keep_saving)
                saver.soon()
                while not workers.statistics().tasks_waiting:
                    await anyio.sleep(0.01)
                stored.drained = ["new"]
                assert saver.save()
            async with workers:  # the worker has had its turn
                group.cancel_scope.cancel()

    anyio.run(race)
    assert state_file.load(str(tmp_path / "state.json")).drained == ["new"]
