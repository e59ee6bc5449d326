"""Which requests need which key, with and without --public."""

import json
import re
import subprocess
from urllib.parse import quote

import pytest
from starlette.testclient import TestClient
from support.processes import ADMIN_KEY
from whyldr.api import signin
from whyldr.api.app import build_app
from whyldr.api.guard import Guard
from whyldr.ownership import get_personal_labels
from whyldr.schema.schema import NodeType, Relation, Schema
from whyldr.settings import Settings

USER_LIST = "/recommend/listener-12"
PREFIX = "/shop/recs"
OPEN_ROUTES = {"GET /healthz", "GET /readyz", "POST /signin"}
PUBLIC_ROUTES = {"POST /complementary", "POST /recommend", "GET /trending"}
PUBLIC_ROUTES |= {"GET /similar/{label}/{id}", "GET /complementary/{label}/{id}"}
DEMO_ROUTES = {*PUBLIC_ROUTES, "GET /recommend/{user}"}


@pytest.fixture(scope="module")
def public_server(sample):
    """With a generated API key and a path prefix."""
    with sample.serve("--public", WHYLDR_PATH_PREFIX=f"{PREFIX}/", WHYLDR_API_KEY="") as server:
        yield server


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"])
@pytest.mark.parametrize("mode", ["closed", "public", "demo"])
@pytest.mark.parametrize("prefix", ["", PREFIX])
def test_routes_are_closed_unless_marked(tmp_path, host, mode, prefix):
    app = build_app()
    settings = Settings(home=tmp_path, host=host, public=mode == "public", demo=mode == "demo", path_prefix=prefix)
    for path in ("/unmarked", "/healthz", "/admin/unmarked"):
        app.add_api_route(path, lambda: None, methods=["PUT"], operation_id=path)
    client = TestClient(Guard(app, settings), "http://localhost", raise_server_exceptions=False)
    api_headers, keyless_routes = {"Authorization": f"Bearer {settings.get_key('api')}"}, set()
    for path, methods in app.openapi()["paths"].items():
        for method in map(str.upper, methods):
            url = prefix + re.sub(r"{\w+}", "1", path)
            if client.request(method, url).status_code != 401:
                keyless_routes.add(f"{method} {path}")
            status = client.request(method, url, headers=api_headers).status_code
            assert status != 401 and (status == 403) == path.startswith("/admin/")
    assert keyless_routes == OPEN_ROUTES.union({"public": PUBLIC_ROUTES, "demo": DEMO_ROUTES}.get(mode, ()))
    assert [client.head(path).status_code for path in ("/healthz", "/metrics")] == [200, 401]
    assert (tmp_path / "api-key").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "url",
    [
        "/similar/Artist/Björk?n=1000&tag=pop&linked=Tag:pop&offset=1",
        "/similar/Artist/Björk?path=RTR",
        "/similar/Tag/jazz?path=TR",
        "/similar/Artist/Björk?reason=true&diversity=0.5&boost=2:Tag:pop&max_per=3:Tag&pin=AC/DC",
        "/trending?n=1000&reason=true&not_linked=Tag:pop&exclude_seen=false",
        "/complementary/Artist/Björk?reason=true&linked_any=Tag:pop&linked_any=Tag:electronic",
    ],
)
def test_public_opens_item_lists(public_server, url):
    response = public_server.anonymous.get(url, headers={"Origin": "https://shop.example"})
    assert response.json()["items"] and response.headers["Access-Control-Allow-Origin"] == "*"


def test_only_public_routes_answer_other_origins(public_server):
    def send_preflight(url, header="content-type"):
        headers = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": header}
        return public_server.anonymous.options(url, headers=headers | {"Origin": "https://shop.example"})

    assert send_preflight("/recommend").is_success and send_preflight("/complementary").is_success
    assert not send_preflight("/recommend", "authorization").is_success
    for url in (USER_LIST, "/edges", "/signin", "/admin/train"):
        assert "Access-Control-Allow-Origin" not in send_preflight(url).headers
    refusal = public_server.anonymous.get("/trending?n=0", headers={"Origin": "https://shop.example"})
    assert (refusal.status_code, refusal.headers["Access-Control-Allow-Origin"]) == (422, "*")


def test_keyless_body_has_a_smaller_limit(public_server):
    body = json.dumps({"items": ["x" * 100] * 6_000}).encode()
    for content in (body, iter([body])):  # with a declared length, and in chunks
        response = public_server.anonymous.post("/recommend", content=content)
        assert response.status_code == 413 and "500,000 with no key" in response.json()["detail"]
    assert public_server.admin.post("/recommend", content=body).is_success


def test_each_answer_needs_the_role_of_what_it_holds(sample, public_server):
    playlist = quote(sample.database.query("MATCH (p:Playlist) RETURN p.id AS id LIMIT 1")[0]["id"], safe="")
    for path, properties in (("Artist/Björk", {"cost": 3}), ("User/listener-1", {"email": "a@b.example", "vip": True})):
        public_server.admin.put(f"/nodes/{path}", json={"properties": properties}).raise_for_status()
    item_lists = ["/similar/Artist/Björk", "/complementary/Artist/Björk", "/trending"]
    link_options = ["linked=", "linked_any=", "not_linked=", "boost=2:"]
    keyed_options = [
        "explain=true",
        "user=listener-1",
        "fields=cost",
        "where=cost>2",
        "boost=2:cost>2",
        "boost_by=cost",
    ]
    keyed_options += ["max_per=1:cost", "max_per=1:Playlist", *(f"{name}Playlist:{playlist}" for name in link_options)]
    keyed_urls = [
        *(f"{url}?{option}" for url in item_lists for option in keyed_options),
        *(USER_LIST + suffix for suffix in ("", "/tags", "/users?candidates=listener-1")),
        "/similar/Artist/Björk?path=Artist-[CO_OCCURS]-Artist",
        *(f"/similar/Artist/Björk?path={path}" for path in ("RUR", "RPR", "RTUR", "RT")),
        *("/similar/User/listener-12", f"/similar/Playlist/{playlist}?path=PR", "/metrics"),
    ]
    people_options = ["fields=email", "where=email=a@b.example", "hide=vip", "linked=Artist:Björk", "tag=pop"]
    admin_urls = [
        *(f"{url}?{name}User:listener-1" for url in item_lists for name in link_options),
        *(
            f"{url}?{option}"
            for url in (f"{USER_LIST}/users", "/similar/User/listener-12")
            for option in people_options
        ),
        *(f"/similar/Artist/Björk?path={path}" for path in ("RU", "RP", "RTU")),
        *(f"/similar/User/listener-12?path={path}" for path in ("UU", "UT", "UR", "UPR")),
        *(f"/similar/Playlist/{playlist}?path={path}" for path in ("", "PU")),
        *("/similar/Tag/jazz?path=TU", "/audience/Artist/Björk", "/nodes/User/listener-1"),
    ]
    api_headers = {"Authorization": f"Bearer {(sample.home / 'api-key').read_text()}"}
    get = public_server.anonymous.get
    actual = {
        url: [
            response.status_code for response in (get(url), get(url, headers=api_headers), public_server.admin.get(url))
        ]
        for url in keyed_urls + admin_urls
    }
    assert actual == {url: [401, 403 if url in admin_urls else 200, 200] for url in actual}
    post = public_server.anonymous.post
    for url in ("/recommend", "/complementary"):
        assert post(url, json={"items": ["Björk"], "exclude": ["AC/DC"]}).is_success
        for body in ({"explain": True}, {"fields": ["cost"]}, {"linked": ["User:listener-1"]}, {"linked": ["User:x"]}):
            assert post(url, json=body | {"items": ["Björk"]}).status_code == 401
    assert post("/complementary", json={"items": ["Björk"], "user": "listener-1"}).status_code == 401
    assert post("/batch/recommend", json={"users": ["listener-1"]}).status_code == 401
    assert post(USER_LIST, json={}).status_code == public_server.anonymous.get(f"{USER_LIST}/repeat").status_code == 401


@pytest.mark.parametrize("label", ["U", "user", " User", "`User`", "Annotation"])
def test_other_spellings_of_a_personal_type_give_no_list(public_server, label):
    urls = [f"/trending?{name}={label}:listener-1" for name in ("linked", "linked_any", "not_linked")]
    urls += [f"/{route}/{label}/listener-1" for route in ("similar", "complementary")]
    assert {public_server.anonymous.get(url).status_code for url in urls} <= {401, 422}


def build_schema(target, *label_pairs):
    labels = sorted({label for pair in label_pairs for label in pair})
    relations = tuple(Relation(f"{source}_{end}".upper(), source, end) for source, end in label_pairs)
    return Schema(tuple(NodeType(label, label[0]) for label in labels), relations, target=(target,))


def test_ownership_is_transitive_and_stops_at_items():
    label_pairs = [("Order", "User"), ("Order", "Line"), ("Line", "Item"), ("Item", "Brand")]
    schema = build_schema("User-Order-Line-Item", *label_pairs)
    assert get_personal_labels(schema) == {"User", "Order", "Line"}


def test_printed_curl_line_works_and_holds_no_key(sample, public_server):
    output = public_server.log.read_text()
    (line,) = re.findall(r"curl .*", output)
    assert f"{PREFIX}/recommend/" in line and (sample.home / "api-key").read_text() not in output
    line = line.replace("/USER", "/USER?explain=true")  # which needs the key
    assert '"why"' in subprocess.run(line, shell=True, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("forwarded_prefix", ["", PREFIX])
def test_prefix_works_whether_or_not_the_proxy_strips_it(public_server, forwarded_prefix):
    client = public_server.anonymous
    links = re.findall(r"""["'](/[^"']+\.(?:js|css|png|json))["']""", client.get(f"{forwarded_prefix}/docs").text)
    assert len(links) == 4 and all(link.startswith(f"{PREFIX}/") for link in links)
    for path in (*links, "/", "/console/app.js", "/trending"):
        assert client.get(forwarded_prefix + path.removeprefix(PREFIX)).is_success, path
    assert client.get(f"{forwarded_prefix}/openapi.json").json()["servers"] == [{"url": PREFIX}]
    assert client.get(PREFIX).headers["location"] == f"{PREFIX}/"


def test_console_requests_stay_under_the_prefix(chromium, public_server):
    with chromium.new_context() as context:
        page, urls = context.new_page(), []
        page.on("request", lambda request: urls.append(request.url))
        page.goto(f"{public_server.url}{PREFIX}/#signin={signin.create_token(ADMIN_KEY)}")
        page.get_by_role("heading", name="Recommended").wait_for()
    assert [url for url in urls if not url.startswith(f"{public_server.url}{PREFIX}/")] == []


def test_token_is_bound_to_its_key():
    assert signin.is_valid_token(signin.create_token("key"), "key")
    assert not any(signin.is_valid_token(token, "key") for token in (signin.create_token("other"), "", "é.é.é"))


def test_only_the_admin_key_names_other_users_playlists(sample, public_server):
    admin, api_key = public_server.admin, (sample.home / "api-key").read_text()
    public_server.wait_for_job(admin.post("/admin/metapaths", json={"path": "URPR", "method": "walk"}))
    admin.put("/admin/weights", json={"weights": {"walk:URPR": 100.0}}).raise_for_status()

    def get_playlist_paths(key):
        response = admin.get(f"{USER_LIST}?explain=true", headers={"Authorization": f"Bearer {key}"})
        paths = [path for item in response.json()["items"] for reason in item["why"] for path in reason["paths"]]
        return [path for path in paths if path["nodes"][-2]["label"] == "Playlist" and len(path["nodes"]) > 3]

    names = {path["nodes"][-2]["name"] for path in get_playlist_paths(ADMIN_KEY)}
    paths = get_playlist_paths(api_key)
    assert names and paths
    for path in paths:
        assert path["nodes"][-2].keys() == {"label", "count"}
        count = path["nodes"][-2]["count"]
        assert (f"{count} playlists" if count > 1 else "a playlist") in path["sentence"]
        assert not any(name in path["sentence"] for name in names)
