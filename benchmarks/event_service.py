"""The peer for writes: a FastAPI route that commits each event to Neo4j, beside the lists of `als_service`."""

import os
from contextlib import asynccontextmanager

import neo4j
import orjson
from fastapi import FastAPI, Request, Response

from benchmarks import als_service

WRITE_EVENT = """
MERGE (user:PeerUser {id: $user}) MERGE (item:PeerItem {id: $item})
CREATE (user)-[:PEER_EVENT {time: timestamp()}]->(item)"""


@asynccontextmanager
async def connect_database(app):
    uri, password = os.environ["NEO4J_URI"], os.environ["NEO4J_PASSWORD"]
    async with neo4j.AsyncGraphDatabase.driver(uri, auth=("neo4j", password)) as driver, als_service.load_model(app):
        for label in ("PeerUser", "PeerItem"):
            await driver.execute_query(f"CREATE CONSTRAINT IF NOT EXISTS FOR (n:{label}) REQUIRE n.id IS UNIQUE")
        app.state.driver = driver
        yield


app = FastAPI(lifespan=connect_database)
app.post("/recommend")(als_service.recommend_to_visitor)
app.get("/recommend/{user}")(als_service.recommend_to_user)


@app.post("/events")
async def commit_event(request: Request):
    (event,) = orjson.loads(await request.body())
    await app.state.driver.execute_query(WRITE_EVENT, event, database_="neo4j")
    return Response(b'{"changed":true}', media_type="application/json")
