import unittest

from ec2_prices import Price, repair

MEMORY = {"m.1": 8, "m.2": 16, "m.4": 32, "m.8": 64}


class Repair(unittest.TestCase):
    def test_the_rate_per_gib_mends_zeros_and_surcharges_even_when_most_are_wrong(self) -> None:
        listed = {"m.1": 0.1, "m.2": 0.22, "m.4": 0.44, "m.8": 0}
        prices = repair({name: {"us-east-1": price} for name, price in listed.items()}, MEMORY)
        expected = [Price(0.1, False), Price(0.2, True), Price(0.4, True), Price(0.8, True)]
        self.assertEqual([prices[name, "us-east-1"] for name in MEMORY], expected)

    def test_sizes_that_do_not_cost_by_memory_are_mended_from_other_regions(self) -> None:
        listed = {
            "m.1": {"us-east-1": 1.0, "eu-west-1": 1.5},
            "m.2": {"us-east-1": 1.32, "us-east-2": 1.2, "eu-west-1": 0},
            "m.4": {"us-east-1": 1.6, "eu-west-1": 2.4},
        }
        prices = repair(listed, MEMORY)
        self.assertEqual(prices["m.2", "us-east-1"], Price(1.2, True))
        self.assertEqual(prices["m.2", "eu-west-1"], Price(1.8, True))
        self.assertNotIn(("m.8", "us-east-1"), prices)

    def test_a_family_has_no_price_where_it_is_listed_as_zero(self) -> None:
        prices = repair({"m.1": {"us-east-1": 0.1, "eu-west-1": 0}}, MEMORY)
        self.assertEqual(prices, {("m.1", "us-east-1"): Price(0.1, False)})
