"""The benchmark's tracks, one to a file. A change to any problem, or to how it is scored, needs a new `VERSION`."""

from seqtask_lab.benchmarking.tracks import both, control, delay, mdp_delay, mdp_switch, switch

VERSION = 1

TRACKS = {each.TRACK.name: each.TRACK for each in (switch, delay, both, mdp_switch, mdp_delay, control)}
