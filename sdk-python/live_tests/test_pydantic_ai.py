"""The adapter, with the real framework and a provider on loopback."""

import asyncio
import re
import subprocess
import sys
from collections.abc import AsyncIterable, Callable, Iterator
from datetime import timedelta
from typing import Any

import pytest
from live import PATIENCE, chunks_of, keys_of, kinds_of, start, until_asked, until_suspended
from provider import PROMPT_TOKENS, Call, Message, Provider, Refusal, Script, tool_results
from pydantic_ai import Agent, AgentStreamEvent, ApprovalRequired, ModelRetry, RunContext
from pydantic_ai.exceptions import ModelHTTPError

from weir import AsyncTask, Budget, BudgetExceededError, Handler, RunFailedError, State, Task, Weir, handler
from weir.pydantic_ai import WeirDurability, current_step

Provide = Callable[[Script], Provider]


def agent_with(*tools: Any, **options: Any) -> Agent[Any, str]:
    return Agent("openai-chat:scripted", tools=tools, capabilities=[WeirDurability(**options)])


def answering(agent: Agent[Any, str], *, replayed: bool = False) -> Handler:
    @handler
    async def act(state: State, task: AsyncTask) -> State:
        answer = (await agent.run("Go.")).output
        if replayed and task.attempt == 1:
            raise RuntimeError("crash")
        return {"answer": answer}

    return act


def calling(*calls: Call) -> Script:
    """Calls these tools at once, and then repeats what they gave."""
    return lambda messages: tool_results(messages) or calls


def counting_to(last: int) -> Script:
    return lambda messages: ["Done."] if len(tool_results(messages)) == last else [Call("pad", {})]


def pad() -> str:
    return "x" * 1000


def test_the_sdk_does_not_import_the_framework() -> None:
    subprocess.run(
        [sys.executable, "-c", "import sys, weir; sys.exit('pydantic_ai' in sys.modules)"], check=True
    )


def test_outside_a_handler_the_agent_runs_as_before(provide: Provide) -> None:
    provide(counting_to(1))
    assert asyncio.run(agent_with(pad).run("Go.")).output == "Done."


def test_parallel_tools_keep_their_own_results_and_retries_on_replay(weir: Weir, provide: Provide) -> None:
    provider = provide(calling(*(Call("echo", {"word": word}) for word in ("a", "b", "bad"))))
    together = asyncio.Barrier(3)
    ids: list[str] = []

    async def echo(word: str) -> str:
        ids.append(current_step().id)
        await together.wait()
        if word == "bad":
            raise ModelRetry("try another")
        return word

    run = start(weir, answering(agent_with(echo), replayed=True))
    assert re.match("ab.*try another", run.result(PATIENCE)["answer"])
    assert (len(provider.requests), len(ids), len(set(ids))) == (2, 3, 3)
    assert all(request["stream"] for request in provider.requests)
    calls = provider.requests[1]["messages"][1]["tool_calls"]
    assert set(keys_of(run)) == {"model", "model#2", *(f"echo {call['id']}" for call in calls)}
    assert run.status().budget.usage.cost_units == provider.billed_tokens


def test_a_replay_tells_the_model_the_same(weir: Weir, provide: Provide) -> None:
    def script(messages: list[Message]) -> list[str | Call]:
        if len(provider.requests) == 2:
            raise Refusal(400)
        return ["Done."] if tool_results(messages) else [Call("fussy", {}), Call("pad", {})]

    def fussy() -> str:
        raise ModelRetry("not so")

    provider = provide(script)
    run = start(weir, answering(agent_with(fussy, pad)))
    run.result(PATIENCE)
    _, refused, repeated = provider.requests
    assert refused == repeated
    assert "not so" in tool_results(repeated["messages"])[0]
    assert run.status().budget.usage.cost_units == provider.billed_tokens


def test_a_model_error_that_was_caught_is_the_frameworks_own_on_replay_too(
    weir: Weir, provide: Provide
) -> None:
    def refuse(messages: list[Message]) -> list[str]:
        raise Refusal(401)

    provider, agent = provide(refuse), agent_with()
    seen: list[tuple[str, int]] = []

    @handler
    async def act(state: State, task: AsyncTask) -> None:
        try:
            await agent.run("Go.")
        except ModelHTTPError as error:
            seen.append((type(error).__name__, error.status_code))
        await task.sleep(timedelta(seconds=0.5))

    start(weir, act, slots=1).result(PATIENCE)
    assert (seen, len(provider.requests)) == ([("ModelAuthenticationError", 401)] * 2, 1)


def test_a_reply_that_is_cut_off_is_asked_for_again(weir: Weir, provide: Provide) -> None:
    def falter(messages: list[Message]) -> Iterator[str]:
        yield "Half"
        if len(provider.requests) == 1:
            raise ConnectionError
        yield " and half."

    provider = provide(falter)
    run = start(weir, answering(agent_with()))
    assert (run.result(PATIENCE)["answer"], "".join(chunks_of(run))) == ("Half and half.",) * 2


def test_a_reply_that_passes_the_budget_is_paid_for_once(weir: Weir, provide: Provide) -> None:
    provider = provide(lambda _: ["Done."])
    run = start(weir, answering(agent_with()), budget=Budget(max_cost_units=5))
    with pytest.raises(RunFailedError) as failed:
        run.result(PATIENCE)
    run.set_budget(Budget(max_cost_units=failed.value.failure.budget.needed))
    run.retry()
    assert (run.result(PATIENCE)["answer"], len(provider.requests)) == ("Done.", 1)


def test_an_async_handler_that_declares_a_blocking_task_is_told_so(weir: Weir) -> None:
    @handler
    async def act(state: State, task: Task) -> None:
        task.step("pay", lambda _: None)

    with pytest.raises(RunFailedError, match="annotate the task as AsyncTask"):
        start(weir, act).result(PATIENCE)


def test_the_provider_never_bills_past_the_budget(weir: Weir, provide: Provide) -> None:
    provider = provide(counting_to(20))
    agent = agent_with(pad, cost_units=lambda request: PROMPT_TOKENS + 5)
    refusals: list[int] = []

    @handler
    async def act(state: State, task: AsyncTask) -> State:
        try:
            return {"answer": (await agent.run("Go.")).output}
        except BudgetExceededError as error:
            refusals.append(error.budget.limit)
            raise

    run = start(weir, act, budget=Budget(max_cost_units=100))
    with pytest.raises(RunFailedError) as failed:
        run.result(PATIENCE)
    assert (refusals, failed.value.failure.budget.limit_name) == ([100], "max_cost_units")
    assert provider.billed_tokens == run.status().budget.usage.cost_units == 88
    run.set_budget(Budget(max_cost_units=1000))
    run.retry()
    assert (run.result(PATIENCE)["answer"], len(provider.requests)) == ("Done.", 21)


def test_a_refusal_in_one_of_parallel_tools_reaches_the_handler(weir: Weir, provide: Provide) -> None:
    provide(calling(Call("costly", {}), Call("pad", {})))
    agent = agent_with(pad)

    @agent.tool_plain(metadata={"weir": {"cost_units": 500}})
    def costly() -> None:
        raise AssertionError("it did not fit")

    @handler
    async def act(state: State, task: AsyncTask) -> State:
        with pytest.raises(BudgetExceededError) as refusal:
            await agent.run("Go.")
        return {"message": str(refusal.value)}

    assert "costly" in start(weir, act, budget=Budget(max_cost_units=100)).result(PATIENCE)["message"]


def test_storage_grows_in_step_with_the_turns(weir: Weir, provide: Provide) -> None:
    def stored_bytes(turns: int) -> int:
        provide(counting_to(turns))
        run = start(weir, answering(agent_with(pad)))
        run.result(PATIENCE)
        return len(run.export())

    assert 20 * len(pad()) < stored_bytes(20) < 5.5 * stored_bytes(4)


@pytest.mark.parametrize(
    ("answer", "told"),
    [("approve", "paid 5"), ("reject", "The call was denied: too much"), (None, "in time")],
)
def test_an_approval_is_a_gate(weir: Weir, provide: Provide, answer: Any, told: str) -> None:
    provider = provide(calling(Call("pay", {"amount": 5})))
    paid: list[int] = []

    def pay(ctx: RunContext[Any], amount: int) -> str:
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        paid.append(amount)
        return f"paid {amount}"

    agent = agent_with(pay, approval_timeout=None if answer else timedelta(seconds=0.3))
    run = start(weir, answering(agent), slots=1)
    if answer:
        until_suspended(run)
        assert until_asked(run) == 'pay({"amount":5})'
        run.answer_gate(answer, {"reason": "too much"})
    assert told in run.result(PATIENCE)["answer"]
    assert (paid, len(provider.requests)) == ([5] if answer == "approve" else [], 2)
    assert "task_failed" not in kinds_of(run)


def test_runs_side_by_side_and_inside_tools_keep_their_own_replies(weir: Weir, provide: Provide) -> None:
    def script(messages: list[Message]) -> list[str | Call]:
        question = messages[0]["content"]
        if question.startswith("inner"):
            return [question.upper()]
        return [*tool_results(messages)] or [Call("consult", {"word": question})]

    provider, inner = provide(script), agent_with(write_text=False)

    async def consult(word: str) -> str:
        await asyncio.sleep(0.3 if word == "slow" else 0)
        return (await inner.run(f"inner {word}")).output

    outer = agent_with(consult)

    @handler
    async def act(state: State, task: AsyncTask) -> State:
        results = await asyncio.gather(outer.run("slow"), outer.run("quick"))
        if task.attempt == 1:
            raise RuntimeError("crash")
        return {"answers": [result.output for result in results]}

    run = start(weir, act)
    assert run.result(PATIENCE)["answers"] == ["INNER SLOW", "INNER QUICK"]
    assert (len(provider.requests), sorted(chunks_of(run))) == (6, ["INNER QUICK", "INNER SLOW"])
    assert {"model#2", "model (2)#2"} < set(keys_of(run))


@pytest.mark.parametrize("way", ["run", "run_stream", "iter"])
def test_text_reaches_the_stream_once_however_the_agent_is_run(
    weir: Weir, provide: Provide, way: str
) -> None:
    provide(lambda _: ["Hello, ", "Ada."])
    heard: list[AgentStreamEvent] = []

    async def listen(ctx: RunContext[Any], events: AsyncIterable[AgentStreamEvent]) -> None:
        heard.extend([event async for event in events])

    agent = agent_with(event_stream_handler=listen)

    @handler
    async def act(state: State, task: AsyncTask) -> None:
        if way == "run":
            await agent.run("Go.")
        elif way == "run_stream":
            async with agent.run_stream("Go.") as result:
                await result.get_output()
        else:
            async with agent.iter("Go.") as nodes:
                async for _ in nodes:
                    pass
        if task.attempt == 1:
            raise RuntimeError("crash")

    run = start(weir, act)
    run.result(PATIENCE)
    assert ("".join(chunks_of(run)), bool(heard)) == ("Hello, Ada.", True)
