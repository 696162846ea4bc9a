#!/usr/bin/python3
"""Types a line into an interactive bash, and prints the words that its command would get.

usage: keyboard.py COMPLETION LINE, where a tab in LINE asks for completion.
"""
import os
import pty
import signal
import sys

signal.alarm(20)
output = os.dup(1)
os.set_inheritable(output, True)
child, terminal = pty.fork()
if not child:
    os.environ.update(COMPLETION=sys.argv[1], INPUTRC="/dev/null", HISTFILE="", TERM="dumb",
                      LC_ALL="C.UTF-8", PS1="ready> ")
    os.execvp("bash", ["bash", "--norc", "-i"])


def wait_for_prompt():
    seen = b""
    while not seen.endswith(b"ready> "):
        seen += os.read(terminal, 4096)


wait_for_prompt()
os.write(terminal, b'. "$COMPLETION"; show() { printf "<%%s>" "${@:2}" >&%d; exit; }\n' % output)
wait_for_prompt()
# Control-A goes to the start of the line.
os.write(terminal, sys.argv[2].encode() + b"\x01show \n")
os.waitpid(child, 0)
