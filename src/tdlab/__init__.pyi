from .problems.mdp import MDP as MDP
