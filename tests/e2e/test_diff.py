"""nanobee diff."""

import re
import subprocess
import time
from xml.etree import ElementTree

import pytest

from support.views import pprof

BEFORE = (
    "app;main;parse 60\napp;main;std::map<a, b>::find(int) const 30\napp;main;old;read_[k] 10\n"
)
AFTER = "app;main;parse 400\napp;main;std::map<a, b>::find(int) const 500\napp;main;new 100\n"


@pytest.fixture
def diff(agent, tmp_path):
    def run(*options, before=BEFORE, after=AFTER, status=0):
        for name, text in (("a", before), ("b", after)):
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        result = agent.bare("diff", "a", "b", *options, cwd=tmp_path)
        assert result.returncode == status, result.stderr
        return result

    return run


def changes_in(table):
    rows = re.findall(r"^ +([-+][\d.]+) .*% +([-+][\d.]+) .*%  (.*)$", table, re.M)
    return [(name, float(own), float(whole)) for own, whole, name in rows]


def test_it_prints_what_grew_and_shrank_as_shares(diff):
    assert changes_in(diff().stdout) == [
        ("std::map<a, b>::find(int) const", 20, 20),
        ("new", 10, 10),
        ("parse", -20, -20),
        ("read_[k]", -10, -10),
        ("old", 0, -10),
    ]
    assert "no function's share has changed" in diff(after=BEFORE * 7).stdout


@pytest.mark.parametrize(
    "saved",
    [
        BEFORE.replace("\n", "\r\n"),
        BEFORE.replace("\n", "\r"),
        "\ufeff\n" + BEFORE.replace("\n", "  \n\n").rstrip(),
        "# made by perf\n" + re.sub(r" (\d+)\n", r"\t\1\n", BEFORE),
        re.sub(r"(\d)0\n", r"0.\1\n", BEFORE),
        re.sub(r"(\d)0\n", r"\1e+06\n", BEFORE),
        BEFORE.replace(";", "; ") + "app;main;never 0\n",
    ],
)
def test_a_file_reads_alike_however_it_was_saved(diff, saved):
    """The last line, on sampling noise, depends on the counts themselves."""
    ours, clean = (it.stdout.strip().split("\n\n")[:3] for it in (diff(before=saved), diff()))
    assert ours == clean


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("a 1\r\n\r\nmain;work\r\n", "b: line 3 does not end in a count"),
        ("a 1\nb -2\n", "b: line 2 does not end in a count"),
        ("a 0x10", "b: line 1 does not end in a count"),
        ("a 1\nb 0.0004", "b: line 2 has a count under"),
        ("a 9000000000000000\n" * 2, "b: line 2 takes the total past"),
        ("a" * 2**21, "b: line 1 is over 1 MiB"),
        (AFTER.encode("utf-16"), "b: line 1 is not plain text"),
        ("\n", "b has no samples"),
    ],
    ids=range(8),
)
def test_a_malformed_line_is_reported_by_number(diff, tmp_path, text, complaint):
    assert complaint in diff("-o", "d.svg", after=text, status=2).stderr
    assert not (tmp_path / "d.svg").exists()


def test_the_gate(diff):
    assert diff("--fail-above", "20").stderr == ""
    said = diff("--fail-above", "19.9%", status=1).stderr
    assert "find(int) const grew from 30.00% to 50.00% (self)" in said
    diff("--fail-above", "0", after=BEFORE.replace("app;", "renamed-thread;") * 3)

    spread = "".join(f"app;main;old;leaf{i} 4\n" for i in range(10))
    said = diff("--fail-above", "10", after=BEFORE + spread, status=1).stderr
    assert "old grew from 10.00% to 35.71% (total)" in said
    names = {
        "before": BEFORE.replace("app", "old"),
        "after": (BEFORE + spread).replace("app", "old"),
    }
    assert said == diff("--fail-above", "10", **names, status=1).stderr


BOTH = "app;main;parse 60 400\napp;main;step 2 30 500\napp;main;old 10 0\napp;main;new 0 100\n"


@pytest.mark.parametrize("text", [BOTH, re.sub(r" (\d+) (\d+)\n", r"\t\1\t\2\r\n", BOTH)])
def test_two_counts_are_before_and_after(agent, diff, text):
    assert sorted(changes_in(agent.bare("diff", "-", input=text).stdout)) == [
        ("new", 10, 10),
        ("old", -10, -10),
        ("parse", -20, -20),
        ("step 2", 20, 20),
    ]
    assert "b: line 1 and all after it end in two counts" in diff(after=text, status=2).stderr
    alone = agent.bare("diff", "-", input=BEFORE)
    assert alone.returncode == 2 and "line 1 does not end in two counts" in alone.stderr


@pytest.mark.parametrize("text", ["a;step 2 30\na;b 30\n", "a;step 2\t30\na;b 1\t30\n"])
def test_a_name_may_end_in_a_number(diff, text):
    assert ("step 2", 50, 50) in changes_in(diff(after=text).stdout)


def test_long_names_that_start_alike_stay_apart(diff):
    before, after = (f"app;{'x' * 600}{end} 1\n" for end in "ab")
    grew, shrank = changes_in(diff(before=before, after=after).stdout)
    assert (grew[1], shrank[1]) == (100, -100) and grew[0] != shrank[0]


def test_a_stack_that_is_too_deep_keeps_its_leaf(diff):
    deep = ";".join(f"f{i}" for i in range(1000))
    assert ("f999", 50, 50) in changes_in(diff(after=f"{BEFORE}{deep} 100\n").stdout)


def test_the_graph_is_red_and_blue(diff, tmp_path):
    assert diff("-o", "d.svg").stdout == ""
    frames = {}
    for title, rect, _ in ElementTree.parse(tmp_path / "d.svg").find(".//*[@id='frames']"):
        red, _, blue = bytes.fromhex(rect.get("fill")[1:])
        frames[title.text] = (red > blue) - (red < blue), float(rect.get("width")) / 1180
    assert frames["new (0.00% to 10.00%, +10.00)"] == (1, pytest.approx(0.05))
    assert frames["read_[k] (10.00% to 0.00%, -10.00)"] == (-1, pytest.approx(0.05))
    assert frames["main (100.00% to 100.00%, +0.00)"] == (0, 1)


def test_two_ranges_of_a_store(agent, programs, store):
    record = ["--store", store.path, "-f", 499, "--otlp-service-name", "app", "--"]
    agent.run(*record, programs.worker("alpha"), 200)
    between = f"{time.time():.3f}"
    agent.run(*record, programs.worker("beta"), 400)
    ranges = [f"-15m..{between}", f"{between}..", "--service", "app"]
    changes = changes_in(store.command("diff", *ranges, "--fail-above", 50, status=1).stdout)
    assert changes[0][0] == "beta" and ("alpha", pytest.approx(-100, abs=15)) in [
        row[::2] for row in changes
    ]
    assert "has changed" in store.command("diff", "boot:0", "..").stdout
    assert "boot:-1 has no samples" in store.command("diff", "boot:-1", "..", status=2).stderr


@pytest.fixture
def builds(agent, programs, tmp_path):
    """Two stripped builds of `app`, each with a store, a folded file and a debug folder."""
    for name, flags in (("alpha", []), ("beta", ["-falign-functions=512"])):
        whole, app = programs.worker(name, *flags), tmp_path / "app"
        (tmp_path / f"{name}-debug").mkdir()
        debug = tmp_path / f"{name}-debug/app.debug"
        subprocess.run(["objcopy", "--only-keep-debug", whole, debug], check=True)
        subprocess.run(["strip", whole, "-o", app], check=True)
        for store in (name, "both"):
            record = ["--store", tmp_path / store, "-o", tmp_path / f"{name}.folded", "-f", 499]
            agent.run(*record, "--otlp-service-name", name, "--", app, 60)
    return lambda words: agent.bare("diff", *words.split(), cwd=tmp_path)


def test_two_stores_services_or_files_with_their_debug_folders(builds, tmp_path):
    for words, title in [
        ("--store alpha --store beta", "alpha -> beta"),
        ("--store alpha --store beta -1h.. boot:0", "alpha -1h.. -> beta boot:0"),
        ("--store both --service alpha --service beta -1h..", "alpha -1h.. -> beta -1h.."),
        ("alpha.folded beta.folded", "alpha.folded -> beta.folded"),
    ]:
        result = builds(f"{words} --debug-dir alpha-debug --debug-dir beta-debug")
        assert result.stdout.startswith(title + "\n"), result.stderr
        totals = {name: total for name, _, total in changes_in(result.stdout)}
        assert totals["beta"] > 80 and totals["alpha"] < -80

    for words, complaint in [
        ("--store alpha --store beta --service beta", "alpha has no samples"),
        ("alpha.folded beta.folded --debug-dir beta-debug", "may be of another build"),
        ("alpha.folded beta.folded --debug-dir both", "--debug-dir names no frame"),
    ]:
        result = builds(words)
        assert result.returncode == 2 and complaint in result.stderr

    rename = ["objcopy", "--redefine-sym=alpha=omega", "alpha-debug/app.debug", "alpha-debug/app"]
    subprocess.run(rename, check=True, cwd=tmp_path)
    assert "disagree on app+0x" in builds("alpha.folded alpha.folded --debug-dir .").stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "diff takes two profiles"),
        (".. --store .", "diff takes two profiles"),
        ("--store a --store b --store c", "--store: diff compares two"),
        ("--store . --service a --service b --service c", "--service: diff compares two"),
        ("a b c", "unexpected 'c'"),
        ("a b", "cannot read a: No such file"),
        (". .", ".: Is a directory"),
        ("-10m..-5m -5m..", "a range needs --store"),
        ("a b --store .", "'a' is not a range"),
        ("-1m..-2m .. --store .", "ends before it starts"),
        (".. .. --store . --type heap", "one type"),
        ("a b -o d.json", ".svg or .html"),
        ("a b --fail-above lots", "'lots' will not do"),
        ("a b --pid 1", "diff does not take --pid"),
    ],
)
def test_mistakes_are_named(agent, tmp_path, words, message):
    result = agent.bare("diff", *words.split(), cwd=tmp_path)
    assert result.returncode == 2 and message in result.stderr


def test_absolute_compares_amounts_in_percent_of_the_old_total(diff, tmp_path):
    twice = BEFORE * 2
    diff("--fail-above", "5", after=twice)
    result = diff("--absolute", "--fail-above", "59", "--top", "-o", "d.svg", after=twice, status=1)
    assert (
        changes_in(result.stdout)[0] == ("parse", 60, 60) and "changed by +100.0%" in result.stdout
    )
    assert "60.00% to 120.00%" in (tmp_path / "d.svg").read_text()
    diff("--absolute", "--fail-above", "99", after=twice, status=1)
    diff("--absolute", "--fail-above", "99", before="a 5\nb 5\n", after="a 10\nb 10\n", status=1)
    diff("--absolute", "--fail-above", "0", before=twice, after=BEFORE)


@pytest.mark.parametrize("counts", [(0.001, 1e15), (1e15, 0.001)])
def test_absolute_draws_sides_of_very_different_sizes(diff, tmp_path, counts):
    before, after = (f"m;a{it} {it}\nm;b{it} {3 * it}\n" for it in counts)
    diff("--absolute", "-o", "d.svg", before=before, after=after)
    frames = re.findall(r'data-at="2 \d+ (\d+)"><title>(\S+)', (tmp_path / "d.svg").read_text())
    (narrow, a), (wide, b) = sorted((int(width), name) for width, name in frames)[-2:]
    assert (a, b) == (f"a{max(counts)}", f"b{max(counts)}") and wide / narrow == pytest.approx(3)


def test_it_says_which_changes_are_within_noise(diff):
    few = diff("--fail-above", "5", before="m;a 50\nm;b 50\n", after="m;a 58\nm;b 42\n", status=1)
    assert "all of these changes are within sampling noise, for 100 and 100" in few.stdout
    assert "within sampling noise" in few.stderr
    many = diff(before="m;a 5000\nm;b 4900\nm;c 100\n", after="m;a 5800\nm;b 4090\nm;c 110\n")
    assert many.stdout.endswith(
        "within sampling noise, for 10000 and 10000 samples, except for: a, b\n"
    )


@pytest.mark.parametrize("kind", ["cpu", "off_cpu"])
def test_a_pprof_file_reads_like_its_folded_stacks(agent, day, tmp_path, kind):
    for name in ("alpha", "twins"):
        outputs = ["-o", tmp_path / f"{name}.pb.gz", "-o", tmp_path / f"{name}.folded"]
        day.store.command("query", "--service", name, "--type", "all", *outputs)
    # pprof itself writes the second file anew, with packed fields and other ids.
    pprof(tmp_path / "twins.pb.gz", "-proto", "-output", tmp_path / "theirs")

    def table(*files):
        result = agent.bare("diff", "--absolute", "--type", kind, *files, cwd=tmp_path)
        return result.stdout.split("\n", 1)[1]

    before, after = (f"{name}.{kind}.folded" for name in ("alpha", "twins"))
    expected = sorted(changes_in(table(before, after)))
    assert expected and sorted(changes_in(table(before, "twins.pb.gz"))) == expected
    assert sorted(changes_in(table("alpha.pb.gz", "theirs")))[:3] == expected[:3]
    (tmp_path / "cut").write_bytes((tmp_path / "theirs").read_bytes()[:-9])
    assert "damaged" in agent.bare("diff", "cut", "theirs", cwd=tmp_path).stderr


def test_ranges_of_different_lengths_are_compared_as_rates(day):
    start, end = day.spans["first"]
    quiet = day.spans["holder"][0] + (end - start)
    ranges = [f"{start + 0.05:.3f}..{it:.3f}" for it in (end, quiet)]
    lengths = [end - start - 0.05, quiet - start - 0.05]
    change = total_change(day.store.command("diff", "--absolute", "--service", "alpha", *ranges))
    assert change == pytest.approx(100 * lengths[0] / lengths[1] - 100, abs=1.5)


def total_change(result):
    return float(re.search(r"total changed by ([-+.\d]+)%", result.stdout)[1])


def test_a_rate_counts_a_window_by_its_part_in_the_range(agent, store):
    agent.run("--off-cpu", "--store", store.path, "--flush-interval", 500, "--", "sleep", 2.2)
    start = store.answer("--type", "off_cpu", "--by", "time", "--step", 1)[0]["time_ms"] / 1000
    ranges = [f"{start + a:.3f}..{start + b:.3f}" for a, b in ((0.6, 1.4), (1.4, 1.6))]
    result = store.command("diff", "--type", "off_cpu", "--absolute", *ranges)
    assert abs(total_change(result)) < 15 and "as rates, over 0.8 s and 0.2 s" in result.stderr


def test_a_stopped_agent_records_no_time_and_recordings_are_amounts(agent, programs, tmp_path):
    for name, work_ms in (("a", 200), ("a", 200), ("b", 400)):
        outputs = ["--store", tmp_path / name, "-o", tmp_path / f"{name}.raw", "-f", 999]
        agent.run(*outputs, "--", programs.worker("alpha"), work_ms)
        time.sleep(0.5)

    def diff(ending):
        sides = [it for name in "ab" for it in ("--store", tmp_path / f"{name}{ending}")]
        return agent.bare("diff", "--absolute", "--fail-above", "150", *sides)

    assert re.search(r"as rates, over 0\.[4-8] s", diff("").stderr)
    assert total_change(diff(".raw")) == pytest.approx(100, abs=15)
