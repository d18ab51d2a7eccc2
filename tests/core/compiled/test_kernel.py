"""Values that cross the boundary of a kernel."""

from streamx_core.agents.base import StepStatus
from streamx_core.compiled.kernel import compile_kernel
from streamx_core.compiled.struct import Struct, pack_struct


class RewardCheck(Struct):
    def __init__(self):
        self.limit = 1.0

    def get_status(self, reward: float) -> StepStatus:
        return StepStatus.OK if reward < self.limit else StepStatus.INVALID_REWARD


def test_an_enum_member_is_returned_as_a_plain_integer():
    get_status = compile_kernel(pack_struct(RewardCheck()).get_status)
    statuses = [get_status(0.0), get_status(2.0)]
    assert statuses == [StepStatus.OK, StepStatus.INVALID_REWARD]
    assert {type(status) for status in statuses} == {int}
