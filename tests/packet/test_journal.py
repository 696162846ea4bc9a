"""Many changes go to a journal first. Whatever was confirmed outlasts a crash."""
import json

import pytest

from lab import pool, service, wait_for

MANY = 300


def block(lab, number):
    assert lab.ask("tenant block", "api", f"100.{number >> 8}.{number & 255}.0/24")["result"]


def blocked(lab):
    return len(lab.cli("status")["limits"])


@pytest.fixture(name="journal")
def crashed_with_a_journal(lab):
    """The daemon folds the journal in once a second, so it may take a few tries to catch one."""
    path = lab.directory / "state/changes.journal"
    lab.start(service(pool(2)))
    for number in range(MANY - 1):
        block(lab, number)
    for _ in range(20):
        block(lab, MANY)
        lab.stop()
        if path.exists() and f"100.1.{MANY & 255}.0" not in path.with_suffix(".json").read_text():
            return path
        lab.launch()
        assert lab.ask("tenant release", "api", f"100.1.{MANY & 255}.0/24")["result"]
        wait_for(lambda: not path.exists())
    return pytest.fail("no change ever went to the journal")


def test_the_journal_is_read_at_the_start_and_then_folded_into_the_list(lab, journal):
    lab.launch()
    assert blocked(lab) == MANY
    wait_for(lambda: not journal.exists())
    stored = json.loads(journal.with_suffix(".json").read_text())
    assert len(stored["changes"]["services"]["api"]["limits"]) == MANY


def test_a_line_that_a_crash_cut_short_is_left_out(lab, journal):
    with journal.open("a") as file:
        file.write('{"services":{"api":{"limits":{"100.9.')
    lab.launch()
    block(lab, MANY + 1)
    lab.stop()
    lab.launch()
    assert blocked(lab) == MANY + 1


def test_a_damaged_journal_is_reported_and_kept(lab, journal):
    damaged = "nonsense\n" + journal.read_text()
    journal.write_text(damaged)
    assert "changes.journal is damaged" in lab.refusal()
    assert journal.read_text() == damaged


def test_removing_the_list_drops_the_journal_too(lab, journal):
    journal.with_suffix(".json").unlink()
    lab.launch()
    assert blocked(lab) == 0 and not journal.exists()


def test_a_daemon_that_is_told_to_stop_leaves_no_journal(lab, journal):
    lab.launch()
    block(lab, MANY + 1)
    lab.daemon.terminate()
    assert lab.daemon.wait(60) == 0 and not journal.exists()
    lab.launch()
    assert blocked(lab) == MANY + 1
