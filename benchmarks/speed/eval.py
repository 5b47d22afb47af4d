"""The same greedy turns, decoded by fixloop and by its peers.

fixloop rolls out real episodes, with the sandbox. Each peer is then sent the same prompts as
tokens, each episode's in order and all episodes at once, so that every side does the same work.
A side's cost is the CPU seconds of this process and of its server, once its model is loaded.
Only fixloop's includes the chat template and the episode loop, and no side's includes the sandbox.
"""

import argparse
import shutil
import time
from collections import defaultdict
from contextlib import closing
from functools import partial
from pathlib import Path

import torch
from speed.eval_peers import Continuous, Generate, Llama, Turn

from fixloop.agent.episode import roll_out
from fixloop.config import EpisodeSettings, load_recipe
from fixloop.config.eval import Decoding
from fixloop.console.progress import say
from fixloop.data_gen.injection.mutate import mutate
from fixloop.errors import MachineFault
from fixloop.models.identity import locate_model
from fixloop.models.local.model import LocalModel
from fixloop.parallel.pool import as_finished
from fixloop.runtime import environment
from fixloop.storage.scratch import scratch
from fixloop.tasks.taskset import TaskSet

_DRAFTS = "--spec-type ngram-simple --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m 6"
EQUAL_PRECISION = {
    "llama-f32": partial(Llama, kind="f32"),
    "llama-f32-drafts": partial(Llama, kind="f32", flags=_DRAFTS.split()),
    "llama-f16-drafts": partial(Llama, kind="f16", flags=_DRAFTS.split()),
    "continuous": Continuous,
    "generate": Generate,
}
QUANTISED = {"llama-q8-drafts": partial(Llama, kind="q8_0", flags=_DRAFTS.split())}
_AGREEMENT = 0.75
"""The share of turns that a peer must write identically. Rounding decides near ties."""


def main(argv: list[str]) -> dict:
    parser = argparse.ArgumentParser(prog="bench.py eval", description=__doc__)
    parser.add_argument("--model", default="ibm-granite/granite-4.0-350m")
    parser.add_argument("--adapter", type=Path)
    parser.add_argument("--tasks", type=Path, help="a task set, in place of the demo's")
    parser.add_argument("--episodes", type=int, default=4)
    parser.add_argument("--max-turns", type=int, default=6)
    parser.add_argument("--turn-tokens", type=int, default=200)
    parser.add_argument("--threads", type=int, default=1, help="for each side")
    parser.add_argument(
        "--peers",
        nargs="+",
        choices=EQUAL_PRECISION | QUANTISED,
        default=["llama-f32-drafts", "llama-f16-drafts", "continuous"],
        help="`ratio` is against the fastest of those that are not quantised",
    )
    chosen = parser.parse_args(argv)
    if not EQUAL_PRECISION.keys() & chosen.peers:
        parser.error("--peers needs one that is not quantised")
    if any("llama" in name for name in chosen.peers) and not shutil.which("llama-server"):
        raise MachineFault("llama-server is not on PATH. Build llama.cpp for this CPU.")
    torch.set_num_threads(chosen.threads)
    weights, _ = locate_model(chosen.model)
    episodes, ours = record(weights, chosen)
    say(f"fixloop: {ours}")
    peers = {}
    for name in chosen.peers:
        opener = (EQUAL_PRECISION | QUANTISED)[name]
        with closing(opener(weights, chosen.adapter, episodes)) as peer:
            peers[name] = replay(peer, episodes)
        peers[name]["ratio"] = round(peers[name]["cpu_seconds"] / ours["cpu_seconds"], 2)
        say(f"{name}: {peers[name]}")
    equal = {name: peer for name, peer in peers.items() if name in EQUAL_PRECISION}
    fastest = min(equal, key=lambda name: equal[name]["cpu_seconds"])
    return {
        "ratio": equal[fastest]["ratio"],
        "fastest_peer": fastest,
        "same_result": equal[fastest]["same_turns"] >= _AGREEMENT * ours["turns"],
        **ours,
        "threads": chosen.threads,
        "peers": equal,
        "quantised_peers": {name: peer for name, peer in peers.items() if name in QUANTISED},
    }


def record(weights, chosen):
    """Rolls out the tasks. Returns each episode's turns, and fixloop's figures."""
    tasks, by_cache = _tasks(chosen.tasks, chosen.episodes), defaultdict(list)
    settings = Decoding(turn_tokens=chosen.turn_tokens, precision="full")
    episode = EpisodeSettings(max_turns=chosen.max_turns)
    with closing(LocalModel(weights, chosen.adapter, settings)) as model:
        complete = model.decoder.complete

        def recording(cache, prompt, most, sampler):
            written = complete(cache, prompt, most, sampler)
            by_cache[cache].append(Turn(prompt, most, sorted(model.stop_tokens), written))
            return written

        model.decoder.complete = recording
        wall, cpu = time.perf_counter(), time.process_time()
        done = list(as_finished(lambda t: roll_out(t, model.policy(), episode), tasks, len(tasks)))
        turns = [turn for trajectory in done for turn in trajectory.turns]
        return list(by_cache.values()), {
            "cpu_seconds": round(time.process_time() - cpu, 1),
            "seconds": round(time.perf_counter() - wall, 1),
            "episodes": len(tasks),
            "turns": len(turns),
            "valid_turns": sum(not turn.invalid for turn in turns),
            "tokens_written": sum(turn.tokens for turn in turns),
            "longest_prompt": max(turn.prompt_tokens for turn in turns),
        }


def replay(peer, episodes):
    def play(number):
        return [(turn.written, peer.write(number, turn)) for turn in episodes[number]]

    wall, cpu = time.perf_counter(), peer.cpu_seconds()
    peer.begin()
    played = as_finished(play, range(len(episodes)), len(episodes))
    pairs = [pair for episode in played for pair in episode]
    return {
        "cpu_seconds": round(peer.cpu_seconds() - cpu, 1),
        "seconds": round(time.perf_counter() - wall, 1),
        "same_turns": sum(ours == its for ours, its in pairs),
        "tokens_written": sum(len(its) for _, its in pairs),
    }


def _tasks(path, count):
    with scratch() as folder:
        wanted = load_recipe("demo").eval_tasks.model_copy(update={"count": count})
        stored = TaskSet(path) if path else mutate(wanted, folder / "tasks")
        tasks = [stored.task(task_id) for task_id in list(stored.entries)[:count]]
    for task in tasks:
        environment.build(task.environment)
    return tasks
