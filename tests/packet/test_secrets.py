"""The daemon keeps few capabilities, and shows the key only when asked."""
import json
import os
import pathlib
import re
import shutil
import signal
import stat
import subprocess

import pytest

from lab import BUILD, pool, service

KEY = "5f1c0a6e9b3d47a28c60e1f4d79b2a35"
DAC_OVERRIDE, DAC_READ_SEARCH, NET_ADMIN, SYS_ADMIN, PERFMON, BPF = 1, 2, 12, 21, 38, 39
REST = f"interfaces: [lb0]\nservices: {json.dumps([service(pool(2))])}\n"
MISTAKES = [
    f"key:{KEY}", f"key={KEY}", KEY, f"{KEY}:", f"key_file: {KEY}", f"key_file: /etc/{KEY}",
    f"kye: {KEY}", f"key: {KEY}\nkey: {KEY}", f"key: {KEY}\nKey: {KEY}", f"key: {KEY}0",
    f"key: {KEY[:-1]}", f"key: [{KEY}]", f"key: {{{KEY}}}", f"key: *{KEY}", f"key: '{KEY}",
    f"key: {KEY}\nkey_file: {KEY}", f"key:{KEY}: 1", f"key {KEY}: 1\nkey {KEY}: 1",
    f"max_flows: {KEY}", f"xdp_mode: native\n  key:{KEY}", f"version: 1\n  key:{KEY.upper()}",
    f"tenants: [{{name: a, key:{KEY}}}]", f"tenants:\n- name: a\n  prefixes:\n  - key:{KEY}",
    f"key_file: {KEY[:16]} {KEY[16:]}",
]


def shows(text, key=KEY):
    return any(key[at:at + 8] in text.lower() for at in range(len(key) - 7))


@pytest.mark.parametrize("owner", ["root", "nobody"])
def test_only_the_documented_capabilities_are_kept(lab, owner):
    (lab.directory / "state").mkdir(0o700)
    shutil.chown(lab.directory / "state", owner)
    lab.start(service(pool(3)))
    status = dict(re.findall(r"(\w+):\t(.*)",
                             pathlib.Path(f"/proc/{lab.daemon.pid}/status").read_text()))
    kept = [DAC_READ_SEARCH, NET_ADMIN, SYS_ADMIN, PERFMON, BPF]
    kept += [DAC_OVERRIDE] * (owner != "root")
    mask = sum(1 << capability for capability in kept)
    assert [int(status[f"Cap{name}"], 16) for name in ("Eff", "Prm", "Bnd", "Inh", "Amb")] == [
        mask, mask, mask, 0, 0]
    assert status["NoNewPrivs"] == "1"

    # They are enough for a private file of another user's, and for all that a reload may start.
    shutil.chown(lab.file, "nobody")
    lab.file.chmod(0o600)
    lab.reload(service(pool(4), check={"type": "tcp"}), interfaces=["lb0", "lb1"], max_flows=999)
    assert lab.cli("backend", "drain", "api", "w1", "--force")["changed"]


def test_no_mistake_in_the_file_brings_the_key_into_a_message(lab):
    lab.file.write_text(f"key: {KEY}\n{REST}")
    lab.launch(stderr=subprocess.PIPE)
    for mistake in MISTAKES:
        for text in f"{mistake}\n{REST}", f"{REST}{mistake}\n":
            lab.file.write_text(text)
            lab.daemon.send_signal(signal.SIGHUP)
            check = subprocess.run([BUILD / "shardlb", "check", lab.file], text=True,
                                   capture_output=True, timeout=60)
            reload = lab.attempt("--json", "reload")
            assert reload.returncode == 1, text
            assert not shows(check.stdout + check.stderr + reload.stdout + reload.stderr), text
    lab.stop()
    log = lab.daemon.stderr.read()
    assert log.count(f"{lab.file}:") >= 2 * len(MISTAKES) and not shows(log)
    assert "anyone can read it" in log


def test_a_key_that_the_daemon_made_is_in_one_private_file_and_no_output(lab):
    lab.file.write_text(REST)
    mask = os.umask(0)
    lab.stack.callback(os.umask, mask)
    lab.launch(stderr=subprocess.PIPE)
    key = lab.cli("config", "--with-key")["key"]
    for command in ("tenant add east --prefix 100.0.0.0/8", "status", "config", "reload",
                    "backend list api", "tenant list", "shard api east", "plan api",
                    "plan api --html -", "backend setup api"):
        for form in [], ["--json"]:
            done = lab.attempt(*form, *command.split())
            assert done.stdout and not shows(done.stdout + done.stderr, key), command
    made = [lab.socket, lab.directory / "bpf/shardlb", lab.directory / "state",
            *(lab.directory / "state").iterdir()]
    assert [path for path in made if stat.S_IMODE(path.stat().st_mode) & 0o77] == []
    assert [path.name for path in made if path.is_file() and key in path.read_text()] == ["key"]
    lab.stop()
    assert not shows(lab.daemon.stderr.read(), key)
