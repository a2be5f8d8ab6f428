"""Repairs libcloud's EC2 prices, of which about three in ten are 0 or 6 to 25% too high.

A true price is the type's base price times a factor for its family and region. Errors only ever
raise a price or blank it, so the lowest figure on record is the right one.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

# These regions charge the same, which gives three chances to see each base price unspoilt.
BASE_REGIONS = ("us-east-1", "us-east-2", "us-west-2")
# Prices have three or four digits and memory sizes are uneven, so figures this close are one figure.
TOLERANCE = 1.025
# Nearly every wrong price is at most this many times the true one.
USUAL_ERROR = 1.12

# Dollars per hour by type, then region.
Listed = Mapping[str, Mapping[str, float]]


@dataclass(frozen=True)
class Price:
    dollars: float
    repaired: bool


def repair(listed: Listed, memory: Mapping[str, int]) -> dict[tuple[str, str], Price]:
    """A price by (type, region) for the types in `memory`, wherever their family has one in the region."""
    families = defaultdict(list)
    for name in memory:
        families[name.split(".")[0]].append(name)
    prices = {}
    for names in families.values():
        family = {name: {region: p for region, p in listed.get(name, {}).items() if p > 0} for name in names}
        base = base_prices(family, memory)
        for region, factor in region_factors(family, base).items():
            for name in base:
                prices[name, region] = reconcile(family[name].get(region), base[name] * factor)
    return prices


def base_prices(family: Listed, memory: Mapping[str, int]) -> dict[str, float]:
    """Most families cost one rate per GiB, which prices all their sizes. In the others each size stands alone."""
    seen = {name: [prices[region] for region in BASE_REGIONS if region in prices] for name, prices in family.items()}
    base = {name: min(prices) for name, prices in seen.items() if prices}
    if len(base) < 3:
        return base
    rate = lowest(price / memory[name] for name, price in base.items())
    if any(price > rate * memory[name] * USUAL_ERROR for name, price in base.items()):
        return cross_check(family, base)
    return {name: reconcile(base.get(name), rate * memory[name]).dollars for name in family}


def cross_check(family: Listed, base: Mapping[str, float]) -> dict[str, float]:
    """Lowers a base price that is spoilt in all base regions, when two other regions agree on less."""
    usual = {region: lowest_twice(values) for region, values in ratios(family, base).items()}
    checked = {}
    for name, price in base.items():
        implied = [p / factor for region, p in family[name].items() if (factor := usual[region])]
        checked[name] = reconcile(price, lowest_twice(implied) or price).dollars
    return checked


def region_factors(family: Listed, base: Mapping[str, float]) -> dict[str, float]:
    """How many times its base prices the family costs in each region."""
    return {region: 1 if region in BASE_REGIONS else lowest(values) for region, values in ratios(family, base).items()}


def ratios(family: Listed, base: Mapping[str, float]) -> dict[str, list[float]]:
    by_region = defaultdict(list)
    for name in base:
        for region, price in family[name].items():
            by_region[region].append(price / base[name])
    return by_region


def reconcile(listed: float | None, expected: float) -> Price:
    if listed is not None and listed <= expected * TOLERANCE:
        return Price(listed, repaired=False)
    return Price(round(expected, 5), repaired=True)


def lowest(figures: Iterable[float]) -> float:
    """The lowest figure, with its rounding evened out."""
    ordered = sorted(figures)
    return median(figure for figure in ordered if figure <= ordered[0] * TOLERANCE)


def lowest_twice(figures: Iterable[float]) -> float | None:
    """The lowest figure that a second one confirms."""
    return next((low for low, high in pairwise(sorted(figures)) if high <= low * TOLERANCE), None)
