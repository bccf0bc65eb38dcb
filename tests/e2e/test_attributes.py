"""What a receiver is told about a sample's thread, process and host."""

from collections import Counter

import pytest

from support import otlp
from support.cgroups import inside
from support.receivers import Receiver
from support.store import decode

CONTAINER = "0123456789abcdef" * 4
OF_TASKS = "thread.name,thread.id,process.pid,process.executable.name,container.id"


def test_by_default_there_is_only_the_name_of_the_thread(agent, programs, receiver):
    options = ["--otlp-endpoint", receiver.address, "--group-by-process"]
    agent.run(*options, "--", programs.worker("work"), 200)
    samples = receiver.checked_samples()
    assert {key for sample in samples for key in sample.attributes} == {"thread.name"}
    assert "host.id" not in samples[0].resource


@pytest.mark.parametrize("route", ["direct", "store"])
def test_each_sample_names_its_task_through_a_real_collector(
    agent, programs, collector, receiver, cgroup, store, route
):
    group = cgroup / f"docker-{CONTAINER}.scope"
    group.mkdir()
    worker = programs.worker("work")
    options = ["--otlp-endpoint", collector, "--otlp-attributes", OF_TASKS.upper()]
    options += ["--store", store.path] * (route == "store")
    script = f"{worker} 300 & echo $!; {worker} 300 & echo $!; wait"
    run = agent.run(*options, "--", *inside(group), "sh", "-c", script)
    assert otlp.stacks_of(receiver.samples()) == run.stacks

    def tasks(samples):
        return Counter(frozenset(s.attributes.items()) for s in samples if "work" in s.frames)

    common = {"container.id": CONTAINER, "process.executable.name": worker.name}
    common["thread.name"] = worker.name[:15]
    assert set(tasks(receiver.samples())) == {
        frozenset({**common, "process.pid": pid, "thread.id": pid}.items())
        for pid in map(int, run.stdout.split())
    }
    if route == "store":
        assert sum(decode(store)[0].values(), Counter()) == store.stacks() == run.stacks
        with Receiver() as later:
            store.command("query", "--otlp-endpoint", later.address, "--otlp-attributes", OF_TASKS)
            assert tasks(later.checked_samples()) == tasks(receiver.samples())


def test_without_thread_names_the_threads_of_a_stack_are_one_sample(agent, programs, receiver):
    options = ["--off-cpu", "--otlp-endpoint", receiver.address, "--otlp-attributes", "none"]
    run = agent.run(*options, "--", programs.build("crowd.c"), 8, 100)
    waits = [sample for sample in receiver.samples() if "longer_wait" in sample.frames]
    assert len({sample.frames for sample in waits}) == len(waits) < 8
    assert sum(sample.value for sample in waits) == 1000 * run.stacks.having("longer_wait").total()
    assert not any(sample.attributes for sample in receiver.samples())
    assert len(receiver.samples()) == run.stats["samples"]["delivered"]


@pytest.mark.parametrize("content", ["5c9e0f1d\r\n", "", "uninitialized\n"])
def test_the_host_id_is_the_machine_id(agent, programs, receiver, tmp_path, content):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/machine-id").write_text(content)
    mount = f'mount --bind {tmp_path}/etc /etc && exec "$@"'
    options = ["--otlp-endpoint", receiver.address, "--otlp-attributes", "host.id, thread.name"]
    prefix = ["unshare", "--mount", "sh", "-c", mount, "-"]
    run = agent.run(*options, "--", programs.worker("work"), 200, prefix=prefix)
    sent = receiver.checked_samples()[0].resource.get("host.id")
    assert sent == ("5c9e0f1d" if content.startswith("5") else None)
    assert ("--label host.id=" in run.stderr) == (sent is None)


def test_an_unknown_attribute_is_refused(agent):
    result = agent.bare("--otlp-attributes", "thread.name,pid")
    assert result.returncode == 2 and "'pid'" in result.stderr and "process.pid" in result.stderr


@pytest.mark.parametrize(
    ("options", "period_type"), [([], "memory"), (["--otlp-heap-period-type", "space"], "space")]
)
def test_the_heap_is_filed_under_memory(agent, programs, receiver, options, period_type):
    command = [programs.build("allocs.c"), "burst", 1]
    agent.run("--heap", "--otlp-endpoint", receiver.address, *options, "--", *command)
    assert [
        request.dictionary.string_table[profile.period_type.type_strindex]
        for request in receiver.requests
        for _, profile in otlp.profiles_of(request)
    ] == [period_type] * 4
