"""A last pass over a CPU program that XLA has optimised, before it becomes machine code.

XLA's defaults suit large arrays. For ours, scheduling an operation costs more than running it, and
a call spends longer on its list of buffers than on tracking. The pass edits the program's text, in
which a computation is `name {`, a line for each operation, and `}`, after all those that it calls.
"""

import contextlib
import re
import threading
from collections.abc import Iterator

from jax.extend import xla
from jaxlib.xla_client import hlo

# An attribute of the call that holds a program's work. Count it up when the pass changes, so that
# caches of compiled programs notice.
BODY_MARK = "cuetrack_body_1"
WRITTEN_MARK = "cuetrack_written"  # a mock custom call on what is to replace an argument
NATIVE_MARK = "xla_cpu_small_call"  # XLA's own for small loops: emit this call as one function
SCHEDULED_MARK = "cuetrack_scheduled"  # in its place, on a body that cannot be one function

_NAME = r"[\w.-]+"
_COMPUTATION = re.compile(rf"^(?:ENTRY )?({_NAME}) \{{\n(.*?)^\}}\n", re.DOTALL | re.MULTILINE)
_OPERATION = re.compile(r" ([a-z][a-z0-9-]*)\(")
_REDUCER = re.compile(rf"( reduce\(.*to_apply=)({_NAME})")
_CONSTANT = re.compile(rf"^  (?:ROOT )?({_NAME}) = (\S+) (constant\(.*\))$", re.MULTILINE)
_LOOP = re.compile(rf" ({_NAME}) = (.*) while\(({_NAME})\), (condition={_NAME}, body={_NAME})")
# What XLA can emit inside one native function. It aborts on a sort, a scatter or a library call.
_INLINE_OPERATIONS = frozenset(
    """
    abs add and atan2 bitcast bitcast-convert broadcast call ceil clamp compare concatenate
    conditional constant convert copy cosine divide dynamic-slice dynamic-update-slice exponential
    exponential-minus-one floor fusion gather get-tuple-element iota is-finite log log-plus-one
    maximum minimum multiply negate not or pad parameter power reduce remainder reshape reverse
    round-nearest-afz round-nearest-even rsqrt select shift-left shift-right-arithmetic
    shift-right-logical sign sine slice sqrt subtract tanh transpose tuple while xor
    """.split()  # noqa: SIM905
)


@contextlib.contextmanager
def last_pass() -> Iterator[None]:
    """Registers the pass only while we compile, since XLA shows it all programs of the process."""
    name = f"cuetrack_{threading.get_ident()}"
    xla.register_hlo_module_transformation(_rewrite, name=name, platforms="cpu")
    try:
        yield
    finally:
        xla.clear_hlo_module_transformation(name, platforms="cpu")


def _rewrite(serialised: bytes) -> bytes | None:
    if BODY_MARK.encode() not in serialised:  # somebody else's, or done by another thread's pass
        return None
    options = hlo.HloPrintOptions.short_parsable()
    options.print_control_dependencies = True
    text = hlo.HloModule.from_serialized_hlo_module_proto(serialised).to_string(options)
    text = text.replace(" opt-barrier(", " bitcast(")  # they have kept XLA from fusing
    for change in _write_in_place, _share_reducers, _compute_constants, _mark_native:
        text = change(text)
    return hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()


def _write_in_place(text: str) -> str:
    """Removes the copy that XLA makes of the marked argument, so that the argument changes."""
    inner, entry = text.split("\nENTRY ")
    if not (mark := re.search(rf".* custom-call\(({_NAME})\).*{WRITTEN_MARK}.*\n", entry)):
        return text
    if entry.count(" copy(") != 1 or not re.search(rf" call\(.*{BODY_MARK}", entry):
        raise RuntimeError("XLA has not kept the program's body apart, so it cannot write in place")
    (root,) = re.findall("  ROOT .*\n", entry)
    entry = entry.replace(mark[0], "").replace(root, "").replace(" copy(", " bitcast(")
    # Nothing reads what was written, so only this keeps it from being dropped.
    root = f"{root.rstrip()}, control-predecessors={{{mark[1]}}}"
    return f"{inner}\nENTRY " + entry.replace("\n}\n", f"\n{root}\n}}\n", 1)


def _share_reducers(text: str) -> str:
    """Lets equal reductions share one `add` or `max`, since each costs a call three buffers."""
    reducers = {name for _, name in _REDUCER.findall(text)}
    by_form: dict[str, str] = {}
    shared: dict[str, str] = {}

    def unless_repeated(computation: re.Match) -> str:
        name, body = computation.groups()
        if name in reducers:
            shared[name] = by_form.setdefault(_without_names(body), name)
        return computation[0] if shared.get(name, name) == name else ""

    text = _COMPUTATION.sub(unless_repeated, text)
    return _REDUCER.sub(lambda use: use[1] + shared[use[2]], text)


def _without_names(body: str) -> str:
    numbers = {name: f"#{at}" for at, name in enumerate(re.findall(rf"({_NAME}) = ", body))}
    return re.sub(rf"{_NAME}\(?", lambda word: numbers.get(word[0], word[0]), body)


def _compute_constants(text: str) -> str:
    """Moves each constant into a fusion, since elsewhere it costs every call a buffer."""
    run_inside = set(re.findall(rf"calls=({_NAME})", text))
    run_inside |= set(re.findall(rf"^(?!.* call\().*to_apply=({_NAME})", text, re.MULTILINE))

    def with_fusions(computation: re.Match) -> str:
        lines, name = computation[0], computation[1]
        if name in run_inside or lines.startswith("ENTRY"):
            return lines
        for own, shape, value in _CONSTANT.findall(lines):
            fusion = f"fusion(), kind=kLoop, calls={own}.fused"
            lines = lines.replace(f" {own} = {shape} {value}", f" {own} = {shape} {fusion}")
            lines = f"{own}.fused {{\n  ROOT {own}.value = {shape} {value}\n}}\n{lines}"
        return lines

    return _COMPUTATION.sub(with_fusions, text)


def _mark_native(text: str) -> str:
    """Makes one native function of the body if it can be, and otherwise of each loop that can."""
    scheduled: set[str] = set()  # the computations that hold, or call, what cannot be inlined

    def can_inline(lines: str) -> bool:
        calls_scheduled = scheduled and not scheduled.isdisjoint(re.findall(_NAME, lines))
        return not calls_scheduled and _INLINE_OPERATIONS.issuperset(_OPERATION.findall(lines))

    def marked(computation: re.Match) -> str:
        lines, name = computation[0], computation[1]
        if can_inline(lines):
            return lines.replace(BODY_MARK, NATIVE_MARK)
        scheduled.add(name)
        for own, shape, start, parts in _LOOP.findall(lines):
            if can_inline(parts):
                call = f'to_apply={own}.alone, frontend_attributes={{{NATIVE_MARK}="true"}}'
                lines = lines.replace(f"while({start}), {parts}", f"call({start}), {call}")
                lines = (
                    f"{own}.alone {{\n  {own}.start = {shape} parameter(0)\n"
                    f"  ROOT {own}.end = {shape} while({own}.start), {parts}\n}}\n{lines}"
                )
        return lines.replace(BODY_MARK, SCHEDULED_MARK)

    return _COMPUTATION.sub(marked, text)
