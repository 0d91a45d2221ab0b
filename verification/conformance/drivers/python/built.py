from datetime import timedelta

from weir import Budget, ChildKey, Retry, TaskSpec, Workflow

child = Workflow("child").step("research")

names = (
    Workflow("names")
    .step("once")
    .step("twice")
    .step("twice")
    .step("taken")
    .step("other", name="taken")
    .step("_private")
    .step("42")
    .step("٤٢")
    .for_each("items", "each")
    .parallel("alone")
    .wait_for_signal("go")
    .delay(timedelta())
)

everything = (
    Workflow(
        "everything ✓",
        version="v1",
        queue="main",
        priority=-3,
        timeout=timedelta(hours=1),
        compensate_on_failure=True,
        budget=Budget(
            max_transitions=100,
            max_for_each_items=0,
            max_state_bytes=65536,
            max_cost_units=2**53 - 1,
            max_started_workflows=10,
            max_tree_cost_units=5000,
            max_tree_runs=50,
        ),
        retry=Retry(
            max_attempts=5, initial_backoff=timedelta(seconds=0.25), max_backoff=timedelta(seconds=30)
        ),
    )
    .step(
        TaskSpec(
            "plan",
            cost_units=0,
            queue="planning",
            retry=Retry(max_attempts=1),
            timeout=timedelta(seconds=1.5),
            lease=timedelta(seconds=10),
            next_steps=["measure", "_end"],
            limit_group="model",
            limit_group_key="customer",
        ),
        compensation=TaskSpec("unplan", queue="cleanup"),
    )
    .for_each(
        "words",
        TaskSpec("measure", cost_units=2),
        when="state.size > 0",
        result_key="sizes",
        quorum=2,
        max_concurrency=4,
        discard_outputs=True,
    )
    .for_each("words", "check", max_failures=1)
    .start_workflows(
        "topics",
        child,
        result_key="ids",
        payload_key="topic",
        group="researchers",
        inherit_state=True,
        child_key=ChildKey(prefix="topic:", field="id"),
    )
    .start_workflows("topics", "greeting")
    .wait_for_workflow(
        state_key="other", result_key="theirs", timeout=timedelta(minutes=1), on_timeout="_end"
    )
    .wait_for_workflow(run_id="nightly", by_key=True)
    .wait_for_workflows(group="researchers", mode="any", result_key="findings", cancel_remaining=True)
    .wait_for_workflows(run_ids=["a", "b"], by_key=True)
    .wait_for_workflows(state_key="ids", mode="all")
    .wait_for_signal(
        "paid",
        result_key="payment",
        match={"ok": True, "amount": 12.5, "tags": ["é", None, 3]},
        correlation_key="order",
        only_new=True,
    )
    .wait_for_signals(["x", "y", "z"], quorum=2, result_key="votes")
    .delay(timedelta(milliseconds=100), name="rest")
    .parallel("left", TaskSpec("right", cost_units=3))
    .repeat("rest", until="state.done", max_iterations=3)
    .step("poll")
    .repeat("poll", while_="state.busy", max_iterations=9)
    .branch({"state.size > 9": "review", "state.size < 0": "_end"}, default_step="sub")
    .run_workflow(child, name="sub", input_key="request", result_key="answer")
    .gate("decision", name="review", prompt="Publish?", result_key="verdict", on_reject="_end")
    .gate("approval", name="confirm")
    .gate("input", name="details")
)

BUILT = {
    "greeting": Workflow("greeting").wait_for_signal("hello", name="greeted"),
    "held": Workflow("held").step("hold"),
    "names": names,
    "everything": everything,
}
