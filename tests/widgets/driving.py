"""Use a panel's controls by the words on them, as a person does."""

import html
import re


def choose(field, words):
    """Pick the dropdown entry that starts with these words."""
    field.control.label = next(
        label for label, _ in field.control.options if label.startswith(words)
    )


def tick(field, *names):
    offered = [name for name, _ in field.control.options]
    field.control.checked = [offered.index(name) for name in names]


def words_of(widget):
    """The text that an HTML widget shows."""
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", widget.value)).split())


def press_run(panel):
    assert not panel.run_button.disabled, words_of(panel.reason)
    panel.run_button.click()
    panel.wait()
