"""Putting an agent back as it was, so that it can be taught a journal afresh."""

import copy
import gc


class Checkpoint:
    """The attributes of some objects at one moment. They are restored in place, since the user holds the objects.

    What cannot be copied, such as a lock or an open file, is nothing that an agent has learnt, and is shared.

    Args:
        objects: An agent and each agent inside it.
    """

    def __init__(self, objects: list[object]) -> None:
        self._objects = objects
        self._shared: dict[int, object] = {id(each): each for each in objects}
        attributes = [vars(each) for each in objects]
        self._share_uncopyable(attributes, set())
        self._attributes = copy.deepcopy(attributes, dict(self._shared))

    def restore(self) -> None:
        for each, attributes in zip(
            self._objects, copy.deepcopy(self._attributes, dict(self._shared)), strict=True
        ):
            each.__dict__ = attributes

    def _share_uncopyable(self, value: object, seen: set[int]) -> None:
        if id(value) in seen or self._can_copy(value, deep=True):
            return
        seen.add(id(value))
        if not self._can_copy(value, deep=False):
            self._shared[id(value)] = value
            return
        for part in gc.get_referents(value):
            self._share_uncopyable(part, seen)

    def _can_copy(self, value: object, deep: bool) -> bool:
        try:
            copy.deepcopy(value, dict(self._shared)) if deep else copy.copy(value)
        except TypeError:
            return False
        return True
