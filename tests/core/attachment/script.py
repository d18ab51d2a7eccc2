"""A loop to steer from tests: `python script.py DIRECTORY`. It runs until it is interrupted."""

import sys

import gymnasium

from streamx_core import attach_run

settings = {"rate": 0.5, "click_count": 0}


def count_click():
    """Count one click."""
    settings["click_count"] += 1


def raise_error():
    raise ValueError("a bug in the action")


with attach_run(sys.argv[1], pace=500) as session:
    env = session.wrap_env(gymnasium.make("CartPole-v1"))
    session.register_action("count_click", count_click)
    session.register_action("raise_error", raise_error)
    session.register_parameter("rate", lambda: settings["rate"], lambda value: settings.update(rate=value), maximum=1)
    env.reset(seed=0)
    while True:
        if any(env.step(0)[2:4]):
            env.reset()
        session.log_signals(rate=settings["rate"])
        if settings["click_count"]:
            session.log_signals(click_count=settings["click_count"])
