"""The roles that a column can play, and the names that it then usually has: in files, data frames and dicts alike.

To teach H2N a name, add it here, without case or punctuation. Names come in tiers, and an earlier tier wins. Imported
rows are known by their user, item, type and time. So a name that would change those in a file that is read today goes
into one of the `OTHER_` roles, which keep such rows recognisable.
"""

import re
from typing import NamedTuple


class Role(NamedTuple):
    noun: str
    flag: str  # of `h2n import`, if one names the column
    tiers: tuple[str, ...]

    @property
    def names(self) -> list[str]:
        return " ".join(self.tiers).split()


def _role(noun: str, flag: str, *tiers: str) -> Role:
    return Role(noun, flag, tiers)


# What users did

ITEM = _role(
    "the item's id",
    "--item",
    "itemid item",
    "productid movieid articleid contentid listingid offerid videoid bookid songid trackid businessid newsid adid",
    "sku asin productcode stockcode articlenumber artikelnummer",
    "lineitemsku itemsku productsku itemcode itemnumber tisku",
)
USER = _role(
    "the user's id",
    "--user",
    "userid user",
    "customerid householdid customer visitorid memberid clientid shopperid readerid reviewerid accountid username uid",
)
EMAIL = _role("the user's id", "--user", "email customeremail billingemail emailaddress buyeremail useremail")
VISITOR = _role(
    "the visitor's id",
    "--user",
    "userpseudoid anonymousid anonid domainuserid distinctid fullvisitorid visitorid cookieid deviceid",
    "sessionid usersession session",
)
TIME = _role(
    "the time",
    "--time",
    "time timestamp",
    "datetime eventtime eventtimestamp createdat occurredat ts transactiontimestamp unixreviewtime shownat clickedat",
    "date orderdate invoicedate eventdate purchasedat orderedat",
)
OTHER_TIME = _role(
    "the time",
    "--time",
    "derivedtstamp collectortstamp clicktimestamp datecreated datecreatedgmt created createdon createddate",
    "dateadded dateadd purchasedate transactiondate ordertime placedat processedat viewedat sentat",
    "creationdate visitdate datum",
)
# The first tier can only be the type of an event. The second may be something else, such as the type of an item.
TYPE = _role(
    "the type of event",
    "--type",
    "eventtype eventname feedbacktype actiontype interactiontype activitytype behaviortype behaviourtype behavior "
    "behaviour",
    "type event action interaction activity feedback",
)
OTHER_TYPE = _role("the type of event", "--type", "ecommerceactiontype seaction eventaction actionname eventkind verb")
REWARD = _role(
    "the reward",
    "--reward",
    "reward",
    "click clicked rating label stars overall isclick purchased bought converted conversion liked",
)
PROBABILITY = _role("the probability", "--probability", "probability propensity propensityscore pscore prob")
EVENT_ID = _role("the event's id", "--key", "eventid")
BASKET = _role(
    "the basket's id",
    "--basket",
    "basketid basket",
    "orderid ordernumber orderno",
    "invoiceid invoicenumber invoiceno invoice transactionid receiptid",
    "cartid",
)
VALUE = _role(
    "the value",
    "--value",
    "value eventvalue linevalue linetotal lineitemtotal revenue itemrevenue salesvalue netsales sales",
)
UNIT_PRICE = _role("a price", "", "unitprice lineitemprice itemprice itemcost productprice price einzelpreis preis")
QUANTITY = _role(
    "a quantity",
    "",
    "quantity qty lineitemquantity itemquantity productquantity quantityordered qtyordered units menge",
)
AMOUNT = _role("an amount", "", "amount total linetotal revenue sales netsales salesvalue")
RETURNED = _role("whether a purchase is a return", "", "returned isreturn isreturned refunded isrefund isrefunded")
ORDER_STATUS = _role("an order's status", "", "status orderstatus itemstatus linestatus financialstatus paymentstatus")
CANCELLED = _role("whether it was cancelled", "", "cancelledat canceledat cancelled canceled iscancelled iscanceled")

# A catalogue

ID = _role(
    "the item's id", "--id", "id itemid", *ITEM.tiers[1:], "item uuid slug handle code guid", "urlhandle", "link"
)
GROUP = _role("the item of which the row is a variant", "", "itemgroupid")
ALIAS_LIST = _role("other ids of the item", "", "aliases skus variantskus variantids")
ALIAS = _role("another id of the item", "", "sku variantsku variationsku variantid variationid productcodesku")
CATEGORIES = _role(
    "the categories",
    "--category",
    "categories categorypath categorypaths",
    "category categoryname productcategory itemcategory genres genre kategorie categorie catégorie categoria categoría",
    "section topic topics department producttype aisle",
    "categoryid categoryids",
    "googleproductcategory categorytree productcategories breadcrumb breadcrumbs kategorien catégories categorías",
)
# Here the tiers are the levels of a tree, from the top. Two or more of them in a file form a path.
LEVELS = _role(
    "a level of the tree",
    "--path",
    "department division maincategory mastercategory",
    "category productcategory itemcategory section aisle",
    "subcategory productsubcategory subsection",
    "producttype articletype subsubcategory",
)
ACTIVE = _role("whether it is active", "--active", "active isactive")
BLOCKED = _role("whether it is blocked", "", "blocked isblocked")
EXPIRY = _role("the expiry time", "--expires-at", "expiresat expires expiry expirydate expirationdate validuntil")
TITLE = _role(
    "title", "", "title name producttitle productname itemtitle itemname displayname movietitle posttitle titel titre"
)
DESCRIPTION = _role("title", "", "description productdescription itemdescription")
PRICE = _role(
    "price",
    "",
    "price variantprice regularprice unitprice retailprice listprice productprice preis prix precio",
    "pricetaxincluded pricetaxexcluded",
)
SALE_PRICE = _role("a sale's price", "", "saleprice specialprice")
SALE_START = _role("when it starts", "", "datesalepricestarts specialpricefromdate specialfromdate")
SALE_END = _role("when it ends", "", "datesalepriceends specialpricetodate specialtodate")
SALE_PERIOD = _role("its start/end", "", "salepriceeffectivedate")
STOCK = _role(
    "stock",
    "",
    "stock variantinventoryqty inventoryquantity inventoryqty stockquantity stockqty stocklevel stockcount inventory "
    "inventorycount totalinventory quantityinstock unitsinstock quantityavailable availablequantity quantityonhand "
    "onhand currentstocklevel currentstock bestand lagerbestand quantity qty",
)
BRAND = _role("brand", "", "brand brands brandname vendor manufacturer marke hersteller marque marca")
IMAGE = _role(
    "image",
    "",
    "image imagelink imagesrc imageurl images imageurls productimageurl mainimage baseimage featuredimage picture "
    "photo img imgurl thumbnail thumbnailurl posterurl",
)
PUBLISHED_AT = _role(
    "published_at",
    "",
    "publishedat publishdate publisheddate publicationdate datepublished pubdate postdate publishedon publishtime "
    "published",
    "createdat createddate creationdate datecreated dateadded",
)

# RecBole writes a type after each name, and Google Merchant's feeds a namespace before it.
_MARKS = re.compile(r"^g:|:(token|float)(_seq)?$")
_HINT = re.compile(r"\s*(\([^()]*\)|\[[^\[\]]+\])")
_PATH = re.compile(r"(?:.*\.)?(\w+?)s?(?:\[\])?\.(\w+)")


def untyped(name: str) -> str:
    return _MARKS.sub("", name)


def fold(name: str) -> str:
    """A column's name without case, spaces or punctuation: `Item ID`, `itemId` and `item_id:token` are one."""
    return re.sub(r"[\W_]+", "", untyped(name.casefold()))


def bare(name: str) -> str:
    """The same, without a hint as in `Active (0/1)`, or a path as in `items[].price`. `items[].id` is an item id."""
    if found := _PATH.fullmatch(name):
        name = found[1] + found[2] if fold(found[2]) in ("id", "name", "title", "type") else found[2]
    return fold(_HINT.sub("", name)) or fold(name)
