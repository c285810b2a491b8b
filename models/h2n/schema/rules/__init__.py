"""A business's rules as checked records. The catalogue matches them, and the ranking obeys them."""

from h2n.schema.checks import check_attributes
from h2n.schema.rules.attributes import check_return_attributes
from h2n.schema.rules.slate_rules import Rules, check_rules

__all__ = ["Rules", "check_attributes", "check_return_attributes", "check_rules"]
