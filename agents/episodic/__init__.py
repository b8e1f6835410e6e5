"""Agents that plan whole episodes in a finite MDP. Each is written to the contract of `EpisodicAgent`."""
