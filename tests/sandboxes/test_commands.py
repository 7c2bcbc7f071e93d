"""The conformance suite for commands."""

import asyncio
import hashlib
import os
import random
import shlex
import time

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from sandboxes.sandbox import SETUP
from sandboxes.shell import STATE
from tests.support.boxes import record_streams, until

SILENCE_SECONDS = float(os.environ.get("TEST_SILENCE_SECONDS", 0.5))


async def test_output_is_merged_in_order_even_through_dev_stderr(run):
    result = await run("echo one; echo two >&2; echo three >/dev/stderr; printf four; exit 7")
    assert (result.text, result.exit_code) == ("one\ntwo\nthree\nfour", 7)


async def test_the_folder_and_exports_carry_over_within_a_session(run, box):
    await run("mkdir 'a b'; cd 'a b'; export KEPT='x\n$y'; PLAIN=1; unset PAGER; trap : EXIT")
    result = await run('echo "${PWD##*/}|$KEPT|$PLAIN|$PAGER"')
    assert result.text == "a b|x\n$y||\n"
    assert (await box.run('echo "$PWD|$KEPT"', session="other")).text == "/workspace|\n"
    await run("rmdir ../a*")
    assert (await run("pwd")).text == "/workspace\n"


async def test_every_session_starts_with_what_the_set_up_exported(box):
    await box.run("export FROM_SETUP=1; cd /tmp", session=SETUP)
    assert (await box.run('echo "$FROM_SETUP $PWD"', session="new")).text == "1 /workspace\n"


async def test_c1_a_timeout_ends_the_whole_group(run):
    result = await run("echo begun; (sleep 5; touch y) & sleep 5; touch x", timeout=1)
    assert (result.text, result.timed_out) == ("begun\n", True)

    async def all_ended():
        return "sleep\x005\0" not in (await run("cat /proc/[0-9]*/cmdline")).text

    await until(all_ended, 3)
    assert (await run("ls")).text == ""


@pytest.mark.parametrize("launch", ["", "setsid"])
async def test_c2_background_processes_live_on_and_hold_nothing_up(run, launch):
    for _ in range(2):
        result = await run(f"{launch} sleep 999 & echo $!", timeout=20)
        assert not result.timed_out
        assert (await run(f"kill {result.text}")).exit_code == 0


async def test_a_background_writer_neither_dies_nor_reaches_later_output(run):
    await run("while echo noise && [ ! -e stop ]; do sleep 0.01; done && touch survived &")
    assert (await run("sleep 0.1; echo quiet")).text == "quiet\n"
    wait = "touch stop; until [ -e survived ]; do sleep 0.01; done"
    assert (await run(wait, timeout=20)).exit_code == 0


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("set -euo pipefail; false", 1),
        ("exit 3", 3),
        ("exec true", 0),
        ("kill -9 $$", 137),
        ("set -aC; exec >&- 2>&-; IFS=x; echo() { :; }", 0),
    ],
)
async def test_c3_options_and_crashes_do_not_carry_over(run, command, status):
    await run("export BEFORE=1")
    assert (await run(command)).exit_code == status
    assert (await run('false; echo "$BEFORE$UNSET"')).text == "1\n"


async def test_c4_nothing_waits_for_input_or_a_pager(run):
    log = "git init -q; git -c user.name=a -c user.email=a@b commit -q --allow-empty -m m; git log"
    for command in ("cat", "read line", "python3", log):
        assert not (await run(command, timeout=60)).timed_out


@pytest.mark.parametrize(
    "command",
    [
        "cat <<'END'\n$x `y`\nEND",
        """echo "a 'b' \\"c\\"" 'd "e"' \\\n f # g""",
        "echo $# $(echo ')'); no-such-command",
        "echo é\t世界; break; echo on",
    ],
)
async def test_c5_a_command_means_what_it_does_to_the_shell(run, command):
    itself = await run(f"$0 -c {shlex.quote(command)}")
    result = await run(command)
    assert result.exit_code == itself.exit_code
    assert result.text.replace("eval: line 0: ", "") == itself.text


async def test_c5_a_syntax_error_is_reported(run):
    result = await run("if then 'unclosed")
    assert result.exit_code == 2
    assert "syntax error" in result.text


async def test_c6_a_command_of_a_megabyte(run):
    body = random.Random(0).randbytes(500_000).hex("\n", 40) + "'\"$x\\\n"
    result = await run(f"cat >big <<'END'\n{body}END\nmd5sum <big")
    assert result.text.startswith(hashlib.md5(body.encode()).hexdigest())


async def test_c7_endless_output_is_bounded_in_memory_and_on_disk(run):
    result = await run("echo first; yes", timeout=1, max_output=100)
    assert result.head.startswith(b"first\ny\n")
    assert (len(result.head), len(result.tail), result.timed_out) == (50, 50, True)
    assert "bytes omitted" in result.text
    assert int((await run(f"du -sk {STATE}")).text.split()[0]) < 16 << 10


async def test_long_output_keeps_its_true_head_tail_and_length(run):
    expected = "".join(f"{number}\n" for number in range(1, 600_001)).encode()
    result = await run("seq 600000", max_output=1000)
    assert (result.head, result.tail) == (expected[:500], expected[-500:])
    assert result.omitted == len(expected) - 1000


@settings(max_examples=25)
@given(unit=st.binary(max_size=40), times=st.sampled_from([1, 50, 2048]))
@example(unit=b"\xe2\0", times=1)
@example(unit=b"\x01\x7f\\ \n", times=1)
@example(unit=b"x", times=2048)
@example(unit=b"x" * 32, times=2048)
async def test_c8_any_bytes_come_back(box, unit, times):
    await box.write({"bytes": unit * times})
    result = await box.run("cat /workspace/bytes", max_output=1 << 20)
    assert (result.head, result.exit_code) == (unit * times, 0)


async def test_an_interrupt_is_not_ignored(run):
    assert (await run("sh -c 'kill -INT $$; echo ignored'")).exit_code == 130


async def test_emptying_tmp_loses_no_output(run):
    result = await run(
        f"echo before; sleep 0.1; mv {STATE} /tmp/moved; rm -r /tmp/moved; echo after"
    )
    assert result.text == "before\nafter\n"


async def test_commands_run_side_by_side(run):
    meet = "touch {0}; until [ -e {1} ]; do sleep 0.01; done; echo {0}"
    results = await asyncio.gather(run(meet.format("a", "b")), run(meet.format("b", "a")))
    assert [result.text for result in results] == ["a\n", "b\n"]


@pytest.mark.parametrize("pause", ["", "sleep 0.1;"])
async def test_an_id_runs_once_however_often_it_is_sent(run, pause):
    command, id = f"echo x >>count; {pause} echo out; exit 4", f"once {pause}"
    results = [*await asyncio.gather(run(command, id=id), run(command, id=id))]
    results.append(await run("echo another", id=id))
    assert {(result.text, result.exit_code) for result in results} == {("out\n", 4)}
    assert (await run("cat count")).text == "x\n"


async def test_c13_a_result_arrives_after_silence_and_a_cut_stream(run, box, monkeypatch):
    box.detach()
    streams = record_streams(monkeypatch, box.backend)
    command = "echo x >>count; echo before; until [ -e go ]; do sleep 0.1; done; echo after"
    running = asyncio.create_task(run(command, timeout=SILENCE_SECONDS + 60))

    async def begun():
        return streams and (await run("test -e count")).exit_code == 0

    await until(begun)
    await asyncio.sleep(SILENCE_SECONDS)
    for stream in list(streams):
        stream.close()
    await run("touch go")
    assert (await running).text == "before\nafter\n"
    assert (await run("cat count")).text == "x\n"


async def test_a_timeout_holds_with_nobody_attached(run):
    running = asyncio.create_task(run("touch begun; sleep 60", id="abandoned", timeout=1))
    await run("until [ -e begun ]; do sleep 0.01; done")
    running.cancel()
    began = time.monotonic()
    assert (await run("", id="abandoned", timeout=60)).timed_out
    assert time.monotonic() - began < 30


async def test_forgetting_erases_commands_and_their_output(run, box):
    await run("echo sec''ret; : " + "#" * 20_000)
    await box.forget()
    assert (await run(f"set | grep '###[#]'; grep -rl 'sec.*ret' {STATE}")).text == ""


async def test_quiescing_ends_every_process_that_commands_left(run, box):
    await run("setsid sleep 998 & (trap '' TERM; sleep 998) &")
    await box.quiesce()

    async def all_ended():
        return "998\0" not in (await run("cat /proc/[0-9]*/cmdline")).text

    await until(all_ended, 10)
