from functools import reduce

from weir import State, Task, Workflow, handler


@handler
async def add(state: State, task: Task) -> State:
    return {"n": state["n"] + 1}


STEPS = {size: reduce(Workflow.step, [add] * size, Workflow(f"steps{size}")) for size in (1, 3, 10)}

PARENT = (
    Workflow("parent")
    .start_workflows("items", STEPS[1], group="children", result_key="ids")
    .wait_for_workflows(group="children", result_key="children")
)

GATE = Workflow("gate").wait_for_signal("go")
