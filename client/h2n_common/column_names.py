"""The usual names of a log's columns, for files, data frames and dicts alike.

A role's names come in tiers, each a string of folded names with spaces between. An earlier tier wins.
"""

import re

ITEM_NAMES = (
    "itemid item",
    "productid movieid articleid contentid listingid offerid videoid bookid songid trackid businessid newsid adid",
    "sku asin productcode stockcode articlenumber artikelnummer",
    "lineitemsku itemsku productsku itemcode itemnumber",
)
USER_NAMES = (
    "userid user",
    "customerid householdid customer visitorid memberid clientid shopperid readerid reviewerid accountid username uid",
)
REWARD_NAMES = (
    "reward",
    "click clicked rating label stars overall isclick purchased bought converted conversion liked",
)
TIME_NAMES = (
    "time timestamp",
    "datetime eventtime eventtimestamp createdat occurredat ts transactiontimestamp unixreviewtime shownat clickedat",
    "date orderdate invoicedate eventdate purchasedat orderedat",
)
PROBABILITY_NAMES = ("probability propensity propensityscore pscore prob",)
# The first tier can only be the type of an event. The second may be something else, such as the type of an item.
TYPE_NAMES = (
    "eventtype eventname feedbacktype actiontype interactiontype activitytype behaviortype behaviourtype behavior "
    "behaviour",
    "type event action interaction activity feedback",
)
EVENT_ID_NAMES = ("eventid",)
BASKET_NAMES = (
    "basketid basket",
    "orderid ordernumber orderno",
    "invoiceid invoicenumber invoiceno invoice transactionid receiptid",
    "cartid",
)
VALUE_NAMES = ("value eventvalue linevalue linetotal lineitemtotal revenue itemrevenue salesvalue netsales sales",)
UNIT_PRICE_NAMES = ("unitprice lineitemprice itemprice itemcost productprice price einzelpreis preis",)
QUANTITY_NAMES = ("quantity qty lineitemquantity itemquantity productquantity quantityordered qtyordered units menge",)
TITLE_NAMES = "title name producttitle productname itemtitle itemname displayname movietitle posttitle titel titre"

# RecBole writes a type after each name, and Google Merchant's feeds a namespace before it.
_MARKS = re.compile(r"^g:|:(token|float)(_seq)?$")


def untyped(name: str) -> str:
    return _MARKS.sub("", name)


def fold(name: str) -> str:
    """A column's name without case, spaces or punctuation: `Item ID`, `itemId` and `item_id:token` are one."""
    return re.sub(r"[\W_]+", "", untyped(name.casefold()))
