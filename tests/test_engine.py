"""The store, the plan and the scheduler, on toy steps."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Thread
from typing import NamedTuple

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spkrec_mpi.data.audio import Clip
from spkrec_mpi.errors import UserError
from spkrec_mpi.experiment.blocks import FEW_MODELS, dense_blocks
from spkrec_mpi.parallel import scheduler
from spkrec_mpi.parallel.batches import batches
from spkrec_mpi.parallel.plan import STEP_IDS, Plan, StepId, fingerprint, step
from spkrec_mpi.parallel.scheduler import run_tasks
from spkrec_mpi.parallel.workers import Worker, Workers
from spkrec_mpi.scoring.fusion import Rule
from spkrec_mpi.scoring.metrics import Costs
from spkrec_mpi.settings import Settings
from spkrec_mpi.store import Damaged, Item, Shard, pack, unpack


@step("number", version=1)
def number(value, delay=0):
    time.sleep(delay)
    if value < 0 and not delay:
        raise UserError(f"bad {value}")
    return {"value": np.array(value)}


@step("double", version=1)
def double(source):
    return {"value": 2 * (source.read() if isinstance(source, Shard) else source)["value"]}


@step("count_items", version=1)
def count_items(items):
    return {"value": np.array(len(items))}


def execute(plan, *goals, threads=3):
    order = []
    with ThreadPoolExecutor(threads) as pool:
        workers = Workers([Worker(at, "here", pool.submit) for at in range(threads)], [])
        run_tasks(plan.missing(goals), workers, lambda done: order.append(done.task.stage))
    return order


def test_items_of_any_length_come_back_aligned(tmp_path):
    items = [{"a": np.arange(n, dtype=np.uint16), "b": np.ones((n + 1, 3))} for n in (3, 0, 2)]
    (shard := Shard(tmp_path, "x/y")).write(pack(items))
    found = unpack(Item(shard, at) for at in range(3))
    np.testing.assert_equal(found, items)
    assert found[0]["b"].flags.aligned and list((tmp_path / "x").iterdir()) == [shard.path]


def test_damaged_and_later_shards_are_named(tmp_path):
    (shard := Shard(tmp_path, "x")).write({"a": np.ones(999)})
    with h5py.File(shard.path, "r+") as file:
        file.attrs["format_version"] += 1
    with pytest.raises(UserError, match="later"):
        shard.read()
    shard.path.write_bytes(shard.path.read_bytes()[:-100])
    with pytest.raises(Damaged):
        shard.read()


def test_no_changed_byte_goes_unnoticed_where_it_matters(tmp_path):
    items = [{"a": np.arange(at, at + 9, dtype=np.float32)} for at in range(3)]
    (shard := Shard(tmp_path, "x")).write(pack(items))
    good, noticed = shard.path.read_bytes(), 0
    for at in range(len(good)):
        (copy := Shard(tmp_path, str(at))).path.write_bytes(
            good[:at] + bytes([good[at] ^ 4]) + good[at + 1 :]
        )
        try:
            np.testing.assert_equal(unpack(Item(copy, at) for at in range(3)), items)
        except Damaged:
            noticed += 1
    assert noticed > 3 * 9 * 4


def test_a_key_follows_arguments_and_versions_but_not_the_store(tmp_path, monkeypatch):
    def key(store, value):
        plan = Plan(store)
        return plan.add("", partial(double, plan.add("", partial(number, value)))).key

    first = key(tmp_path, 1)
    assert key(tmp_path / "moved", 1) == first != key(tmp_path, 2)
    monkeypatch.setitem(STEP_IDS, number, StepId("number", 2))
    assert key(tmp_path, 1) != first


def test_keys_of_equal_values_differ_by_type():
    @dataclass
    class Noise:
        amount: float

    @dataclass
    class Truncate:
        amount: float

    class NoiseTuple(NamedTuple):
        amount: float

    class TruncateTuple(NamedTuple):
        amount: float

    class NoiseSettings(Settings):
        amount: float

    class TruncateSettings(Settings):
        amount: float

    record_types = [Noise, Truncate, NoiseTuple, TruncateTuple, NoiseSettings, TruncateSettings]
    values = [record_type(amount=10.0) for record_type in record_types]
    values += [[10.0], {"amount": 10.0}, {1: 2}, {"1": 2}, Shard(Path(), "a/b"), "a/b"]
    assert len({fingerprint(value).digest for value in values}) == len(values)


def test_key_encoding_is_stable():
    """A change here makes users recompute their stores, so the changelog must announce it."""
    item = Item(Shard(Path(), "features/0"), 3)
    arguments = [Costs(), Rule(), Clip("a.wav", digest="00", end=1.5), np.arange(3.0), item]
    assert (
        fingerprint(partial(number, arguments, delay=1)).digest
        == "dea1f9279b70f12ca860ab0bdc6c2443"
    )


def test_two_steps_cannot_share_a_name_and_so_their_keys():
    def double(source):
        return source

    with pytest.raises(ValueError, match="another step named double"):
        step("double", version=1)(double)


def test_only_what_a_missing_goal_needs_is_run(tmp_path):
    plan = Plan(tmp_path)
    first = plan.add("first", partial(number, 1))
    second = plan.add("second", partial(double, first))
    third = plan.add("third", partial(double, second))
    assert execute(plan, second) == ["first", "second"]
    first.path.unlink()
    assert execute(plan, third) == ["third"]
    assert third.read()["value"] == 4


def test_the_longest_chain_starts_first(tmp_path):
    plan = Plan(tmp_path)
    short = plan.add("short", partial(number, 1))
    long = plan.add("end", partial(double, plan.add("start", partial(number, 2))))
    assert execute(plan, short, long, threads=1)[0] == "start"


def test_the_longest_task_starts_first(tmp_path):
    plan = Plan(tmp_path)
    execute(plan, source := plan.add("source", partial(number, 1)))
    goals = [plan.add(str(at), partial(count_items, [Item(source, at, at)])) for at in (5, 900, 60)]
    assert execute(plan, *goals, threads=1) == ["900", "60", "5"]


def test_a_damaged_input_holds_up_nothing_else(tmp_path):
    plan = Plan(tmp_path)
    execute(plan, *(sources := [plan.add("", partial(number, value)) for value in range(3)]))
    for source in sources[:2]:
        source.path.write_bytes(b"")
    doubles = [plan.add("", partial(double, source)) for source in sources]
    with pytest.raises(Damaged) as raised:
        execute(plan, *doubles, threads=1)
    assert set(raised.value.args) == set(sources[:2]) and doubles[2].read()["value"] == 4


def test_a_stalled_task_is_named_with_its_host(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(scheduler, "TICK", 0.01)
    monkeypatch.setattr(scheduler, "STALLED", 0.05)
    plan = Plan(tmp_path)
    execute(plan, slow := plan.add("slow", partial(number, 1, 1.0)), threads=1)
    assert f"slow: {slow.key} is still running after 0 s on here, worker 0" in caplog.text
    assert len(caplog.records) <= 5


def test_sums_keep_their_order_whichever_part_ends_first(tmp_path):
    plan = Plan(tmp_path)
    parts = [partial(number, 1.0, 0.2), partial(number, 1e20), partial(number, -1e20, 0.01)]
    execute(plan, total := plan.add("", partial(double), parts))
    assert total.read()["value"] == 0  # (1 + 1e20) - 1e20


def test_a_stage_reports_all_its_faults_and_keeps_its_work(tmp_path):
    plan = Plan(tmp_path)
    shards = [plan.add("numbers", partial(number, value)) for value in (-1, 5, -2)]
    later = plan.add("later", partial(double, shards[1]))
    with pytest.raises(UserError) as raised:
        execute(plan, *shards, later, threads=1)
    assert raised.value.args == ("bad -1", "bad -2")
    assert shards[1].path.exists() and not later.path.exists()


def test_a_new_name_changes_few_batches():
    weights = {f"{at:04}": 1 + at % 7 for at in range(3000)}
    before = list(batches(weights, 100))
    assert [name for batch in before for name in batch] == list(weights)
    assert all(75 <= sum(map(weights.get, batch)) < 157 for batch in before[:-1])
    after = batches({"": 30} | weights, 100)
    assert sum(batch not in before for batch in after) < len(before) / 10


@given(st.sets(st.tuples(st.integers(0, 9), st.integers(0, 99)), min_size=1, max_size=300))
def test_blocks_cover_each_trial_once_with_little_waste(pairs):
    trials = np.array(sorted(pairs))
    blocks = dense_blocks(trials)
    assert sorted(np.concatenate(blocks)) == list(range(len(trials)))
    for block in blocks:
        fewest = np.unique_counts(trials[block, 0]).counts.min()
        assert len(set(trials[block, 1])) <= max(2 * fewest, FEW_MODELS)


def test_a_wait_whose_time_passes_at_once_still_ends(monkeypatch):
    monkeypatch.setattr("spkrec_mpi.parallel.workers.POLLING_PAUSE", 1e-6)
    future = Future()
    future.set_result(None)
    team = Workers([Worker(0, "", lambda _: future)], [], poll=lambda: None)

    def turns():
        for _ in range(3000):
            team.start(None, int)
            team.wait(1), team.wait(1e-4)

    (thread := Thread(target=turns, daemon=True)).start()
    thread.join(60)
    assert not thread.is_alive()
