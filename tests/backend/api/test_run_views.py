"""The titles of runs, and the difference between a stopped run and one that used its budget."""


def test_runs_and_forks_have_distinct_titles(server):
    first, second, tuned, named = (
        server.start_run(steps=10, seed=41, **fields)
        for fields in ({}, {}, {"gamma": 0.9}, {"name": "CartPole-v1, seed 41 (2)"})
    )
    server.wait_for_run(second, "finished")
    commands = [{"command": "reset", "parts": ["critic"]}]
    forks = server.post(f"/api/runs/{second}/what-if", step=7, steps=1, commands=commands)
    control, treated = forks["control"]["id"], forks["treated"]["id"]
    assert {run["id"]: run["title"] for run in server.list_runs() if run["seed"] == 41} == {
        first: "CartPole-v1, seed 41",
        second: "CartPole-v1, seed 41 (2)",
        tuned: "CartPole-v1, gamma = 0.9, seed 41",
        named: "CartPole-v1, seed 41 (2) (2)",
        control: "no intervention at 7",
        treated: "reset critic at 7",
    }
    assert server.get_run(treated)["parent_title"] == "CartPole-v1, seed 41 (2)"
    server.http.delete(f"/api/runs/{second}")
    assert server.get_run(treated)["parent_title"] is None


def test_run_is_stopped_only_until_it_is_extended(server):
    run_id = server.start_run(schedule=[{"command": "stop", "at": 50}])
    assert server.wait_for_run(run_id, "finished")["stopped"]
    server.send_command(run_id, "extend", steps=10)
    assert not server.wait_for_run(run_id, "finished", step=60)["stopped"]
