"""A generated shop whose true click and purchase chances are known, so that a recommender can be judged on it."""

import math
import random
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

# Department, then aisle, then the aisle's typical price.
AISLES: dict[str, dict[str, float]] = {
    "Food": {"Bakery": 4, "Cheese": 9, "Coffee": 12, "Snacks": 3},
    "Home": {"Cookware": 45, "Lighting": 35, "Plants": 15, "Bedding": 55},
    "Outdoors": {"Running": 70, "Camping": 90, "Cycling": 60, "Climbing": 80},
    "Tech": {"Audio": 110, "Gaming": 60, "Cameras": 320, "Phones": 450},
    "Kids": {"Toys": 20, "Picture books": 10, "Puzzles": 14, "Crafts": 8},
}
# What each segment likes: its favourite aisle first.
TASTES: dict[str, tuple[str, ...]] = {
    "student": ("Gaming", "Snacks", "Audio"),
    "parent": ("Toys", "Picture books", "Puzzles"),
    "athlete": ("Running", "Cycling", "Climbing"),
    "cook": ("Cookware", "Cheese", "Bakery"),
    "traveller": ("Camping", "Cameras", "Phones"),
    "decorator": ("Plants", "Lighting", "Bedding"),
}
# A product of the first aisle is often ordered with one certain product of the second.
GOES_WITH = {
    "Bakery": "Cheese",
    "Cookware": "Coffee",
    "Gaming": "Audio",
    "Running": "Cycling",
    "Camping": "Cameras",
    "Plants": "Lighting",
    "Toys": "Puzzles",
}
DAYPART_AISLES = {"morning": "Coffee", "afternoon": "Crafts", "evening": "Snacks"}
BRANDS = ("Alder", "Birch", "Cedar", "Hazel", "Juniper", "Larch", "Maple", "Rowan")
DEVICES = ("phone", "laptop", "tablet")


@dataclass(frozen=True)
class Product:
    id: str
    department: str
    aisle: str
    brand: str
    price: float
    stars: float
    on_sale: bool
    appeal: float
    """Hidden from the recommender; `stars` is a noisy view of it."""

    @property
    def title(self) -> str:
        return self.id.replace("-", " ").title()

    def as_item(self) -> dict[str, Any]:
        """The product as `PUT /items` takes it."""
        return {
            "id": self.id,
            "categories": [f"{self.department} > {self.aisle}"],
            "features": {"brand": self.brand, "price": self.price, "stars": self.stars, "on_sale": self.on_sale},
        }


@dataclass(frozen=True)
class Shopper:
    id: str
    segment: str
    age: int
    thrifty: bool


@dataclass(frozen=True)
class Visit:
    shopper: Shopper
    device: str
    daypart: str

    @property
    def user_id(self) -> str:
        return self.shopper.id

    @property
    def context(self) -> dict[str, Any]:
        """What the shop knows of the visit. Age and device tell nothing, and only history gives the segment away."""
        return {
            "age": self.shopper.age,
            "uses_coupons": self.shopper.thrifty,
            "device": self.device,
            "daypart": self.daypart,
        }


class Shop:
    """The same arguments always give the same products and shoppers."""

    def __init__(self, seed: int = 0, products: int = 200, shoppers: int = 2000) -> None:
        rng, self.out_of_fashion = random.Random(seed), set[str]()
        shelves = [(department, aisle) for department, aisles in AISLES.items() for aisle in aisles]
        made = [_make_product(rng, number, *shelves[number % len(shelves)]) for number in range(products)]
        self.products = {product.id: product for product in made}
        self.shoppers = [
            Shopper(f"shopper-{number}", rng.choice(list(TASTES)), rng.randint(18, 79), rng.random() < 0.4)
            for number in range(shoppers)
        ]

    def items(self) -> list[dict[str, Any]]:
        return [product.as_item() for product in self.products.values()]

    def visit(self, rng: random.Random) -> Visit:
        return Visit(rng.choice(self.shoppers), rng.choice(DEVICES), rng.choice(list(DAYPART_AISLES)))

    def click_chance(self, visit: Visit, item_id: str) -> float:
        """The chance that the shopper clicks the product, once they see it."""
        product = self.products[item_id]
        liked = TASTES[visit.shopper.segment]
        score = product.appeal - 3.6 - 3 * (item_id in self.out_of_fashion)
        if product.aisle in liked:
            score += 3.2 - 0.6 * liked.index(product.aisle)
        if product.aisle == DAYPART_AISLES[visit.daypart]:
            score += 1.0
        if product.on_sale and visit.shopper.thrifty:
            score += 0.7
        return 1 / (1 + math.exp(-score))

    def purchase_chance(self, visit: Visit, item_id: str) -> float:
        """The chance that the shopper buys the product, once they have clicked it."""
        comfortable_price = 40 if visit.shopper.thrifty else 120
        return 0.5 / (1 + self.products[item_id].price / comfortable_price)

    def companion(self, item_id: str) -> str | None:
        """The product that is often ordered with this one."""
        aisle = self.products[item_id].aisle
        own, others = (
            [p.id for p in self.products.values() if p.aisle == name] for name in (aisle, GOES_WITH.get(aisle))
        )
        return others[own.index(item_id) % len(others)] if others else None

    @cached_property
    def bestseller(self) -> str:
        """The best single product to show everyone, as things stand when it is first asked for."""
        rng = random.Random(0)
        visits = [self.visit(rng) for _ in range(300)]
        return max(self.products, key=lambda item_id: sum(self.click_chance(visit, item_id) for visit in visits))

    def random_click_chance(self, visit: Visit) -> float:
        """What showing a product at random earns on this visit."""
        return fmean(self.click_chance(visit, item_id) for item_id in self.products)

    def best_click_chance(self, visit: Visit) -> float:
        """What a recommender that knew the truth would earn on this visit."""
        return max(self.click_chance(visit, item_id) for item_id in self.products)


def _make_product(rng: random.Random, number: int, department: str, aisle: str) -> Product:
    brand = rng.choice(BRANDS)
    appeal = rng.gauss(0, 0.5)
    return Product(
        id=f"{brand}-{aisle}-{number}".lower().replace(" ", "-"),
        department=department,
        aisle=aisle,
        brand=brand,
        price=round(AISLES[department][aisle] * rng.lognormvariate(0, 0.4), 2),
        stars=round(min(5.0, max(1.0, 3.8 + 0.8 * appeal + rng.gauss(0, 0.25))), 1),
        on_sale=rng.random() < 0.2,
        appeal=appeal,
    )
