"""Agents of Pydantic AI, in worker processes that are killed."""

import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from subprocess import Popen
from uuid import uuid4

from live import PATIENCE, chunks_of, until_asked
from provider import Call, Message, Provider, Script, tool_results

from weir import Weir

Provide = Callable[[Script], Provider]
Launch = Callable[..., Popen[bytes]]

COUNTING_AGENT = str(Path(__file__).with_name("counting_agent.py"))
SUPPORT_AGENT = str(Path(__file__).parents[2] / "examples/support/agent.py")


def test_killed_at_call_11_of_21_it_pays_for_22(weir: Weir, provide: Provide, launch: Launch) -> None:
    def script(messages: list[Message]) -> Iterator[str | Call]:
        if len(provider.requests) == 11:
            worker.kill()
            worker.wait()
        last = int((tool_results(messages) or ["0"])[-1])
        yield Call("add_one", {"n": last}) if last < 20 else f"Reached {last}."

    provider, name = provide(script), str(uuid4())
    worker = launch(COUNTING_AGENT, name)
    run = weir.dispatch(name)
    worker.wait(PATIENCE.total_seconds())
    launch(COUNTING_AGENT, name)
    assert run.result(PATIENCE)["answer"] == "Reached 20."
    assert (len(provider.requests), run.status().budget.usage.cost_units) == (22, 22)


def test_the_example_refunds_and_its_text_appears_once_though_it_is_killed_mid_reply(
    weir: Weir, provide: Provide, launch: Launch
) -> None:
    killed = threading.Event()

    def script(messages: list[Message]) -> Iterator[str | Call]:
        match tool_results(messages):
            case []:
                yield from ("One moment. ", Call("look_up_order", {"order_id": "A-1001"}))
            case [order] if "teapot" in order:
                yield Call("refund", {"order_id": "A-1001", "amount": 40})
            case [_, refund] if "reference" in refund:
                yield "It is "
                killed.wait(PATIENCE.total_seconds())
                yield "refunded."

    provider = provide(script)
    worker = launch(SUPPORT_AGENT)
    run = weir.dispatch("support", {"question": "Please refund order A-1001."})
    assert until_asked(run) == 'refund({"order_id":"A-1001","amount":40})'
    run.answer_gate("approve")
    live = run.stream()
    assert [next(live).chunk, (half := next(live)).chunk] == ["One moment. ", "It is "]
    worker.kill()
    worker.wait()
    killed.set()
    launch(SUPPORT_AGENT)

    assert run.result(PATIENCE)["answer"] == "It is refunded."
    retraction, *rest = live
    assert (retraction.retracted, retraction.part) == (True, half.part)
    assert [item.chunk for item in rest] == ["It is ", "refunded."]
    assert chunks_of(run) == ["One moment. ", "It is ", "refunded."]
    assert len(provider.requests) == 4
