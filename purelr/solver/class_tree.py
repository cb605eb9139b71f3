"""K classes parameterized by K − 1 differences, along the edges of a tree rooted at class 0.

The initial tree is a star, in which class 0 is the parent of every other class. If groups of
classes are nearly separated from each other, the differences within each group must be edges.
Otherwise the small curvature between groups is lost in the rounding of the curvature within them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from operator import add, sub

from purelr.vectors import Vector

ClassPair = tuple[int, int]


class ClassTree:
    """A tree on the class indices. Its `edges` are (child, parent) pairs, in topological order.

    A *block* is the vector of differences, child minus parent, that belongs to one edge.
    """

    def __init__(self, edges: list[ClassPair]) -> None:
        self.edges = edges
        self.class_count = len(edges) + 1
        descendants = [{k} for k in range(self.class_count)]
        for child, parent in reversed(edges):
            descendants[parent] |= descendants[child]
        # For each edge, the classes whose values depend on its block.
        self.subtrees = [descendants[child] for child, _ in edges]

    def expand_blocks(self, blocks: Sequence[Vector]) -> list[Vector]:
        """Return each class's coefficients or scores, from the edges' `blocks`. Class 0's are 0."""
        zeros = [0] * len(blocks[0])
        by_class: list[Vector] = [zeros] * self.class_count
        for (child, parent), block in zip(self.edges, blocks):
            by_class[child] = block if parent == 0 else list(map(add, by_class[parent], block))
        return by_class

    def compute_differences(self, by_class: Sequence[Vector]) -> list[float]:
        """Return the concatenated blocks of the vectors `by_class`: `expand_blocks` inverted."""
        differences: list[float] = []
        for child, parent in self.edges:
            differences.extend(map(sub, by_class[child], by_class[parent]))
        return differences

    def sum_gradients_by_edge(self, gradients: Sequence[Vector]) -> list[float]:
        """Return the gradient with respect to the blocks, from the `gradients` of each class."""
        edge_gradients: list[float] = []
        for subtree in self.subtrees:
            edge_gradients.extend(_sum_vectors([gradients[k] for k in subtree]))
        return edge_gradients

    def sum_residuals_by_edge(self, residuals: Sequence[Vector], y: Sequence[int]) -> list[float]:
        """Return each edge's residuals, concatenated, from the `residuals` of each class.

        A row's residuals sum to 0, so either side of an edge gives the result. To avoid
        cancellation, row i is summed over the side that does not contain the class `y[i]`.
        """
        edge_residuals: list[float] = []
        for subtree in self.subtrees:
            inside_sums = _sum_vectors([residuals[k] for k in subtree])
            if len(subtree) == 1:
                edge_residuals += inside_sums
                continue
            other_classes = [k for k in range(self.class_count) if k not in subtree]
            outside_sums = _sum_vectors([residuals[k] for k in other_classes])
            edge_residuals += [
                -outside_sum if label in subtree else inside_sum
                for inside_sum, outside_sum, label in zip(inside_sums, outside_sums, y)
            ]
        return edge_residuals


def add_reference_class(per_score: Sequence[Vector]) -> Sequence[Vector]:
    """Return a vector for every class, by prepending zeros to a binary model's `per_score`."""
    if len(per_score) > 1:
        return per_score
    return [[0] * len(per_score[0]), *per_score]


def make_star_tree(class_count: int) -> ClassTree:
    """Return the tree on `class_count` classes in which class 0 is the parent of all the others."""
    return ClassTree([(k, 0) for k in range(1, class_count)])


def find_maximum_spanning_tree(
    edge_weights: Mapping[ClassPair, float], class_count: int
) -> ClassTree:
    """Return the tree on `class_count` classes that maximizes `edge_weights`, by Prim's method."""
    edges = []
    visited = {0}
    while len(visited) < class_count:
        crossing_pairs = [(a, b) for a, b in edge_weights if (a in visited) != (b in visited)]
        a, b = max(crossing_pairs, key=edge_weights.__getitem__)
        edges.append((a, b) if b in visited else (b, a))
        visited |= {a, b}
    return ClassTree(edges)


def _sum_vectors(vectors: Sequence[Vector]) -> Vector:
    """Return the elementwise sum of `vectors`."""
    return vectors[0] if len(vectors) == 1 else list(map(sum, zip(*vectors)))
