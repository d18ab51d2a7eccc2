"""Mistakes in a definition are reported with the user's own line and the rule that it breaks."""

import numpy as np
import pytest

from streamx_core import InputError, Run, RunFailed
from streamx_core.contract import check_definition
from tests.assertions import assert_same_steps

# With the three lines of imports, `statement` is line 16.
TEMPLATE = """
    counter, history, table = 0, [], np.zeros(3)
    def allocate_list():
        return history
    @register_optimizer("mine")
    class Mine(Optimizer):
        limit = 3
        rate: float = Hyperparameter(1e-4)
        count: int = State(0)
        errors = State(np.zeros(4))
        average = State(0.0, per_weight=True)
        {other_method}
        def {signature}:
            {statement}
            return {result}
"""
STEP_SIZE = {"signature": "compute_step_size(self, td_error, trace_l1)", "other_method": "", "result": "self.rate"}
DIRECTION = {
    "signature": "compute_direction(self, td_error)",
    "other_method": "def compute_step_size(self, td_error, trace_l1): return self.rate",
    "result": "self.trace",
}


@pytest.mark.parametrize(
    ("method", "statement", "rule"),
    [
        (STEP_SIZE, "self.total = td_error", r"self.total is not declared.*`total: float = State\(0.0\)`"),
        (STEP_SIZE, "self.total += td_error", "self.total is not declared"),
        (STEP_SIZE, "self._total = td_error", "self._total is not declared"),
        (STEP_SIZE, "x = self.rates", 'Did you mean "rate"'),
        (STEP_SIZE, "self.rate *= 0.99", "self.rate is a Hyperparameter"),
        (STEP_SIZE, "self.limit += 1", "self.limit is a class constant"),
        (STEP_SIZE, "self.count = td_error", "would truncate a float"),
        (STEP_SIZE, "global counter; counter += 1", "cannot change a variable outside it"),
        (STEP_SIZE, "table[0] += td_error", "read-only"),
        (STEP_SIZE, "self.weights[0] = 0.0", "read-only"),
        (STEP_SIZE, "history.append(td_error)", '"history" cannot be compiled'),
        (STEP_SIZE, "x = np.random.normal()", "global random generator"),
        (STEP_SIZE, "x = random.random()", "global random generator"),
        (STEP_SIZE, "x = super().transform_error(td_error)", r"super\(\) cannot be compiled"),
        (STEP_SIZE, "import os", "cannot import"),
        (STEP_SIZE, "x = missing + 1", 'the name "missing" is not defined'),
        (STEP_SIZE, "x = math.fsum(self.errors)", "math.fsum cannot be compiled"),
        (STEP_SIZE, "x = td_error + 'a'", r"add cannot be compiled for arguments of the types \(float64, "),
        (STEP_SIZE, "x = self.transform_error(td_error=1.0)", "by position"),
        (DIRECTION, "self.count += 1", "only to per-weight State"),
        (DIRECTION, "self.trace = 0.0", "self.trace is read-only"),
        (DIRECTION, "m = self.average; m += 1.0", "changes a copy of self.average"),
        (STEP_SIZE, "self.weights *= 0.999", "self.weights is read-only"),
        (STEP_SIZE, "print(f'{td_error:.2f}')", "an f-string with a format"),
        (STEP_SIZE, "x = sum(e for e in self.errors)", "generator expression"),
        (DIRECTION, "x = np.sum(self.trace)", "take sums in compute_step_size"),
        (DIRECTION, "if self.trace > 0: return self.average", "Use np.where"),
        (DIRECTION, "x = self.random.normal()", "cannot use self.random"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_code_that_cannot_compile_gives_its_line_and_the_rule(load_source, method, statement, rule):
    load_source(TEMPLATE.format(statement=statement, **method))
    with pytest.raises(InputError, match=rf"plugin.py, line 16, in Mine.\w+: .*{rule}") as raised:
        Run({"optimizer": "mine"})
    message = str(raised.value)
    assert message.endswith(statement)
    assert "numba" not in message.lower()
    assert len(message.splitlines()) == 2


def test_error_in_a_helper_gives_the_helpers_line(load_source):
    load_source(TEMPLATE.format(statement="allocate_list()", **STEP_SIZE))
    with pytest.raises(InputError, match=r"line 6, in allocate_list"):
        Run({"optimizer": "mine"})


@pytest.mark.parametrize("result", ["None", "self.errors", "self.rate if td_error > 0 else None"])
def test_step_size_must_be_a_number(load_source, result):
    load_source(TEMPLATE.format(statement="pass", **STEP_SIZE | {"result": result}))
    with pytest.raises(InputError, match=r"line 15, .* must return a number on every path"):
        Run({"optimizer": "mine"})


def test_swap_to_an_optimizer_that_cannot_compile_changes_nothing(load_source):
    load_source(TEMPLATE.format(statement="self.total = 1", **STEP_SIZE))
    run, untouched = Run({}), Run({})
    for timing in ({}, {"at": 50}):
        with pytest.raises(InputError, match="is not declared"):
            run.apply({"command": "set", "optimizer": "mine", **timing})
    assert_same_steps(run.advance(100), untouched.advance(100))


@pytest.mark.parametrize(
    ("statement", "cause"),
    [("self.errors[self.update_count] = 1", "IndexError"), ("assert self.update_count < 4, 'too late'", "too late")],
)
def test_exception_fails_the_run_at_its_step(load_source, monkeypatch, statement, cause):
    load_source(TEMPLATE.format(statement=statement, **STEP_SIZE))
    with pytest.raises(RunFailed, match=f"step 3: a plugin raised .*{cause}.*STREAMX_INTERPRET=1") as raised:
        Run({"optimizer": "mine"}).advance(10)
    assert raised.value.block.steps == 3
    assert np.float64(5e-324) * 2 > 0, "denormal numbers are still flushed to zero"
    monkeypatch.setenv("STREAMX_INTERPRET", "1")
    with pytest.raises(RunFailed, match=rf"step 3: a plugin raised .*{cause}.*plugin.py, line 16"):
        Run({"optimizer": "mine"}).advance(10)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def __init__(self): self.total = 0.0", r"line 7: Mine.__init__ sets self.total, which forks would lose"),
        ("def __init__(self): self._history = []", "sets self._history"),
        ("def transform_error(self): return 1.0", r"line 7: expected the signature transform_error\(self, td_error\)"),
        ("rate = Hyperparameter('fast')", "a hyperparameter is a float, int or bool, not a str"),
        ("rate = Hyperparameter(2.0, maximum=1)", "actor_rate: should be less than or equal to 1"),
        ("gamma = Hyperparameter(0.5, shared=True)", '"gamma" is already a scenario field'),
        ("trace = State(0.0)", "Mine.trace: the base class uses this name"),
        ("history = State({})", "Mine.history: an attribute must be a number or a NumPy array, not a dict"),
        ("trace_l1 = Signal()", '"actor_trace_l1" is the name of a built-in signal'),
        (
            "def compute_directon(self, td_error): return 0.0",
            'nothing calls Mine.compute_directon.*"compute_direction"',
        ),
        ("def on_episode_end(self): pass", 'Did you mean "on_episode_start"'),
        ("def __init__(self, rate): pass", "an __init__ with parameters"),
        ("_total = State(0.0)", "cannot start with an underscore"),
    ],
)
def test_invalid_class_is_rejected(load_source, body, message):
    def define_and_run():
        load_source(f"""
            @register_optimizer("mine")
            class Mine(Optimizer):
                def compute_step_size(self, td_error, trace_l1): return 0.0
                {body}
        """)
        Run({"optimizer": "mine"})

    with pytest.raises(InputError, match=message):
        define_and_run()


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("@register_optimizer('mine')\nclass Mine(Optimizer): pass", "must define compute_step_size"),
        ("@register_optimizer('mine')\nclass Mine: pass", "Mine must be a subclass of Optimizer"),
        ("@register_optimizer\nclass Mine(Optimizer): pass", "register_optimizer needs a name"),
        ("register_optimizer('a.b')", "cannot name a definition"),
        ("@register_command('reset')\ndef f(state, rng): pass", '"reset" is a built-in command'),
        ("@register_command('f')\ndef f(state): pass", r"expected a function like f\(state, rng"),
        ("@register_command('f')\ndef f(state, rng, *, delay=1): pass", 'every command has the field "delay"'),
        ("@register_command('f')\ndef f(state, rng, *, table: dict): pass", 'annotate the field "table"'),
        ("@register_command('f')\ndef f(state, rng): np.random.randn()", "line 5: a global random generator"),
        ("@register_agent('a')\nclass A(StreamACAgent):\n def updat(self): pass", 'Did you mean "update"'),
        ("@register_agent('a')\nclass A(StreamACAgent): momentum = Hyperparameter(0.5)", "already a scenario field"),
        ("@register_signal('reward')\ndef f(agent): return 0.0", "the name of a built-in signal"),
        ("@register_detector('d')\nclass D(Detector): pass", "must define detect_change"),
        ("@register_agent('a')\nclass A(Agent): pass", "A must define build_networks"),
        ("@register_agent('a')\nclass A(StreamACAgent): defaults = {'lamda': 0.5}", 'Did you mean "lam"'),
        ("@register_agent('a')\nclass A(StreamACAgent): defaults = {'lam': 2}", "A.defaults: lam: should be less"),
    ],
)
def test_invalid_registration_is_rejected(load_source, code, message):
    with pytest.raises(InputError, match=message):
        load_source(code)


def test_interpreted_mode_prints_and_gives_the_same_steps(load_plugin, load_source, monkeypatch, capsys):
    load_plugin("examples/jump_obgd.py")
    expected = Run({"optimizer": "jump-obgd"}).advance(500)
    monkeypatch.setenv("STREAMX_INTERPRET", "1")
    assert_same_steps(Run({"optimizer": "jump-obgd"}).advance(500), expected)
    load_source(TEMPLATE.format(statement="print(f'{self.update_count} {self.is_actor} {self.rate:.0e}')", **STEP_SIZE))
    Run({"optimizer": "mine"}).advance(1)
    assert capsys.readouterr().out == "1 False 1e-04\n1 True 1e-04\n"


@pytest.mark.parametrize("statement", ["self.total = 1", "self._total = 1", "self.rate = 1.0"])
def test_interpreted_mode_rejects_undeclared_state_too(load_source, monkeypatch, statement):
    monkeypatch.setenv("STREAMX_INTERPRET", "1")
    load_source(TEMPLATE.format(statement=statement, **STEP_SIZE))
    with pytest.raises(RunFailed, match=r"(is not declared|is a Hyperparameter).*line 16"):
        Run({"optimizer": "mine"}).advance(1)


def test_signal_cannot_write_to_the_agent_and_a_detector_returns_a_truth_value(load_source):
    load_source("""
        @register_signal("intrusive")
        def compute(agent):
            agent.critic.network.weights[0] = 0.0
            return 0.0
        @register_detector("vague")
        class Vague(Detector):
            def detect_change(self): return 0.3
    """)
    with pytest.raises(InputError, match="line 6, in compute: this array is read-only"):
        Run({})
    with pytest.raises(InputError, match="must return True or False"):
        Run({"detector": "vague", "plugin_signals": []})


def test_whole_array_assignment_leaves_forks_exact(load_source):
    statement = "self.average = self.average + 1; self.errors[0] = self.average.sum() / self.weight_count"
    load_source(TEMPLATE.format(statement=statement, **STEP_SIZE | {"result": "1e-6 * self.errors[0]"}))
    run = Run({"optimizer": "mine"})
    run.advance(50)
    assert_same_steps(run.fork().advance(20), run.advance(20))


def get_failures(kind, name):
    return {result.name: result.failure for result in check_definition(kind, name) if result.failure}


def test_check_finds_an_unused_hyperparameter_and_an_unset_signal(load_source):
    fields = STEP_SIZE | {"other_method": "unused = Hyperparameter(1.0, shared=True); forgotten = Signal()"}
    load_source(TEMPLATE.format(statement="pass", **fields))
    expected = {"unused has an effect", "actor_forgotten is set", "critic_forgotten is set"}
    assert get_failures("optimizer", "mine").keys() == expected


def test_check_finds_divergence(load_source):
    load_source(TEMPLATE.format(statement="pass", **STEP_SIZE | {"result": "1e6"}))
    (failure,) = get_failures("optimizer", "mine").values()
    assert "diverged" in failure


def test_check_finds_hidden_state_in_a_command(load_source):
    load_source("""
        calls = []
        @register_command("forgetful")
        def forgetful(state, rng):
            calls.append(1)
            state["critic.2.bias"] += 1 / len(calls)
    """)
    assert get_failures("command", "forgetful").keys() == {"repeats exactly", "forks exactly", "resumes exactly"}


def test_check_finds_a_signal_that_changes_the_agent(load_source):
    load_source("""
        @register_signal("intrusive")
        def compute(agent):
            return agent.random.normal()
    """)
    assert get_failures("signal", "intrusive").keys() == {"leaves the learner unchanged"}
