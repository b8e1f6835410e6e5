"""Putting an agent back as it was, so that it can be taught a journal afresh."""

import copy

from seqtask_envs.support.plain import Table


class Checkpoint:
    """The attributes of some objects at one moment. They are restored in place, since the user holds the objects.

    Args:
        objects: An agent and each agent inside it.
    """

    def __init__(self, objects: list[object]) -> None:
        self._objects = objects
        self._attributes = self._copied([vars(each) for each in objects])

    def restore(self) -> None:
        for each, attributes in zip(self._objects, self._copied(self._attributes), strict=True):
            each.__dict__ = attributes

    def _copied(self, attributes: list[Table]) -> list[Table]:
        copies: dict[int, object] = {id(each): each for each in self._objects}
        return [{name: _copy(value, copies) for name, value in own.items()} for own in attributes]


def _copy(value: object, copies: dict[int, object]) -> object:
    """What cannot be copied, such as an open file, is not something that the agent has learnt, and is shared."""
    try:
        return copy.deepcopy(value, copies)
    except TypeError:
        copies[id(value)] = value
        return value
