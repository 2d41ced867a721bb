"""The C interface of a plan, and the workers behind it.

    int64_t NAME_workspace(const int64_t *sizes);
    int64_t NAME_run(const int64_t *sizes, void *const *data, const double *numbers, void *workspace,
                     parallel_for_t parallel_for, int64_t budget, int64_t resume);

docs/architecture.md specifies the arguments. Workers take tasks from a counter and keep their place in the
workspace, so a run can stop when its budget is spent and carry on in the next call.
"""

from __future__ import annotations

from typing import Protocol

from ...formula.graph import COLUMN, ROW
from .bits import count_words
from .frame import CACHE_LINE, ELEMENTS, Frame, Kernel
from .values import BITS, Pointer, Value, blocks, larger, select, smaller

HEADER = ("threads", "rows", "columns", "pairs", "k", "batch rank")

# Less work than this, in pairs times features, is done before another thread could start.
WORK_PER_WORKER = 2**16

# The first cache line of the workspace.
_NEXT_TASK, _ERROR, _UNFINISHED, _TASKS, _WORKERS = range(5)


def share_done(line: list[int]) -> float:
    """From the first cache line of an unfinished run's workspace. Each worker is half way through a task."""
    return (min(line[_NEXT_TASK], line[_TASKS]) - line[_WORKERS] / 2) / line[_TASKS]


class Scheme(Protocol):
    """A way to cover the pairs. A task is a batch item, a group of results and a split of their work."""

    def divide(self, frame: Frame) -> None:
        """Set the slots "groups", "splits", "task state" (bytes) and "pairs per item"."""

    def begin(self, frame: Frame) -> Value:
        """Start a task, and give its number of steps."""

    def step(self, frame: Frame, step: Value) -> Value:
        """Take one short step, and give the number of pairs in it."""

    def finish(self, frame: Frame) -> None:
        """Merge the states of a group's splits and write its results."""


def emit_interface(kernel: Kernel, scheme: Scheme, name: str) -> None:
    setup = kernel.routine("setup", "ptr", "ptr")
    worker = _emit_worker(kernel, scheme, setup)
    _emit_setup(setup, scheme)

    function = kernel.module.function(f"{name}_workspace", ["ptr"], "i64", export=True)
    frame = Frame(kernel, function, function.allocate("i64", len(kernel.slots)).address)
    frame.call(setup, function.arguments[0], frame.address)
    function.returns(frame.slot("workspace bytes").load())

    function = kernel.module.function(f"{name}_run", ["ptr"] * 5 + ["i64"] * 2, "i64", export=True)
    sizes, data, numbers, workspace, parallel_for, budget, resume = function.arguments
    frame = Frame(kernel, function, function.allocate("i64", len(kernel.slots)).address)
    frame.call(setup, sizes, workspace)
    shared = Pointer(workspace, "i64")
    with function.when(resume.eq(0)):
        for place in function.range(0, frame.slot("counter bytes").load() // 8):
            shared[place] = 0
    shared[_UNFINISHED] = 0
    layout = (frame.slot(name).load() for name in ("shared bytes", "scratch bytes"))
    context = (sizes, data, numbers, workspace, budget, resume, *layout)
    call = function.allocate("i64", len(context))
    for index, argument in enumerate(context):
        call.cast(argument.type.element)[index] = argument
    shared[_TASKS] = frame.slot("tasks").load()
    shared[_WORKERS] = workers = frame.slot("workers").load()
    for alone in function.either(workers.eq(1) | parallel_for.is_null()):
        if alone:
            function.call(worker.function, 0, workers, call)
        else:
            function.call(parallel_for, 0, workers, 1, function.address_of(worker.function), call)
    function.returns(select(shared[_ERROR] < 0, shared[_ERROR], shared[_UNFINISHED]))


def _aligned(size: Value) -> Value:
    return blocks(size, CACHE_LINE) * CACHE_LINE


def _emit_setup(frame: Frame, scheme: Scheme) -> None:
    """The routine `(sizes, scratch)` that fills a frame from the sizes and lays out the workspace."""
    kernel, function = frame.kernel, frame.function
    program, sizes = kernel.program, Pointer(frame.arguments[0], "i64")
    features = [f"features {feature}" for feature in range(program.feature_count)]
    strides = [f"stride {index} {axis}" for index in range(len(program.operands)) for axis in (ROW, COLUMN)]
    names = [*HEADER, *features, *strides]
    for place, name in enumerate(names):
        frame[name] = sizes[place]
    count_words(frame)
    frame["batch"] = batch = sizes + len(names)
    items = function.variable(1)
    for dimension in function.range(0, frame["batch rank"]):
        items.value *= batch[dimension * (1 + len(program.operands))]
    frame["items"] = items.value
    scheme.divide(frame)

    groups = frame["items"] * frame["groups"]
    frame["tasks"] = tasks = groups * frame["splits"]
    frame["work per pair"] = frame.all_features() + 8
    work = frame["items"] * frame["pairs per item"] * frame["work per pair"]
    frame["workers"] = larger(smaller(smaller(frame["threads"], tasks), work // WORK_PER_WORKER), 1)
    # Small tasks are taken several at a time, or workers would fight over the counter and the results' lines.
    frame["handful"] = larger(tasks // (32 * frame["workers"]), 1)
    is_split = (frame["splits"] > 1).to("i64")
    frame["counter bytes"] = CACHE_LINE + _aligned(8 * groups * is_split)
    frame["shared bytes"] = frame["counter bytes"] + tasks * frame["task state"] * is_split

    own_state = kernel.reserve("i8", lambda frame: frame["task state"] * (1 - is_split))
    for name in (
        "own state",
        "scratch bytes",
        "workspace bytes",
        *(buffer.slot for buffer in kernel.buffers),
    ):
        frame.slot(name)
    used = _aligned(function.constant(8 * len(kernel.slots)))
    for buffer in kernel.buffers:
        frame[buffer.slot] = Pointer(frame.arguments[1], "i8") + used
        used += _aligned(function.constant(BITS[buffer.element] // 8) * buffer.length(frame))
    frame["own state"] = frame.buffer(own_state)
    frame["scratch bytes"] = used
    frame["workspace bytes"] = frame["shared bytes"] + frame["workers"] * used


def _emit_task_routines(kernel: Kernel, scheme: Scheme) -> tuple[Frame, Frame, Frame, Frame]:
    claim = frame = kernel.routine("claim", "i64")
    function, (task,), operands = frame.function, frame.arguments, len(kernel.program.operands)
    frame["task"], frame["split"], group = task, task % frame["splits"], task // frame["splits"]
    frame["group"], frame["item"] = group % frame["groups"], group // frame["groups"]
    shared = frame.pointer("workspace", "i8") + (frame["counter bytes"] + task * frame["task state"])
    frame["state"] = select(frame["splits"] > 1, shared.address, frame.pointer("own state", "i8").address)
    rest, offsets = function.variable(frame["item"]), [function.variable(0) for _ in range(operands)]
    for back in function.range(0, frame["batch rank"]):
        dimension = frame.pointer("batch", "i64") + (frame["batch rank"] - 1 - back) * (1 + operands)
        for index, offset in enumerate(offsets):
            offset.value += rest.value % dimension[0] * dimension[1 + index]
        rest.value //= dimension[0]
    for index, (offset, dtype) in enumerate(zip(offsets, kernel.variant.storage, strict=True)):
        frame[f"operand {index}"] = (
            Pointer(frame.pointer("data", "ptr")[index], ELEMENTS[dtype]) + offset.value
        )

    begin = kernel.routine("begin", result="i64")
    begin.function.returns(scheme.begin(begin))
    step = kernel.routine("step", "i64", result="i64")
    step.function.returns(scheme.step(step, step.arguments[0]) * step["work per pair"])
    finish = kernel.routine("finish")
    scheme.finish(finish)
    return claim, begin, step, finish


def _emit_worker(kernel: Kernel, scheme: Scheme, setup: Frame) -> Frame:
    claim, begin, step, finish = _emit_task_routines(kernel, scheme)

    work = frame = kernel.routine("work", "i64")
    function, shared = frame.function, frame.pointer("workspace", "i64")
    done, steps, state = frame.slot("step"), frame.slot("steps"), frame.slot("state", "ptr")
    following, reserved = frame.slot("next task"), frame.slot("reserved tasks")
    budget, busy = function.variable(frame.arguments[0]), function.variable(function.constant(1, "i1"))
    with function.repeat(lambda: busy.value & (budget.value > 0)):
        with function.when(steps[0] < 0):
            with function.when(following[0].eq(reserved[0])):
                following[0] = first = (shared + _NEXT_TASK).increment(frame["handful"])
                reserved[0] = first + frame["handful"]
            task = following[0]
            following[0] = task + 1
            busy.value = task < frame["tasks"]
            with function.when(busy.value):
                frame.call(claim, task)
                done[0], steps[0] = 0, frame.call(begin)
        with function.when(done[0] < steps[0]):
            budget.value -= frame.call(step, done[0])
            done[0] += 1
        with function.when(done[0].eq(steps[0])):
            steps[0] = -1
            # Whichever split of a group ends last merges them all, starting from the first.
            is_last = function.variable(frame["splits"].eq(1))
            with function.when(~is_last.value):
                counter = shared + (CACHE_LINE // 8 + frame.slot("task").load() // frame["splits"])
                is_last.value = counter.increment().eq(frame["splits"] - 1)
            with function.when(is_last.value):
                state[0] = (
                    Pointer(state[0], "i8") + -frame.slot("split").load() * frame["task state"]
                ).address
                frame.call(finish)
    with function.when(busy.value):
        shared[_UNFINISHED] = 1

    function = kernel.module.function("worker", ["i64", "i64", "ptr"])
    first, end, call = function.arguments
    sizes, data, numbers, workspace = (Pointer(call, "ptr")[place] for place in range(4))
    allowance, resume, shared_bytes, scratch_bytes = (Pointer(call, "i64")[place] for place in range(4, 8))
    for index in function.range(first, end):
        frame = Frame(
            kernel, function, (Pointer(workspace, "i8") + (shared_bytes + index * scratch_bytes)).address
        )
        with function.when(resume.eq(0)):
            frame.call(setup, sizes, frame.address)
            frame["data"], frame["numbers"], frame["workspace"] = data, numbers, workspace
            frame["error"] = Pointer(workspace, "i64") + _ERROR
            frame["step"], frame["steps"], frame["next task"], frame["reserved tasks"] = 0, -1, 0, 0
        frame.call(work, allowance)
    return frame
