"""The meanings of names, and the targets that follow from them."""

import shlex

import pytest
from whyldr.errors import InvalidError
from whyldr.events.targets import describe_target_problem, replace_target, resolve_event_type
from whyldr.ingest.inference.graph_drafts import draft_graph
from whyldr.schema.event_types import classify_event_name
from whyldr.schema.schema import NodeType, Relation, Schema

TYPES = NodeType("Item", "R"), NodeType("User", "U")


def build_schema(names, target):
    relations = tuple(Relation(name, "User", "Item") for name in names.split())
    return Schema(TYPES, relations, target=tuple(f"User-[{name}]-Item" for name in target.split()))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("impression,view_item_list,Product List Viewed", "shown"),
        ("blockbuster_view,clickout item,view_cart,pageview,unique_view,cancel_button_click", "viewed"),
        ("addToCart,Product Added,add_to_wishlist,begin_checkout", "carted"),
        ("Order Completed,PURCHASED,transaction,checkout_completed", "bought"),
        ("thumbs_up,video_like,is_follow", "liked"),
        ("is_hate,NOT_INTERESTED,hide", "disliked"),
        ("unlike,remove_from_cart,Order Refunded,Product Removed", "taken back"),
        ("order_failed,recorder_used,verified_purchase,not_viewed,cancel,unknown,2", None),
    ],
)
def test_meaning_comes_from_whole_words(names, expected):
    assert {classify_event_name(name).type for name in names.split(",")} == {expected}


def test_http_type_finds_its_relation_or_adds_a_usual_one():
    schema = build_schema("BOUGHT", "BOUGHT")
    assert (
        resolve_event_type(schema, "purchase") == resolve_event_type(schema, "bought") == (schema, schema.relations[0])
    )
    updated, relation = resolve_event_type(schema, "thumbs down")
    assert (relation.type, updated.target, updated.dislikes) == ("DISLIKE", schema.target, ("User-[DISLIKE]-Item",))
    with pytest.raises(InvalidError, match="Choose from BOUGHT, view"):
        resolve_event_type(schema, "teleport")


@pytest.mark.parametrize("target", ["IMPRESSION CLICK", "IMPRESSION"])
def test_advised_command_takes_impressions_out_of_the_target(target):
    schema = build_schema("CLICK IMPRESSION", target)
    corrected = replace_target(schema, shlex.split(describe_target_problem(schema).partition("whyldr target")[2]))
    assert (corrected.target, describe_target_problem(corrected)) == (("User-[CLICK]-Item",), None)
    with pytest.raises(InvalidError, match="only shown"):
        replace_target(corrected, ["impression"])


def test_draft_of_an_existing_graph_follows_the_same_meanings():
    relations = build_schema("SHOWN VIEWED ORDER_FAILED PURCHASED REFUNDED HID", "").relations
    text = draft_graph(dict.fromkeys(TYPES, 1), dict.fromkeys(relations, 1), [])
    assert 'target = ["User-[PURCHASED]->Item"]' in text
