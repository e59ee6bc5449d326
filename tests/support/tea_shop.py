"""A tiny synthetic shop with prices and times, for tests of scenarios and experiments."""

from random import Random

CUSTOMER_COUNT, PRODUCT_COUNT = 40, 30
PRICES = {f"p{number}": number + 1 for number in range(PRODUCT_COUNT)}
DATASET = """
types = { Customer = "U", Product = "R", Brand = "B" }
recommend = { target = "Customer-[BOUGHT]-Product" }
nodes = [{ file = "products.csv", id = "Product:product", properties = { price = "number", sold_out = "boolean" } }]
edges = [
  { file = "products.csv", relation = "BY", from = "Product:product", to = "Brand:brand" },
  { file = "orders.csv", relation = "BOUGHT", from = "Customer:customer", to = "Product:product", time = "time" },
]
"""


def load_orders(store, orders):
    """Each order is a customer, a product and a time. Every fifth product is sold out."""
    products = [f"{id},b{price % 3},{price},{price % 5 == 0}" for id, price in PRICES.items()]
    (store.home / "products.csv").write_text("\n".join(["product,brand,price,sold_out", *products]))
    (store.home / "orders.csv").write_text(
        "\n".join(["customer,product,time", *(",".join(map(str, order)) for order in orders)])
    )
    (store.home / "shop.toml").write_text(DATASET)
    store.run("load", store.home / "shop.toml")


def create_shop(store):
    random = Random(0)
    store.clear()
    load_orders(
        store,
        [
            (f"c{customer}", f"p{product}", 1_700_000_000 + random.randrange(10**7))
            for customer in range(CUSTOMER_COUNT)
            for product in random.sample(range(customer % 3, PRODUCT_COUNT, 3), 4)
        ],
    )
    store.run("train")
    return store
