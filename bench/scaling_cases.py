"""The rows of `scaling.py`. Each returns a function that performs one run."""

import json
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass

import workloads
from environment import Environment, RunResult, write_files
from mock_llm import Script
from scenarios import check_condition, run_script, type_until_echoed
from terminal import Terminal
from workloads import MARKER, PROMPT

RunOnce = Callable[[], RunResult]
Prepare = Callable[[Environment, int], RunOnce]
USER, DATA = ".config/panto", ".local/share/panto"


@dataclass(frozen=True)
class Case:
    name: str
    prepare: Prepare
    scales: bool = True
    style: str = "openai_chat"


def create_headless_case(script: Callable[[int], Script], result: bytes = b"") -> Prepare:
    def prepare(environment: Environment, scale: int) -> RunOnce:
        script_instance = script(scale)

        def run_once() -> RunResult:
            run, recording = run_script(environment, script_instance)
            check_condition(
                result in recording.last_turn_body, f"no {result!r} in the tool's result"
            )
            return run

        return run_once

    return prepare


def create_call_script(name: str, **arguments: object) -> Script:
    return Script((MARKER,), calls=((name, json.dumps(arguments)),))


def create_command_case(*args: str) -> Prepare:
    return lambda environment, _: lambda: environment.run(args)


def prepare_first_start(environment: Environment, _: int) -> RunOnce:
    def run_once() -> RunResult:
        shutil.rmtree(environment.home / DATA)
        return run_script(environment, workloads.create_short_script())[0]

    return run_once


def create_start_case(files: Callable[[int], dict[str, str]], count: int) -> Prepare:
    def prepare(environment: Environment, scale: int) -> RunOnce:
        for index in range(count * scale):
            write_files(environment.home, files(index))
        return lambda: run_script(environment, workloads.create_short_script())[0]

    return prepare


def create_extension_files(index: int) -> dict[str, str]:
    source = f'return {{ name = "e.t{index}", description = "A tool.", handler = os.date }}'
    return {f"{USER}/extensions/e{index}.lua": source}


def create_plugin_files(index: int) -> dict[str, str]:
    directory = f"{USER}/plugins/p{index}"
    source = (
        "return { new = function() return { exports = { one = function() return 1 end } } end }"
    )
    return {f"{directory}/plugin.toml": f'name = "p{index}"', f"{directory}/init.lua": source}


def prepare_session_list(environment: Environment, scale: int) -> RunOnce:
    session = next((environment.home / DATA / "sessions").glob("*/*.jsonl"))
    for index in range(2000 * scale):
        shutil.copy(session, session.with_name(f"{index:012x}.jsonl"))
    return lambda: environment.run(["sessions", "list"])


def create_large_file_case(edit: bool, megabytes: int = 100) -> Prepare:
    def prepare(environment: Environment, scale: int) -> RunOnce:
        lines = 10_000 * megabytes * scale
        with (environment.project / "big.txt").open("w") as file:
            file.writelines([("x" * 99 + "\n") * 10_000] * (lines // 10_000))
            file.write("last line\n")
        call = create_call_script("read", path="big.txt", offset=lines + 1)
        if edit:
            call = create_call_script(
                "edit", path="big.txt", old_text="last line", new_text="last line."
            )
        return create_headless_case(lambda _: call, b"Edited" if edit else b"last line")(
            environment, scale
        )

    return prepare


def create_code_block_script(scale: int) -> Script:
    line = "    let words = input.split(' ').count() + 12345;\n"
    return Script(("```rust\n", *[line] * (2_000_000 * scale // len(line)), f"```\n{MARKER}"))


def create_terminal_case(script: Callable[[int], Script], paste_bytes: int = 0) -> Prepare:
    """From the first key of the prompt until the end of the answer has been written."""

    def prepare(environment: Environment, scale: int) -> RunOnce:
        script_instance = script(scale)
        pasted = (b"x" * 79 + b"\r") * (paste_bytes * scale // 80)

        def run_once() -> RunResult:
            recording = environment.mock.start_script(script_instance)
            with (
                Terminal() as terminal,
                environment.start([], terminal.slave, terminal.slave) as tree,
            ):
                type_until_echoed(terminal, environment.timeout)
                terminal.drain(0.2)
                started, keys = time.monotonic(), b"\x1b[200~" + pasted + b"\x1b[201~\r"
                for offset in range(0, len(keys), 2048):
                    terminal.send_keys(keys[offset : offset + 2048])
                    terminal.poll(0)
                while MARKER.encode() not in terminal.output[-100_000:]:
                    check_condition(terminal.poll(30), "the answer never finished")
                wall = time.monotonic() - started
                check_condition(recording.turns[0].size > len(pasted), "the paste was not sent")
                return RunResult(started, wall, tree.get_cpu_seconds(), tree.get_rss(), "")

        return run_once

    return prepare


def create_lua_case(source: str, stock: bool = False) -> Prepare:
    def prepare(environment: Environment, scale: int) -> RunOnce:
        environment.mock.start_script(workloads.create_short_script())
        args = ["-e", f"local scale = {scale} {source}"]
        return lambda: environment.run(args, "lua5.4") if stock else environment.run(["lua", *args])

    return prepare


COMPUTE = """
local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end
for _ = 1, scale do
  local words = {}
  for i = 1, 200000 do words[i] = { tostring(i * 7919 % 10007) } end
  table.sort(words, function(a, b) return a[1] < b[1] end)
  assert(fib(30) == 832040)
end"""

JSON = """
local json, rows = require "%s", {}
for i = 1, 50000 * scale do
  rows[i] = { id = i, name = "row " .. i, tags = { "a", "b" }, n = i / 8, note = ("é "):rep(40) }
end
assert(#json.decode(json.encode(rows)) == #rows)"""

AGENTS = f"""
local panto, jobs = require "panto", {{}}
for i = 1, 500 do
  jobs[i] = function() return assert(panto.agent():run "{PROMPT}").text end
end
assert(#panto.async.all(jobs) == 500)"""


def create_delta_script(scale: int) -> Script:
    return Script(workloads.STREAM.answer * scale)


def create_turns_script(scale: int) -> Script:
    return workloads.create_short_script(workloads.LOOP_COMMANDS * scale)


def create_output_script(scale: int) -> Script:
    return workloads.create_short_script((f"yes {'x' * 79} | head -c {scale}000000000",))


def create_arguments_script(scale: int) -> Script:
    return create_call_script("write", path="out.txt", content=("y" * 79 + "\n") * 12_500 * scale)


STYLES = ("anthropic_messages", "openai_chat", "openai_responses")
SUBCOMMANDS = (
    "--version",
    "--help",
    "auth status",
    "bootstrap",
    "completions bash",
    "config",
    "doctor",
    "extension list",
    "models list",
    "plugin list",
    "rocks list",
    "sessions show",
    "trust",
)

CASES = [
    Case(
        "One prompt", create_headless_case(lambda _: workloads.create_short_script()), scales=False
    ),
    Case("The same in an empty home", prepare_first_start, scales=False),
    Case("The same with 50 extensions", create_start_case(create_extension_files, 50)),
    Case("The same with 20 plugins", create_start_case(create_plugin_files, 20)),
    *(
        Case(f"50,000 deltas, `{style}`", create_headless_case(create_delta_script), style=style)
        for style in STYLES
    ),
    *(
        Case(f"100 shell turns, `{style}`", create_headless_case(create_turns_script), style=style)
        for style in STYLES
    ),
    Case("Reading the end of a 100 MB file", create_large_file_case(edit=False)),
    Case("Editing a 100 MB file", create_large_file_case(edit=True), scales=False),
    Case("Editing a 25 MB file", create_large_file_case(edit=True, megabytes=25)),
    Case("1 GB of command output", create_headless_case(create_output_script, b"omitted here")),
    Case(
        "A call with 1 MB of arguments", create_headless_case(create_arguments_script, b"out.txt (")
    ),
    Case("A 2 MB code block, `-p`", create_headless_case(create_code_block_script)),
    Case("A 2 MB code block, terminal", create_terminal_case(create_code_block_script)),
    Case(
        "A 1 MB paste, terminal",
        create_terminal_case(lambda _: workloads.create_short_script(), 1_000_000),
    ),
    Case("`panto lua`: start", create_lua_case(""), scales=False),
    Case("`lua5.4`: start", create_lua_case("", stock=True), scales=False),
    Case("`panto lua`: computing", create_lua_case(COMPUTE)),
    Case("`lua5.4`: computing", create_lua_case(COMPUTE, stock=True)),
    Case("`panto lua`: 10 MB of JSON out and in", create_lua_case(JSON % "std.json")),
    Case("`lua5.4`: the same with lua-cjson", create_lua_case(JSON % "cjson", stock=True)),
    Case("`panto lua`: 500 concurrent agents", create_lua_case(AGENTS), scales=False),
    Case("`panto sessions list`, 2,000 sessions", prepare_session_list),
    *(
        Case(f"`panto {subcommand}`", create_command_case(*subcommand.split()), scales=False)
        for subcommand in SUBCOMMANDS
    ),
]
