from functools import reduce

from weir import AsyncTask, State, Step, Workflow, handler


@handler
async def add(state: State, task: AsyncTask) -> State:
    return {"n": state["n"] + 1}


STEPS = {size: reduce(Workflow.step, [add] * size, Workflow(f"steps{size}")) for size in (1, 3, 10)}

PARENT = (
    Workflow("parent")
    .start_workflows("items", STEPS[1], group="children", result_key="ids")
    .wait_for_workflows(group="children", result_key="children")
)

GATE = Workflow("gate").wait_for_signal("go")


@handler
async def count(state: State, task: AsyncTask) -> State:
    """The same work as `STEPS`, as steps inside one handler."""
    total: int = state["n"]

    def add_one(_: Step) -> int:
        return total + 1

    for _ in range(state["size"]):
        total = await task.step("add", add_one)
    return {"n": total}


COUNTING = Workflow("counting").step(count)
