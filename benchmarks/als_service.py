"""The serving peer: implicit's ALS behind FastAPI, on one thread. It folds the user in at each request."""

import os
from contextlib import asynccontextmanager
from types import SimpleNamespace

import numpy as np
import orjson
import whyldr
from fastapi import FastAPI, Request, Response
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from whyldr.metapath import parser

FACTOR_COUNT = 64
state = SimpleNamespace()


def fit_als(pairs, thread_count):
    model = AlternatingLeastSquares(FACTOR_COUNT, num_threads=thread_count, random_state=0)
    model.fit(pairs, show_progress=False)
    return model


@asynccontextmanager
async def load_model(_):
    graph = whyldr.read_dataset(os.environ["PEER_DATASET"])
    target = parser.get_target(graph.schema)
    pairs = csr_matrix(graph.get_step_matrix(target).sign())
    state.model, state.item_ids = fit_als(pairs, 1), list(graph.nodes[target.end].ids)
    state.item_indices = {id: index for index, id in enumerate(state.item_ids)}
    user_ids = graph.nodes[target.start].ids
    state.histories = {user_ids[row]: pairs[row] for row in np.flatnonzero(pairs.getnnz(axis=1)).tolist()}
    yield


app = FastAPI(lifespan=load_model)


def build_history(item_ids):
    """An item with no factors is left out."""
    indices = sorted({state.item_indices[id] for id in item_ids if id in state.item_indices})
    return csr_matrix((np.ones(len(indices), np.float32), indices, [0, len(indices)]), (1, len(state.item_ids)))


def build_response(indices, scores):
    pairs = zip(indices.tolist(), scores.tolist(), strict=True)
    items = [{"id": state.item_ids[index], "score": score} for index, score in pairs]
    return Response(orjson.dumps({"items": items}), media_type="application/json")


@app.get("/recommend/{user}")
async def recommend_to_user(user: str):
    return build_response(*state.model.recommend(0, state.histories[user], recalculate_user=True))


@app.post("/recommend")
async def recommend_to_visitor(request: Request):
    history = build_history(orjson.loads(await request.body())["items"])
    return build_response(*state.model.recommend(0, history, recalculate_user=True))


@app.get("/similar/{label}/{id}")
async def find_similar_items(id: str):
    indices, scores = state.model.similar_items(state.item_indices[id], 11)
    return build_response(indices[1:], scores[1:])


@app.post("/events")
async def add_events(request: Request):
    for user, item in orjson.loads(await request.body()):
        history = build_history([item])
        state.histories[user] = state.histories.get(user, history).maximum(history)
