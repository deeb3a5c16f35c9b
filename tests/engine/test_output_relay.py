"""Workers' output, whatever the driver's streams are and whoever reads them."""

import os
import re
import subprocess
import sys
import textwrap
import time

import pytest

from miniray._client.output import long_text

PRELUDE = """
import io, os, signal, sys, threading, time
import miniray as ray
from miniray._client.output import outlet

outlet._EXIT_SECONDS = outlet._DROP_SECONDS = outlet.STALL_SECONDS
ray.init(num_cpus=2)
run = ray.remote(max_retries=0)(lambda function: function())

def say(text, times=1):
    return ray.get(run.remote(lambda: [print(text) for _ in range(times)] and 1))

def note(text):
    os.write(2, f"{text}\\n".encode())

class Tee:
    write = staticmethod(sys.stdout.write)
    flush = staticmethod(sys.stdout.flush)
"""


@pytest.fixture
def start():
    started = []

    def start(body, stderr=subprocess.PIPE):
        command = [sys.executable, "-c", PRELUDE + textwrap.dedent(body)]
        pipe, env = subprocess.PIPE, {**os.environ, "PYTHONUNBUFFERED": ""}
        started.append(subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=stderr, env=env))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def finish(process):
    out, err = process.communicate(timeout=60)
    assert process.returncode == 0, err or out[-2000:]
    return out.decode(), (err or b"").decode()


def test_an_odd_stream_fails_no_call(start):
    body = """
        class NoFlush:
            def write(self, text): pass
        class Exits:
            def __getattr__(self, name): raise SystemExit(3)
        class Calls(io.StringIO):
            def write(self, text): super().write(ray.get(run.remote(text.upper)))
        closed, binary, calls = open(os.devnull, "w"), io.BytesIO(), Calls()
        closed.close()
        for stream in None, closed, NoFlush(), Exits(), binary, calls, "deleted":
            sys.stdout = sys.stderr = stream
            if stream == "deleted":
                del sys.stdout, sys.stderr
            ray.wait([run.remote(lambda: print("word", file=sys.stderr) or 1 / 0)])
            assert say("word") == 1
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
        assert b"word" in binary.getvalue() and "WORD" in calls.getvalue()
        say("back")
        sys.stderr = Exits()
        ray.wait([held := run.remote(lambda: 1 / 0)])
        ray.shutdown()
        sys.stderr = sys.__stderr__
    """
    assert ") back\n" in finish(start(body))[0]


def test_a_worker_outlives_what_a_call_does_to_its_streams(start, tmp_path):
    body = f"""
        @ray.remote
        class Actor:
            def run(self, function): function()

        def redirect():
            saved = os.dup(1)
            with open({str(tmp_path / "log")!r}, "w") as file:
                os.dup2(file.fileno(), 1)
                print("x" * 9000)
            os.dup2(saved, 1)

        def replace():
            sys.stdout = None
            sys.stdout = sys.__stdout__

        actor = Actor.remote()
        raw = lambda: os.write(1, b"raw\\n") and os.system("echo child >&2")
        for harm in raw, redirect, replace, lambda: sys.stdout.close(), lambda: os.close(1):
            ray.get(actor.run.remote(lambda: (print("before", end=""), harm())))
            ray.get(run.remote(lambda: ray.get(actor.run.remote(lambda: print(" after")))))
    """
    out, err = finish(start(body))
    assert (out.count("before\n"), out.count(" after\n")) == (4, 5)
    assert "raw\n" in out
    assert err == "child\n"
    assert (tmp_path / "log").read_text().endswith(") before" + "x" * 9000 + "\n")


@pytest.mark.parametrize("stream", ["sys.stdout", "Tee()"])
def test_an_unread_stdout_holds_up_neither_calls_nor_stderr_nor_the_exit(start, stream):
    process = start(f"""
        sys.stdout = {stream}
        for _ in range(200):
            say("x" * 5000, 2)
        ray.get(run.remote(lambda: print("still heard", file=sys.stderr)))
    """)
    assert process.wait(60) == 0
    err = process.stderr.read().decode()
    assert re.fullmatch(r".*still heard\nminiray warning: dropped [\d,]+ bytes .*\n", err)


def test_every_byte_is_either_written_or_counted_as_dropped(start):
    process = start("""
        outlet._MOST_BYTES_KEPT = 500_000
        ray.get(run.remote(lambda: [os.write(1, b"@" * 999 + b"\\n") for _ in range(3000)]))
        outlet._EXIT_SECONDS = 60
        note("done")
    """)
    assert process.stderr.readline() == b"done\n"
    kept, dropped = finish(process)[0].split("miniray warning: dropped ")
    assert 500_000 <= len(kept) < 1_000_000
    rest = dropped.partition("\n")[2]
    assert len(kept) + int(dropped.split()[0].replace(",", "")) + len(rest) == 3_000_000


def test_a_slow_reader_loses_nothing(start):
    process = start("""
        outlet._MOST_BYTES_KEPT = 100_000
        say("@" * 1000, 1000)
        ray.wait([run.remote(lambda: [os.write(1, b"@" * 1000) for _ in range(300)])])
    """)
    count = 0
    while data := process.stdout.read1(20_000):
        count += data.count(b"@")
        time.sleep(0.02)
    assert (count, process.wait(60)) == (1_300_000, 0)


@pytest.mark.parametrize("stream", ["sys.stdout", "Tee()"])
def test_a_closed_pipe_does_not_end_the_driver(start, stream):
    process = start(f"""
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        sys.stdout = {stream}
        say("x" * 100, 5000)
    """)
    process.stdout.read(1)
    process.stdout.close()
    assert (process.wait(60), process.stderr.read()) == (0, b"")


def test_long_lines_stay_whole_among_workers_and_streams(start):
    body = """
        def talk(letter):
            for length in [10_000, 200_000] * 20:
                print(letter * length, file=sys.stdout if letter < "Y" else sys.stderr)

        ray.get([ray.remote(num_cpus=0)(talk).remote(letter) for letter in "WXYZ"])
    """
    lines = finish(start(body, stderr=subprocess.STDOUT))[0].splitlines()
    texts = [line.partition(") ")[2] for line in lines]
    assert sorted((text[0], text.count(text[0]), len(text)) for text in texts) == sorted(
        [(letter, length, length) for letter in "WXYZ" for length in (10_000, 200_000)] * 20
    )


def test_a_line_that_its_writer_did_not_finish_harms_no_other():
    joiner = long_text.Joiner(is_alive=lambda writer: writer != 1)
    killed, cancelled = (next(long_text.split(b"k" * 9000, writer)) for writer in (1, 2))
    line = b"w" * 9000 + b"\n"
    assert joiner.feed(killed + b"raw\n" + cancelled) == b"raw\n"
    assert re.fullmatch(b"k+\n" + line, joiner.feed(b"".join(long_text.split(line, 2))))
    assert re.fullmatch(b"k+\n", joiner.give_up(joiner.gone()))
    assert joiner.give_up() == b""


def test_each_thread_sees_its_output_when_its_get_returns(start):
    body = """
        class Slow(io.StringIO):
            def write(self, text):
                time.sleep(0.002)
                super().write(text)

        def check(name):
            for number in range(30):
                say(f"{name} {number}.")
                assert f"{name} {number}." in sys.stdout.getvalue()

        sys.stdout = Slow()
        threads = [threading.Thread(target=check, args=(name,)) for name in "abcd"]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
    """
    assert finish(start(body)) == ("", "")


def test_a_handler_can_get_and_shut_down_while_a_get_waits_for_output(start):
    body = """
        class Signals(io.StringIO):
            def write(self, text):
                super().write(text)
                if "first" in text:
                    time.sleep(0.2)
                    os.kill(os.getpid(), signal.SIGUSR1)
                    entered.wait()

        def handle(*_):
            entered.set()
            say("second")
            note("second" in sys.stdout.getvalue())
            ray.shutdown()
            sys.exit(threading.active_count() - 1)

        entered, sys.stdout = threading.Event(), Signals()
        signal.signal(signal.SIGUSR1, handle)
        say("first")
    """
    assert finish(start(body)) == ("", "True\n")
