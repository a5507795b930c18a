"""Every command in the manual is run as it is written, or is excused by a rule in EXCUSES.

A page's commands run in order, in a scratch folder of stand-ins. What differs from a reader's run:
ports are private ones, the seed N is 0, and training stops after a few updates. A command that is
excused, or is only mentioned in a sentence, must still name options and files that exist.
"""

import getpass
import importlib.util
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path

import click
import pytest
import torch
from click.testing import CliRunner

from flowpath_edge.cli.main import main as edge
from flowpath_train.cli.main import commands as train
from flowpath_train.data.public import importing
from flowpath_train.fitting import adapt, fit
from flowpath_train.paper import classifier
from tests.broker import Client, Mosquitto, Process, free_port
from tests.manual import PAGES, ROOT, Command, commands_in, imported, stand_ins
from tests.support import messages, wearer

EXCUSES = {
    "needs a GPU": r"--tensorrt|--device cuda|^torchrun ",
    "downloads a data set": r"^flowpath-train (import \S+|paper pamap2) --",
    "installs from the internet": r"(^|/)(pip|apt) install |^\./dev ",
    "changes the host": r"^(install|systemctl|journalctl) | /(etc|opt)/",
    "needs a board": r"^mpremote ",
    "is a benchmark, or runs tests": r"python (-m )?(benchmarks|tests)[./]",
}
RUNNABLE = r"(flowpath-(edge|train)|mosquitto(_pub|_sub|_passwd)?|export|touch) "
# What a command that runs until it is stopped prints once it is at work.
AT_WORK = {
    r"flowpath-edge serve ": "Serving",
    r"flowpath-edge record ": "Recording",
    r"flowpath-edge watch ": "\n",
    r"mosquitto ": " running",
    r"mosquitto_sub ": "",
}
PORTS = r"\b(1883|1884|9001)\b"
UPDATES = 2
SHORT = {
    "starter": {"updates": UPDATES},
    "paper": {"uea": {"seeds": 1, "missing": [50]}, "pamap2": {"seeds": 1}},
}
ONE_TRIAL = {
    "window": "fixed.steps = 2\ngrid.hidden = [16]",
    "streaming": "fixed.training.updates = 2\ngrid.model.width = [16]",
}


def excuse(command):
    if command.kind == "mention":
        return "is only mentioned"
    rules = EXCUSES.items() if command.kind == "sh" else ()
    return next((reason for reason, pattern in rules if re.search(pattern, command.text)), None)


def words_of(line):
    words = shlex.split(re.sub(r"--seed N\b", "--seed 0", line), comments=True)
    while "=" in words[0]:
        del words[0]
    return words


def check_options(program, arguments):
    """Follow the subcommands, and parse the rest without looking at the values."""
    while isinstance(program, click.Group) and arguments and arguments[0][0] != "-":
        name, *arguments = arguments
        program = program.get_command(click.Context(program), name)
        assert program is not None, f"There is no command {name}"
    known = {name for one in program.params for name in (*one.opts, *one.secondary_opts)}
    used = {word.partition("=")[0] for word in arguments if word.startswith("--")}
    assert used <= known | {"--help"}


def check_without_running(line):
    name, *arguments = words_of(line)
    if "-m" in arguments and name in ("python", "torchrun"):
        name, *arguments = arguments[arguments.index("-m") + 1 :]
    if program := {"flowpath-edge": edge, "flowpath-train": train}.get(name.replace("_", "-")):
        check_options(program, arguments)
    elif name.startswith(("benchmarks.", "tests.")):
        spec = importlib.util.find_spec(name)
        assert spec is not None, f"There is no module {name}"
        if name.startswith("benchmarks.") and arguments:
            module = importlib.import_module(name + ".__main__" * (spec.parent == name))
            programs = [one for one in vars(module).values() if isinstance(one, click.Command)]
            check_options(programs[-1], arguments)
    else:
        for word in (name, *arguments):
            if re.match(r"(\./|configs/|systemd/|senders/|benchmarks/)", word):
                assert (ROOT / word).exists()


class Reader:
    """Types a page's commands into one shell."""

    def __init__(self, folder, stack, monkeypatch):
        self.folder, self.stack, self.monkeypatch = folder, stack, monkeypatch
        self.broker = stack.enter_context(Mosquitto())
        self.ports = {"1883": self.broker.port, "1884": free_port(), "9001": free_port()}
        self.background = []
        for name in [name for name in os.environ if name.startswith(("XDG_", "FLOWPATH_MQTT"))]:
            monkeypatch.delenv(name)
        monkeypatch.chdir(folder)
        monkeypatch.setattr(importing, "download", lambda _: pytest.fail("It would download."))
        monkeypatch.setenv("HOME", str(folder))
        monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin")
        for file in folder.glob("configs/mosquitto*.conf"):
            text = re.sub(r"(?m)^(listener \d+)$", r"\1 127.0.0.1", file.read_text())
            file.write_text(f"user {getpass.getuser()}\n{self.private(text)}")

    def private(self, text):
        return re.sub(PORTS, lambda port: str(self.ports[port[0]]), text)

    def type(self, line):
        line = re.sub(r"--seed N\b", "--seed 0", re.sub(r"\s+#.*", "", line))
        line, in_background = line.removesuffix("&").strip(), line.endswith("&")
        if re.match(r"flowpath-edge (serve|watch|record)\b", line) and "--broker" not in line:
            line += " --broker mqtt://127.0.0.1:1883"
        if re.match("mosquitto_[ps]ub ", line) and " -p " not in line:
            line += " -p 1883"
        for address in re.findall(r"://(\S+)|-h (\S+)", line):
            assert re.fullmatch(rf"(127\.0\.0\.1|localhost)(:{PORTS})?", "".join(address))
        line = self.private(line)
        sign = next((AT_WORK[x] for x in AT_WORK if re.match(x, f"{line} ")), None)
        if line.startswith("export "):
            for word in shlex.split(line)[1:]:
                self.monkeypatch.setenv(*word.split("=", 1))
        elif line.startswith("flowpath-train tune "):
            self.tune(line)
        elif line.startswith("flowpath-train "):
            self.train(line)
        elif sign is not None:
            self.start(line, sign, in_background)
        else:
            self.shell(line)

    def shell(self, line):
        done = subprocess.run(["bash", "-c", line], capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def tune(self, line):
        """Run it in a process of its own, as only a fresh Ray is sure to keep to the loopback."""
        model = "window" if any(Path(words_of(line)[2]).glob("*.ts")) else "streaming"
        Path("one-trial.toml").write_text(f'model = "{model}"\n{ONE_TRIAL[model]}')
        self.shell(f"{line} --config one-trial.toml --jobs 1")

    def train(self, line):
        """Run it in this process, which has torch loaded and training cut short."""
        arguments = self.shell(f"printf '%s\\0' {line}").split("\0")[1:-1]
        result = CliRunner().invoke(train, arguments, catch_exceptions=False, default_map=SHORT)
        assert result.exit_code == 0, result.output

    def start(self, line, sign, in_background):
        process = Process(["bash", "-c", f"exec {line}"], stdin=subprocess.DEVNULL)
        self.stack.enter_context(process).says(sign)
        if " record " in line and self.broker.url in line:
            with Client(self.broker) as client:
                client.send("ana", messages(wearer(5)))
        if in_background:
            self.background.append(process)
        else:
            self.stop(process)

    def stop(self, process):
        assert process.stop(signal.SIGTERM) in (0, -signal.SIGTERM), process.log

    def finish(self):
        for process in reversed(self.background):
            self.stop(process)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory, model_path):
    folder = tmp_path_factory.mktemp("manual")
    stand_ins(folder, model_path)
    return folder


@pytest.fixture
def short_training(monkeypatch):
    torch.set_num_threads(1)
    monkeypatch.setattr(fit, "default_updates", lambda *_: UPDATES)
    monkeypatch.setattr(adapt, "UPDATES", UPDATES)
    fit_windows = classifier.train

    def briefly(network, data, held_out, knots, settings, on_progress):
        settings = replace(settings, steps=1)
        return fit_windows(network, data, held_out, min(knots, 8), settings, on_progress)

    monkeypatch.setattr(classifier, "train", briefly)


@cache
def commands_of(page):
    return commands_in(page.read_text("utf-8"))


@pytest.mark.parametrize(
    "page", list(filter(commands_of, PAGES)), ids=lambda page: str(page.relative_to(ROOT))
)
def test_a_pages_commands_work_as_written(page, checkout, tmp_path, short_training, monkeypatch):
    folder = shutil.copytree(checkout, tmp_path / "checkout")
    with ExitStack() as stack:
        reader = Reader(folder, stack, monkeypatch)
        for command in commands_of(page):
            print(command.text)
            if excuse(command):
                check_without_running(command.text)
                if download := re.match(r"flowpath-train import (\S+) --out (\S+)", command.text):
                    imported(download[1], folder / download[2])
            elif command.kind == "python":
                exec(command.text, {})
            else:
                assert re.match(RUNNABLE, command.text), "Add it to RUNNABLE, or to EXCUSES."
                reader.type(command.text)
        reader.finish()


def test_commands_are_found_in_any_kind_of_block_and_in_sentences():
    page = "```sh\n# note\na \\\nb\n```\n```console\n$ c\nout\n```\n```\nflowpath-edge d\n```\n"
    found = commands_in(f"{page}Run `flowpath-edge\ne`, not `f`.")
    assert [one.text for one in found] == ["a  b", "c", "flowpath-edge d", "flowpath-edge e"]


@pytest.mark.parametrize(
    "line",
    [
        "flowpath-train export MODEL --tensorrt --fast",
        "flowpath-train compile MODEL --tensorrt",
        "python -m benchmarks.absent",
        "python -m benchmarks.soak --absent",
        "install configs/absent.toml /etc/absent.toml",
    ],
)
def test_an_excused_command_that_could_not_work_still_fails(line):
    assert excuse(Command("sh", line))
    with pytest.raises(AssertionError):
        check_without_running(line)
