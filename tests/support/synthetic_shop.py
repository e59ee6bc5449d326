"""A synthetic shop with typed properties, small enough to train in a second."""

DATASET = """
types = { Customer = "U", Product = "R" }
recommend = { target = "Customer-[BOUGHT]-Product" }

[[edges]]
file = "orders.csv"
relation = "BOUGHT"
from = "Customer:customer"
to = "Product:product"

[[nodes]]
file = "products.csv"
id = "Product:product"
name = "name"
properties = { price = "number", year = "number", brand = "text", launched = "date", out_of_stock = "boolean" }
"""
CUSTOMER_COUNT, PRODUCT_COUNT = 6, 10


def load_shop(store):
    """Customer `cN` bought `pN` and the two products after it. Names and brands look like spreadsheet formulas."""
    orders = [f"c{user},p{user + step}" for user in range(CUSTOMER_COUNT) for step in range(3)]
    products = [f"p{n},=Product {n},{n}.5,{1995 + n},@brand,2020-01-{10 + n},false" for n in range(PRODUCT_COUNT)]
    (store.home / "orders.csv").write_text("\n".join(["customer,product", *orders]))
    (store.home / "products.csv").write_text(
        "\n".join(["product,name,price,year,brand,launched,out_of_stock", *products])
    )
    (dataset_path := store.home / "dataset.toml").write_text(DATASET)
    store.run("load", dataset_path)
    return store
