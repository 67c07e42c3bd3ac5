"""Orders the best hits again with a cross-encoder, which reads the query and each memory together."""

from dataclasses import replace

import numpy as np

from memadmin.backends.contract import Hit, Lift
from memadmin.backends.inference.passages import split_passages
from memadmin.backends.inference.transformer import Transformer

RERANKED_HITS = 15
_FIRST_SCORE_WEIGHT = 12  # The first score knows of context and time, so it still counts beside the model's logit.
_PASSAGES = 4


def rerank_hits(reranker: Transformer, query: str, hits: list[Hit]) -> list[Hit]:
    """Return the hits in their new order. Each place keeps its score, so scores still fall and pass the threshold."""
    head = hits[:RERANKED_HITS]
    merits = [_judge(reranker, query, hit) + _FIRST_SCORE_WEIGHT * hit.score for hit in head]
    order = np.argsort(-np.array(merits), kind="stable").tolist()
    moved = (
        replace(head[old], score=head[new].score, lift=Lift.RERANKED if new < old else None)
        for new, old in enumerate(order)
    )
    return [*moved, *hits[RERANKED_HITS:]]


def _judge(reranker: Transformer, query: str, hit: Hit) -> float:
    created = hit.memory.created_at
    passages = split_passages(hit.memory.wording, about=_PASSAGES)
    return max(float(reranker.run(query, f"{passage} ({created.day} {created:%B %Y})")[0]) for passage in passages)
