"""A last pass over a CPU program that XLA has optimised, before it becomes machine code.

XLA's defaults suit large arrays. For ours, scheduling an operation costs more than running it, and
a call spends longer on its list of buffers than on tracking.
"""

import contextlib
import re
import threading
from collections.abc import Iterator

from jax.extend import xla
from jaxlib import xla_client

# Attributes of the call that holds a program's work.
BODY_MARK = "cuetrack_body"
IN_PLACE_MARK = "cuetrack_in_place"  # the code around it may write into the program's arguments

_COMPUTATION = re.compile(r"^(?:ENTRY )?([\w.-]+) \{\n(.*?)^\}\n", re.DOTALL | re.MULTILINE)
_REDUCER = re.compile(r"( reduce\(.*to_apply=)([\w.-]+)")
_CONSTANT = re.compile(r"^  (?:ROOT )?([\w.-]+) = (\S+) (constant\(.*\))$", re.MULTILINE)
_OPERATION = re.compile(r" ([a-z][a-z0-9-]*)\(")
_WORD = re.compile(r"[\w.-]+")
_LOOP = re.compile(r"([\w.-]+) = (.*) while\(([\w.-]+)\), (condition=[\w.-]+, body=[\w.-]+)")
_NATIVE_MARK = "xla_cpu_small_call"  # XLA's own, for small loops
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
    """Only for as long as we compile, since XLA hands a pass every program of the process."""
    name = f"cuetrack_{threading.get_ident()}"
    xla.register_hlo_module_transformation(_rewrite, name=name, platforms="cpu")
    try:
        yield
    finally:
        xla.clear_hlo_module_transformation(name, platforms="cpu")


def _rewrite(serialised: bytes) -> bytes | None:
    if BODY_MARK.encode() not in serialised:
        return None
    hlo = xla_client.hlo
    options = hlo.HloPrintOptions.short_parsable()
    options.print_control_dependencies = True
    text = hlo.HloModule.from_serialized_hlo_module_proto(serialised).to_string(options)
    text = _share_reducers(text.replace(" opt-barrier(", " bitcast("))  # fusing is over
    if IN_PLACE_MARK in text:
        inner, entry = text.split("\nENTRY ")
        text = f"{inner}\nENTRY {entry.replace(' copy(', ' bitcast(')}"
    text = _mark_native(_compute_constants(text))
    return hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()


def _share_reducers(text: str) -> str:
    """Each reduction has an `add` or a `max` of its own, which costs every call three buffers."""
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
    numbers = {name: f"#{at}" for at, name in enumerate(re.findall(r"([\w.-]+) = ", body))}
    return re.sub(r"[\w.-]+", lambda word: numbers.get(word[0], word[0]), body)


def _mark_native(text: str) -> str:
    """Makes one native function of the body if it can be, and otherwise of each loop that can."""
    scheduled: set[str] = set()  # computations that hold, or call, what cannot be inlined

    def can_inline(lines: str) -> bool:
        return _INLINE_OPERATIONS.issuperset(_OPERATION.findall(lines)) and scheduled.isdisjoint(
            _WORD.findall(lines)
        )

    def marked(computation: re.Match) -> str:
        lines, name = computation[0], computation[1]
        if can_inline(lines):
            return lines.replace(BODY_MARK, _NATIVE_MARK)
        scheduled.add(name)
        for loop in _LOOP.finditer(computation[2]):
            own, shape, operand, parts = loop.groups()
            if can_inline(parts):
                call = f'call({operand}), to_apply={own}.alone, frontend_attributes={{{_NATIVE_MARK}="true"}}'
                lines = (
                    f"{own}.alone {{\n  {own}.start = {shape} parameter(0)\n"
                    f"  ROOT {own}.end = {shape} while({own}.start), {parts}\n}}\n"
                ) + lines.replace(f"while({operand}), {parts}", call)
        return lines.replace(BODY_MARK, "cuetrack_scheduled")

    return _COMPUTATION.sub(marked, text)  # callees come first


def _compute_constants(text: str) -> str:
    """A constant costs every call a buffer, unless it stands inside a fusion."""
    inner = set(re.findall(r"(?:calls=| reduce\(.*to_apply=)([\w.-]+)", text))

    def with_fusions(computation: re.Match) -> str:
        if computation[1] in inner or computation[0].startswith("ENTRY"):
            return computation[0]
        fusions = [
            f"{name}.fused {{\n  ROOT {name}.value = {shape} {value}\n}}\n"
            for name, shape, value in _CONSTANT.findall(computation[0])
        ]
        return "".join(fusions) + _CONSTANT.sub(
            lambda c: c[0].replace(c[3], f"fusion(), kind=kLoop, calls={c[1]}.fused"),
            computation[0],
        )

    return _COMPUTATION.sub(with_fusions, text)
