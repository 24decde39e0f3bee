"""Job control: at a real shell's prompt, a command does the same with `perfweir run` before it as without."""
import os
import pty
import re
import select

import pytest

from harness import wait_for
from sampling import process_state

CTRL_C, CTRL_Z = "\x03", "\x1a"


class Terminal:
    def __init__(self, user):
        self.screen, line = pty.openpty()
        self.unread = ""
        self.shell = user.launch("setsid", "--ctty", "bash", "--norc", "--noediting", "-i", stdin=line, stdout=line,
                                 stderr=line, start_new_session=False, env={"PS1": "[status $?]"})
        os.close(line)
        self.prompt()

    def type(self, keys):
        os.write(self.screen, keys.encode())

    def expect(self, pattern):
        def look():
            if select.select([self.screen], [], [], 0)[0]:
                self.unread += os.read(self.screen, 65536).decode(errors="replace")
            return re.search(pattern, self.unread)
        found = wait_for(look, pattern)
        self.unread = self.unread[found.end():]
        return found

    def prompt(self):
        return int(self.expect(r"\[status (\d+)\]")[1])

    def start(self, command):
        """The command is to print its process id after `pid=`."""
        self.type(command + "\n")
        return int(self.expect(r"pid=(\d+)\s")[1])

    def echoes(self, word):
        """Whether the program in the foreground gets what is typed."""
        self.type(f"{word}\n")
        return self.expect(f"got {word}")


@pytest.fixture
def terminal(user):
    made = Terminal(user)
    yield made
    os.close(made.screen)


@pytest.fixture(params=["", "perfweir run --"], ids=["alone", "wrapped"])
def run(request):
    return request.param


READER = "sh -c 'echo pid=$$; while read word && [ $word != end ]; do echo got $word; done; exit 7'"


@pytest.mark.parametrize("before", ["", "timeout 600"])
def test_a_program_reads_the_terminal_before_and_after_ctrl_z(terminal, run, before):
    program = terminal.start(f"{run} {before} {READER}")
    assert terminal.echoes("one")
    terminal.type(CTRL_Z)
    assert terminal.prompt() == 148
    wait_for(lambda: process_state(program) == "T")
    terminal.type("fg\n")
    wait_for(lambda: process_state(program) != "T")
    assert terminal.echoes("two")
    terminal.type("end\n")
    assert terminal.prompt() == 7


def test_a_program_that_reads_in_the_background_waits_for_fg(terminal, run):
    program = terminal.start(f"{run} {READER} & wait $!")
    assert terminal.prompt() == 149 and process_state(program) == "T"
    terminal.type("fg\n")
    assert terminal.echoes("one")
    terminal.type("end\n")
    assert terminal.prompt() == 7


@pytest.mark.parametrize("name, status", [("STOP", 147), ("TSTP", 148)])
def test_a_program_that_stops_itself_gives_the_prompt_back(terminal, run, name, status):
    terminal.start(f"{run} sh -c 'echo pid=$$; kill -{name} $$; exit 7'")
    assert terminal.prompt() == status
    terminal.type("fg\n")
    assert terminal.prompt() == 7


def test_ctrl_z_leaves_alone_a_program_that_ignores_it(terminal, run):
    terminal.start(f"{run} env --ignore-signal=TSTP {READER}")
    terminal.type(CTRL_Z)
    assert terminal.echoes("one") and terminal.echoes("two")
    terminal.type("end\n")
    assert terminal.prompt() == 7


def test_ctrl_c_ends_a_whole_pipeline_whose_first_program_has_made_its_own_group(terminal, run):
    terminal.start(f"{run} timeout 600 {READER} >&2 | sleep 600")
    assert terminal.echoes("one")
    terminal.type(CTRL_C)
    assert terminal.prompt() == 130


def test_a_pager_gets_the_terminal_behind_a_program_that_has_made_its_own_group(terminal, run):
    pager = "sh -c 'read first; read word </dev/tty; echo got $word; touch seen'"
    first = "sh -c 'echo pid=$$ >&2; read word; echo got $word >&2; echo; until [ -e seen ]; do sleep 0.1; done'"
    terminal.start(f"{run} timeout 600 {first} | {pager}")
    assert terminal.echoes("one") and terminal.echoes("two")
    assert terminal.prompt() == 0
