"""Copying an env or an agent for each replicate, so that the copy is faithful and draws random numbers of its own.

`copy.deepcopy` alone is not faithful to an env. It builds an `EzPickle` env, such as MuJoCo's, afresh from its
constructor's arguments, which undoes any later change. And it leaves a wrapper's lambda reading the original env.
"""

import copy
import random
import sys
from collections.abc import Callable, Iterable
from types import CellType, FunctionType
from typing import TypeVar, cast

import gymnasium as gym
import numpy as np
from gymnasium.utils import EzPickle

from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Env, layers

Copied = TypeVar("Copied")
Copies = dict[int, object]  # each object's copy by the id of the original, as `copy.deepcopy` keeps them
State = dict[str, object]

_UNCOPYABLE = (TypeError, ValueError, RuntimeError)  # what copying a handle to a C library raises


def is_frame_clock(value: object) -> bool:
    """Return whether `value` is pygame's clock, which cannot be copied. An env makes a new one if it finds None."""
    return type(value).__module__ == "pygame.time"


def take_apart(env: EzPickle) -> tuple[Callable[..., object], tuple[object, ...], State]:
    """Return a function, its arguments and some attributes, from which an `EzPickle` env can be made as it is now.

    If a physics engine in it cannot be copied, as Box2D's cannot, it is built afresh and given its numbers and arrays.
    """
    try:
        copy.deepcopy(vars(env), {id(env): env} | _without_clocks([env]))
    except _UNCOPYABLE as error:
        if hasattr(env, "mujoco_renderer"):
            raise InputError(f"a MuJoCo env cannot be copied once it has rendered ({error})") from None
        plain: State = {
            name: value
            for name, value in vars(env).items()
            if isinstance(value, int | float | str | np.ndarray)
        }
        return _rebuilt, (type(env), env.__getstate__()), plain
    return object.__new__, (type(env),), vars(env)


def _rebuilt(kind: type[EzPickle], arguments: State) -> EzPickle:
    env = object.__new__(kind)
    env.__setstate__(arguments)
    return env


def set_attributes(env: object, state: State) -> None:
    """Give `env` the attributes in `state`, whatever its own `__setstate__` would do."""
    vars(env).update(state)


def _without_clocks(holders: Iterable[object]) -> Copies:
    return {id(value): None for holder in holders for value in vars(holder).values() if is_frame_clock(value)}


def copy_env(env: Env, copies: Copies | None = None) -> Env:
    """Return a copy of `env` with its wrappers, as it is now, or raise `InputError` if none can be made.

    An object whose id is in `copies` is replaced by its entry there. The new copies are added to that.
    """
    copies = {} if copies is None else copies
    stack = [layer for layer in layers(env) if id(layer) not in copies]
    copies |= _without_clocks(stack)
    try:
        for layer in reversed(stack):
            if isinstance(layer, EzPickle):
                make, arguments, state = take_apart(layer)
                copies[id(layer)] = made = make(*arguments)
                set_attributes(made, copy.deepcopy(state, copies))
        copied = copy.deepcopy(env, copies)
    except _UNCOPYABLE as error:
        raise InputError(
            f"env: each replicate needs a copy of this env, but copying failed ({error}). Have the env or its wrapper "
            "create that object in reset"
        ) from None
    for layer in stack:
        attributes = vars(copies[id(layer)])
        attributes.update(
            {
                name: _rebound(value, copies)
                for name, value in attributes.items()
                if isinstance(value, FunctionType)
            }
        )
    return copied


def _rebound(function: FunctionType, copies: Copies, outer: tuple[FunctionType, ...] = ()) -> FunctionType:
    """Return `function`, or if it refers to objects that have `copies`, a twin that refers to those instead."""

    def replaced(value: object) -> object:
        if isinstance(value, FunctionType) and value.__module__ == function.__module__ and value not in outer:
            return _rebound(value, copies, (*outer, function, value))
        return copies.get(id(value), value)

    used = {
        name: function.__globals__[name]
        for name in function.__code__.co_names
        if name in function.__globals__
    }
    # Other globals stay shared, since a copied list or counter would hide what the function writes to it.
    envs = {
        name: copies[id(value)]
        for name, value in used.items()
        if isinstance(value, gym.Env) and id(value) in copies
    }
    old = [*(cell.cell_contents for cell in function.__closure__ or ()), *(function.__defaults__ or ())]
    new = list(map(replaced, old))
    if not envs and all(before is after for before, after in zip(old, new, strict=True)):
        return function
    count = len(function.__closure__ or ())
    cells = zip(function.__closure__ or (), new[:count], strict=True)
    closure = tuple(cell if cell.cell_contents is value else CellType(value) for cell, value in cells)
    namespace = function.__globals__ | envs if envs else function.__globals__
    twin = FunctionType(function.__code__, namespace, function.__name__, tuple(new[count:]), closure)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


def generator_classes() -> tuple[type, ...]:
    """Return the classes that hold a random generator's state: those of Python, NumPy and, if it is loaded, PyTorch."""
    torch = sys.modules.get("torch")
    return random.Random, np.random.BitGenerator, *([torch.Generator] if torch else [])


def branch_generator(generator: object, label: int) -> None:
    """Move a copied random `generator` to a new stream, which depends on its present state and on `label`."""
    if isinstance(generator, random.Random):
        generator.seed(f"{generator.random()} {label}")
    elif isinstance(generator, np.random.BitGenerator):
        generator.state = type(generator)([int(generator.random_raw()), label]).state
    else:
        torch = sys.modules["torch"]
        drawn = int(torch.randint(2**62, (), generator=generator, device=generator.device))  # type: ignore[attr-defined]
        generator.manual_seed(int(np.random.SeedSequence([drawn, label]).generate_state(1)[0]))  # type: ignore[attr-defined]


def copy_for_replicate(value: Copied, seed: int, shared: Iterable[object] = ()) -> Copied:
    """Return a deep copy of an env or agent, whose random generators are branched for the replicate with this `seed`.

    Every replicate would otherwise draw the same numbers from them. The objects in `shared` are not copied.
    """
    copies: dict[int, object] = {id(each): each for each in shared}
    copied = copy_env(value, copies) if isinstance(value, gym.Env) else copy.deepcopy(value, copies)
    classes = generator_classes()
    for part in copies.values():
        if isinstance(part, classes):
            branch_generator(part, seed)
    return cast(Copied, copied)
