"""Storage rules: built-in ones by name, and custom ones as Python functions."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias, TypedDict

from . import _native
from ._arrays import Array
from ._network import Network

Rule: TypeAlias = str | Callable[[Array, int], Network]
NativeRule: TypeAlias = str | tuple[str, Callable[[Array, int, int], _native.Network]]


class RuleParameters(TypedDict, total=False):
    """The parameters of the built-in rules, for type checkers. None selects the default."""

    beta: float | None
    degree: int | None
    learning_rate: float | None
    epochs: int | None
    initial_range: float | None
    seed: int | None


def to_native_rule(rule: Rule) -> NativeRule:
    """Return `rule` in the form that the native module takes."""
    if isinstance(rule, str):
        return rule
    if not callable(rule):
        raise TypeError(f"rule must be a name or a function of (levels, k), got {rule!r}")
    function = rule.func if isinstance(rule, partial) else rule
    return getattr(function, "__name__", type(function).__name__), partial(_call_custom_rule, rule)


def to_configured_rule(
    rule: Rule, parameters: RuleParameters
) -> tuple[NativeRule, dict[str, object]]:
    """Return `rule` in native form, and the `parameters` that aren't None."""
    keywords = {name: value for name, value in parameters.items() if value is not None}
    return to_native_rule(rule), keywords


def to_uniquely_named_rules(rules: list[Rule]) -> list[NativeRule]:
    """Convert `rules`, numbering duplicate function names, since tables identify rules by name."""
    used_names = {rule for rule in rules if isinstance(rule, str)}
    result = []
    for rule in map(to_native_rule, rules):
        if not isinstance(rule, str):
            names = (rule[0] if n == 1 else f"{rule[0]} {n}" for n in range(1, len(rules) + 1))
            rule = next(name for name in names if name not in used_names), rule[1]
            used_names.add(rule[0])
        result.append(rule)
    return result


def _call_custom_rule(
    rule: Callable[[Array, int], Network], levels: Array, neuron_count: int, k: int
) -> _native.Network:
    network = rule(levels.reshape(-1, neuron_count), k)
    if not isinstance(network, Network):
        raise TypeError(f"a rule must return a ceilnet.Network, not {type(network).__name__}")
    return network._native
