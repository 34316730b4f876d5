"""Whatever a re-run does to files, they are afterwards as they were."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from replay.undo import survey
from replay.undo.recover import recover
from tests.support import ROOT, require, tool, wait_until
from tests.support.folders import is_alive, snapshot
from tests.support.programs.trials import start, undoing, words
from tracer.errors import GemmtraceError
from tracer.support.paths import state_folder

LONG_AGO_NS = 1_500_000_000_123_456_789


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return tmp_path / "state/gemmtrace"


@pytest.fixture(params=["same file system", "another file system"])
def any_state(request, tmp_path, monkeypatch):
    """Backups cannot be hard links where the state folder is on another file system."""
    if request.param == "same file system":
        yield request.param
        return
    require(os.access("/dev/shm", os.W_OK), "/dev/shm")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        monkeypatch.setenv("XDG_STATE_HOME", folder)
        yield request.param


@pytest.fixture
def work(tmp_path):
    work = tmp_path.resolve() / "work"
    (work / "tree/sub").mkdir(parents=True)
    (work / "empty").mkdir(mode=0o750)
    for name in ("a", "b", "twin1", "tree/x", "tree/sub/y", "odd \n\udcff"):
        (work / name).write_text(f"original {name!r}\n")
    (work / "b").chmod(0o751)
    (work / "twin2").hardlink_to(work / "twin1")
    (work / "to_a").symlink_to("a")
    (work / "to_tree").symlink_to(work / "tree")
    (work / "dangling").symlink_to("tree/../target")
    for path in work.rglob("*"):
        os.utime(path, ns=(LONG_AGO_NS, LONG_AGO_NS), follow_symlinks=False)
    return work


def python(source):
    return [sys.executable, "-B", "-c", textwrap.dedent(source)]


def shell(source):
    return ["sh", "-ec", source]


def rerun(command, work):
    """Checks that the command changes something, and that it is undone. Returns what it wrote."""
    before = snapshot(work)
    with undoing(work) as undo:
        assert start(undo, command, work).wait() == 0
        assert snapshot(work) != before
        written = undo.written()
    assert snapshot(work) == before
    assert all(", but someone else may have written" in message for message in undo.messages)
    return {str(path.relative_to(work)) for path in written if path.is_relative_to(work)}


def journals(state):
    return [path for path in (state / "undo").iterdir() if path.is_dir()]


@pytest.mark.parametrize(
    ("script", "written"),
    [
        ("echo 1 > a; echo 2 >> b; echo 3 > new; echo 4 > a", {"a", "b", "new"}),
        ("echo 1 > to_a; echo 2 > to_tree/sub/../x; echo 3 > dangling", {"a", "tree/x", "target"}),
        ("echo 1 > twin1; echo 2 >> twin2", {"twin1", "twin2"}),
        ("echo 1 > twin1; rm twin1 twin2", set()),
        ("rm -r tree empty/ a odd* to_a", set()),
        ("mv a b", {"b"}),
        ("mv a t; mv b a; mv t b; echo 1 >> a", {"a", "b"}),
        ("mv a c; gzip c", {"c.gz"}),
        ("mv tree old; echo 1 > old/sub/y; mkdir tree; echo 2 > tree/x", None),
        ("mv -T tree empty; rm -r empty/sub", {"empty/x"}),
        ("mkdir -p n/e/w; echo 1 > n/e/w/f; rm -r tree; mv n tree", {"tree/e/w/f"}),
        ("rm a; mkdir a; echo 1 > a/f; rmdir empty; echo 2 > empty", {"a/f", "empty"}),
        ("mkdir n; echo 1 > n/x; rm -r n; ln -s tree n", set()),
        ("rm to_tree; mkdir to_tree; echo 1 > to_tree/x", {"to_tree/x"}),
        ("ln a c; echo 1 > c; ln -sf b to_a", {"a", "c"}),
        ("chmod -R go= tree; chmod 400 a; touch -c -d 2001-01-01 b", None),
        ("mkdir n; echo 1 > n/f; echo 2 > a; chmod 500 n a", {"n/f", "a"}),
        ("truncate -s 3 a; cp -a tree copy; sed -i s/o/0/ b; mktemp -d t.XXXX", None),
        ("exec 3>> a 4<> b; mv tree/x t; mv t tree/x; echo 1 > new", {"new"}),
        ("mkfifo pipe; mknod node p; rm a; mkfifo a", set()),
        ("for i in 1 2 3 4 5 6 7 8; do echo $i >> a & done; wait", {"a"}),
    ],
)
def test_shell_and_coreutils(any_state, work, script, written):
    found = rerun(shell(script), work)
    assert written is None or found == written


def test_a_removed_hard_link_is_tied_again(work):
    rerun(shell("echo 1 > twin1; mv twin1 c; rm c"), work)
    rerun(shell("mv twin2 c"), work)


def test_a_removed_folder_gets_its_time_back(work):
    rerun(shell("rm -r tree"), work)
    assert (work / "tree").stat().st_mtime_ns == LONG_AGO_NS


def test_python_libraries(any_state, work):
    program = """
        import h5py, numpy as np, os, shutil, subprocess, tempfile
        np.save("out.npy", np.ones(3))
        with h5py.File("a", "w") as file:
            file["x"] = 1
        with tempfile.NamedTemporaryFile(dir=".", delete=False) as file:
            file.write(b"new")
        os.replace(file.name, "b")
        np.memmap("twin1", mode="r+")[:] = 0
        shutil.rmtree("tree")
        tempfile.mkdtemp(dir=".")
        subprocess.run("echo 1 > child", shell=True)
        opening = (os.POSIX_SPAWN_OPEN, 1, "spawned", os.O_WRONLY | os.O_CREAT, 0o644)
        os.waitpid(os.posix_spawnp("echo", ["echo"], os.environ, file_actions=[opening]), 0)
    """
    assert rerun(python(program), work) == {"out.npy", "a", "b", "twin1", "child", "spawned"}


def test_threads_and_forks_race_for_the_same_files(any_state, work):
    for number in range(40):
        (work / f"{number}").write_bytes(os.urandom(100_000))
    program = """
        import os, threading
        def overwrite():
            for number in range(40):
                open(f"{number}", "w").close()
                temporary = f"{os.getpid()}-{threading.get_ident()}"
                open(temporary, "w").close()
                os.replace(temporary, f"{number}")
        child = os.fork()
        threads = [threading.Thread(target=overwrite) for _ in range(4)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        if child: os.wait()
    """
    rerun(python(program), work)


@pytest.mark.parametrize("seed", range(8))
def test_random_operations(any_state, work, seed):
    # Both twins are touched first: a backup on another file system can tie only known names.
    program = f"""
        import contextlib, os, random, shutil
        random.seed({seed})
        names = "a b c twin1 twin2 tree empty to_a to_tree x sub y".split()
        def path(): return "/".join(random.choices(names, k=random.choice([1, 1, 1, 2, 2, 3])))
        def write(mode):
            with open(path(), mode) as file: file.write(str(random.random()))
        os.utime("twin1"), os.utime("twin2")
        operations = [
            lambda: write("w"), lambda: write("a"), lambda: os.truncate(path(), 2),
            lambda: os.rename(path(), path()), lambda: os.rename(path(), path()),
            lambda: os.link(path(), path()), lambda: os.symlink(path(), path()),
            lambda: os.unlink(path()), lambda: os.mkdir(path()), lambda: os.rmdir(path()),
            lambda: shutil.rmtree(path()), lambda: os.chmod(path(), 0o700),
        ]
        for _ in range(random.choice([40, 600])):
            with contextlib.suppress(OSError): random.choice(operations)()
    """
    rerun(python(program), work)


NATIVE_PROGRAM = """
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <filesystem>
#include <fstream>
int main() {
    std::ofstream("a") << 1;
    fputs("1", fopen("b", "r+"));
    fputs("1", freopen("c", "a", stdout));
    fputs("1", freopen(NULL, "w", fopen("twin1", "r")));
    volatile int flags = O_WRONLY | O_TRUNC;
    char file[] = "fXXXXXX", folder[] = "dXXXXXX";
    bool failed = open("tree/x", flags) < 0 || creat("d", 0600) < 0 || truncate("twin2", 1) ||
                  mkstemp(file) < 0 || !mkdtemp(folder) || remove("to_a") ||
                  renameat2(AT_FDCWD, "tree", AT_FDCWD, "empty", RENAME_EXCHANGE);
    return failed || !std::filesystem::remove_all("empty/sub");
}
"""


@pytest.mark.parametrize("flags", [[], ["-O2", "-D_FORTIFY_SOURCE=2", "-D_FILE_OFFSET_BITS=64"]])
def test_c_and_cpp(work, tmp_path, flags):
    command = [tool("g++"), "-std=c++17", *flags, "-xc++", "-", "-o", tmp_path / "program"]
    subprocess.run(command, input=NATIVE_PROGRAM, text=True, check=True)
    assert rerun([tmp_path / "program"], work) >= {"a", "b", "c", "d", "twin1", "empty/x"}


def test_every_wrapper_finds_its_function_at_load_time():
    with undoing(ROOT).library.open("rb") as file:
        symbols = ELFFile(file).get_section_by_name(".dynsym").iter_symbols()
        functions = [symbol for symbol in symbols if symbol["st_info"]["type"] == "STT_FUNC"]
    exported = {symbol.name for symbol in functions if symbol["st_shndx"] != "SHN_UNDEF"}
    watched = {"LD_PRELOAD": str(undoing(ROOT).library), "LD_DEBUG": "bindings"}
    log = subprocess.run([tool("true")], env=watched, capture_output=True, text=True).stderr
    found = re.findall(r"binding file \S*libgemmtrace_undo.* symbol `(\w+)'", log)
    assert {"open", "open64"} <= exported - {"_init", "_fini"} <= set(found)


def test_the_program_sees_no_difference(work):
    command = python("""
        import ctypes, os
        libc = ctypes.CDLL(None, use_errno=True)
        os.umask(0o627)
        os.symlink("loop", "loop")
        for path in ("new", "a", "no/such", "a/b", "tree", "", "loop", "n" * 300, "n/" * 3000):
            ctypes.set_errno(77)
            file = libc.open(path.encode(), os.O_WRONLY | os.O_CREAT, 0o666)
            print(file, ctypes.get_errno(), libc.mkdir(path.encode(), 0), ctypes.get_errno())
        print(libc.unlink(None), ctypes.get_errno(), libc.rmdir(b"tree/."), ctypes.get_errno())
        print(os.stat("new").st_mode, os.stat("a").st_nlink, os.listdir("/proc/self/fd"))
        print("direct", file=open("/dev/stdout", "w"), flush=True)
    """)
    with undoing(work) as undo:
        guarded = start(undo, command, work, stdout=subprocess.PIPE).communicate()[0]
    assert guarded == subprocess.check_output(command, cwd=work, text=True)


def test_excluded_paths_are_left_alone(work):
    with undoing(work, exclude=[work / "to_tree"]) as undo:
        start(undo, shell("echo 1 > tree/x; echo 2 > tree2; echo 3 > $PWD/tree/../a"), work).wait()
        assert undo.written() == [work / "a", work / "tree2"]
    assert (work / "tree/x").read_text() == "1\n"


def test_what_others_put_in_a_new_folder_stays(work):
    with undoing(work) as undo:
        start(undo, shell("mkdir n pipes; echo 1 > n/ours; mkfifo pipes/p"), work).wait()
        (work / "n/theirs").write_text("mine")
    assert [path.name for path in (work / "n").iterdir()] == ["theirs"]
    assert not (work / "pipes").exists()
    assert undo.messages == [f"a re-run made {work}/n, which stays: Directory not empty"]


def test_pipes_sockets_holes_and_extended_attributes(any_state, work):
    os.mkfifo(work / "pipe")
    for name in ("sparse", "gone", "zeroed"):
        with (work / name).open("wb") as file:
            file.write(b"head"), file.seek(4 << 20), file.write(b"middle"), file.truncate(8 << 20)
    for name in ("a", "b", "gone", "empty"):
        os.setxattr(work / name, "user.origin", b"\0" + name.encode())
    blocks = (work / "sparse").stat().st_blocks
    program = """
        import os, socket
        os.unlink("pipe"), os.unlink("gone"), os.rmdir("empty")
        socket.socket(socket.AF_UNIX).bind("socket")
        open("sparse", "w").write("short")
        content = open("zeroed", "rb").read()
        open("zeroed", "r+b").write(content)
        os.removexattr("a", "user.origin")
        os.setxattr("b", "user.origin", b"other"), os.setxattr("twin1", "user.new", b"")
    """
    rerun(python(program), work)
    assert {(work / name).stat().st_blocks for name in ("sparse", "gone", "zeroed")} == {blocks}


def kept_versions(state):
    found = (path for path in (state / "kept/overwritten").rglob("*") if path.is_file())
    return {path.parent.name: path.read_text() for path in found}


def test_what_someone_else_may_have_written_is_kept_and_named(any_state, work):
    program = """
        import os
        for name in ("a", "b", "new", "own", "draft"):
            with open(name, "w") as file:
                file.write("the program's")
        os.replace("draft", "tree/sub/y")
        open("tree/x", "r+").close()
        open("odd \\n\\udcff", "r+").close()
    """
    with undoing(work) as undo:
        start(undo, python(program), work).wait()
        start(undo, shell("echo 1 > shell; echo 2 >> shell; sed -i s/1/3/ own"), work).wait()
        time.sleep(0.02)  # file times move in clock ticks
        for name in ("a", "new", "tree/x", "tree/sub/y"):
            (work / name).write_text("mine")
    kept = kept_versions(state_folder())
    assert kept == dict.fromkeys(("a", "new", "x", "y"), "mine")
    assert len(undo.messages) == 4
    assert f"{work}/a is put back" in undo.messages[0]
    assert f"{state_folder()}/kept/overwritten{work}/a," in undo.messages[0]


@pytest.mark.parametrize(
    ("script", "names"),
    [
        ("env -i sh -c 'echo 1 > a; : > tree/sub/new; chmod 600 b'", ["a", "b", "tree/sub/new"]),
        ("env -i rm -r tree/sub", ["tree/sub", "tree/sub/y"]),
        ("env -i sh -c 'echo 1 > a'; echo 2 > a; echo 3 > b", ["a"]),
        ("env -i sh -c ': > old'; echo 1 > old", ["old"]),
        ("cp -p a t; env -i sh -c 'tr a-z A-Z < t > a; touch -r t a'", ["a"]),
    ],
)
def test_what_escapes_the_journal_is_named(work, script, names):
    with (
        pytest.raises(GemmtraceError, match=f"^stopped, as {work}/{names[0]} "),
        undoing(work) as undo,
    ):
        words(undo, script, work)
    assert [line.split()[0] for line in undo.messages] == [f"{work}/{name}" for name in names]


def test_logs_of_others_and_ignored_names_stop_nothing(work, state, monkeypatch):
    monkeypatch.setenv("GEMMTRACE_IGNORE", "*.out:tree/")
    with (work / "b").open("a") as log, undoing(work) as undo:
        words(undo, "echo 1 >> tree/x", work)
        print("more", file=log, flush=True)
        for name in ("job.out", ".a.swp", "tree/sub/y"):
            (work / name).write_text("theirs")
    assert undo.messages == []


def test_a_process_that_ends_while_logs_are_sought_is_passed_over(work, monkeypatch):
    scandir = os.scandir

    def end_then_scan(path):
        if str(path) == f"/proc/{other.pid}/fd":
            other.communicate()
        return scandir(path)

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        monkeypatch.setattr(os, "scandir", end_then_scan)
        with (work / "b").open("a", buffering=1) as log, undoing(work) as undo:
            print("more", file=log)
        assert (other.returncode, undo.messages) == (0, [])


def test_a_large_folder_is_surveyed_in_part_and_many_names_go_to_a_file(work, monkeypatch):
    monkeypatch.setattr(survey, "MOST_ENTRIES", 5)
    with pytest.raises(GemmtraceError, match="stopped"), undoing(work) as undo:
        words(undo, "env -i touch tree/far $(seq 30)", work)
    assert "only its nearest 5 entries" in undo.messages[0]
    listing = Path(undo.messages[-1].rpartition(" listed in ")[2]).read_text()
    assert set(listing.split()) == {f"{work}/{number + 1}" for number in range(30)}


def test_a_backup_that_cannot_be_put_back_is_kept(work):
    with pytest.raises(GemmtraceError, match="a was not put back") as error, undoing(work) as undo:
        start(undo, shell("rm a; mkdir a; echo 1 > b"), work).wait()
        (work / "a/theirs").touch()
    assert Path(str(error.value).rpartition(" is in ")[2]).read_text() == "original 'a'\n"
    assert (work / "b").read_text() == "original 'b'\n"


def test_no_change_is_allowed_without_a_backup(work):
    (work / "big").write_bytes(os.urandom(100_000))
    before = snapshot(work)
    program = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
        open("a", "w")
        open("big", "w")
    """
    with (
        pytest.raises(GemmtraceError, match=r"big, because no backup.*large"),
        undoing(work) as undo,
    ):
        assert start(undo, python(program), work, stderr=subprocess.DEVNULL).wait() == 1
    assert snapshot(work) == before


def test_an_interrupt_kills_every_process_and_restores(work, state):
    before = snapshot(work)
    writer = "sh -c 'echo $$; while :; do echo 1 >> a; done'"
    script = f"setsid {writer} & env -i sh -c 'echo $$; exec sleep 60' & {writer}"
    with pytest.raises(KeyboardInterrupt), undoing(work) as undo:
        process = start(undo, shell(script), work, stdout=subprocess.PIPE)
        pids = [int(process.stdout.readline()) for _ in range(3)]
        raise KeyboardInterrupt
    assert not any(map(is_alive, pids))
    process.communicate()
    assert snapshot(work) == before
    assert journals(state) == []


def test_a_process_that_starts_too_late_changes_nothing(work):
    with undoing(work) as undo:
        journal = start(undo, shell("echo $GEMMTRACE_UNDO"), work, stdout=subprocess.PIPE)
        environment = {"GEMMTRACE_UNDO": journal.communicate()[0].strip()}
    environment["LD_PRELOAD"] = str(undo.library)
    late = subprocess.run(shell("echo 1 > late"), cwd=work, env=environment, capture_output=True)
    assert late.returncode == 125
    assert not (work / "late").exists()


def test_recover_leaves_a_live_rerun_alone(work):
    with undoing(work) as undo:
        start(undo, shell("echo 1 > a"), work).wait()
        assert recover() == []
        assert (work / "a").read_text() == "1\n"


RESUMING_PROGRAM = """
import os, time
checkpoint = open("a").read()
open("b", "w").write("log")
open("new", "w").write("scratch")
with open("a", "w") as file:
    file.write(checkpoint[:3])
    file.flush()
    print(os.getpid(), flush=True)
    time.sleep(60)
"""


@pytest.fixture
def midway(work):
    """A re-run that is half way through its checkpoint: the files before it, and its processes."""
    before = snapshot(work)
    source = f"""
        from tests.support.programs.trials import start, undoing
        from pathlib import Path
        with undoing(Path({str(work)!r})) as undo:
            start(undo, {python(RESUMING_PROGRAM)!r}, {str(work)!r}).wait()
    """
    with subprocess.Popen(python(source), cwd=ROOT, stdout=subprocess.PIPE) as owner:
        program = int(owner.stdout.readline())
        children = Path(f"/proc/{owner.pid}/task/{owner.pid}/children").read_text().split()
        (watchdog,) = set(map(int, children)) - {program}
        assert (work / "a").read_text() == "ori"
        yield before, {"owner": owner.pid, "watchdog": watchdog, "program": program}
        owner.kill()


def kill(pids, *names):
    for name in names:
        os.kill(pids[name], signal.SIGKILL)
    wait_until(lambda: not any(is_alive(pids[name]) for name in names))


def await_heartbeat(work, state):
    (journal,) = journals(state)
    wait_until(lambda: (journal / "watchdog").stat().st_mtime_ns > (work / "a").stat().st_ctime_ns)


@pytest.mark.parametrize(
    "victims", [["program"], ["owner"], ["program", "owner"], ["watchdog", "program"]], ids=str
)
def test_a_checkpoint_survives_a_kill(work, state, midway, victims):
    before, pids = midway
    kill(pids, *victims)
    wait_until(lambda: not journals(state))
    assert snapshot(work) == before
    assert not is_alive(pids["program"])
    assert recover() == []


def test_the_next_undo_restores_after_the_watchdog_is_killed_too(work, state, midway):
    before, pids = midway
    await_heartbeat(work, state)
    kill(pids, "watchdog", "owner")
    with undoing(work) as undo:
        assert snapshot(work) == before
        assert not is_alive(pids["program"])
    assert undo.messages == [f"an earlier re-run in {work} was cut short: put back 3 of 3 paths"]


def test_what_a_watchdog_leaves_for_the_next_command_says_whose_it_is(work, state, midway):
    time.sleep(0.02)  # file times move in clock ticks
    (work / "b").write_text("mine")
    kill(midway[1], "owner")
    wait_until(lambda: not journals(state))
    assert recover()[0].startswith(f"an earlier re-run in {work} was cut short: {work}/b is put")


def test_recovery_spares_what_the_user_changed_since(work, state, midway):
    _, pids = midway
    await_heartbeat(work, state)
    kill(pids, "watchdog", "owner", "program")
    time.sleep(0.02)  # file times move in clock ticks
    (work / "a").write_text("a week of training")
    (work / "new").write_text("notes")
    _, problem, leftover = recover()
    assert (work / "a").read_text() == "a week of training"
    assert (work / "new").read_text() == "notes"
    assert (work / "b").read_text() == "original 'b'\n"
    assert Path(problem.rpartition(" is in ")[2]).read_text() == "original 'a'\n"
    assert f"{work}/new" in leftover
    assert recover() == []


def test_a_watchdog_whose_owner_died_before_it_was_ready_says_nothing(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    (journal := tmp_path / "journal").mkdir()
    command = [sys.executable, "-m", "replay.undo.watchdog", journal]
    with os.fdopen(writer, "wb") as closed:
        done = subprocess.run(command, input=b"", stdout=closed, stderr=subprocess.PIPE, cwd=ROOT)
    assert (done.returncode, done.stderr) == (0, b"")
