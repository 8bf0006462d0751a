"""Draws the clique graph of a 2-SAT formula on a 3 x 3 grid beside its junction tree.

Usage: python draw_graphs.py [FILE]. Needs matplotlib.
"""

import sys

import cliquebp as cb

across = [[1, 2], [-2, 3], [4, 5], [5, -6], [7, 8], [-8, 9]]
down = [[1, 4], [-4, 7], [2, 5], [5, 8], [3, -6], [6, 9]]
path = sys.argv[1] if len(sys.argv) > 1 else "graphs.png"
cb.pictures.graphs(cb.sat_net(across + down)).savefig(path, dpi=150)
print("wrote", path)
