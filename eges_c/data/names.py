"""Find columns by the names that users give them, or by their usual ones."""

import re
from collections.abc import Sequence

ROW_NUMBERS = re.compile(r"|Unnamed: \d+|__index_level_\d+__")  # as pandas names its index
# Folded names in tiers: a later tier counts only where no earlier one matches.
_USUAL = {
    "item": (
        "itemid sku skuid productid asin articleid movieid trackid songid videoid bookid contentid listingid "
        "goodsid stockcode itemcode productcode iid aid lineitemsku",
        "item product article movie track song video",
    ),
    "user": (
        "userid customerid visitorid clientid memberid reviewerid buyerid uid",
        "user customer visitor username accountid deviceid cookieid anonymousid userpseudoid",
    ),
    "time": (
        "timestamp ts eventtime eventtimestamp eventts datetime actiontime clicktime unixtime unixreviewtime "
        "timestampms tsms timems",
        "time createdat occurredat clickedat viewedat purchasedat orderedat transactiontimestamp "
        "transactiontime ordertime purchasetime",
        "date eventdate orderdate invoicedate purchasedate transactiondate datecreated createddate tdat",
    ),
    "session": (
        "sessionid session usersession gasessionid visitid basketid basket",
        "orderid invoiceno invoiceid invoice cartid",
    ),
    "action": (
        "action actiontype eventtype behaviortype behaviourtype",
        "event eventname behavior behaviour interactiontype activitytype",
        "type",
    ),
    "dwell": ("dwell dwelltime dwellseconds",),
    "source": ("source src from sourceid srcid fromid sourceitem fromitem node1",),
    "target": ("target dst dest destination to targetid dstid toid targetitem toitem node2",),
    "weight": ("weight count transitions",),
}


def fold(name: object) -> str:
    """Reduce a column's name to what is left without case, spacing, punctuation and RecBole's type."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", str(name).casefold()) or str(name)


def words(name: str) -> str:
    """Spell `addToCart` and `add_to_cart` as "add to cart"."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).lower()


def usual(*roles: str) -> frozenset[str]:
    return frozenset(name for role in roles for tier in _USUAL[role] for name in tier.split())


def surest(role: str) -> list[str]:
    return _USUAL[role][0].split()


def listing(names: Sequence[str]) -> str:
    return ", ".join(f"{name!r:.60}" for name in names[:40]) + ", ..." * (len(names) > 40)


def candidates(names: Sequence[str], role: str, taken: Sequence[int | None] = ()) -> list[int]:
    """Return the positions of the columns that go by the role's most usual names."""
    for tier in _USUAL[role]:
        if found := [at for at, name in enumerate(names) if fold(name) in tier.split() and at not in taken]:
            return found
    return []


def named(names: Sequence[str], wanted: str, option: str) -> int:
    """Return the position of a column. Case and spacing count only where they tell two apart."""
    for spell in (str, fold):
        found = [at for at, name in enumerate(names) if spell(name) == spell(wanted)]
        if len(found) == 1:
            return found[0]
    cause = "several columns have" if found else "no column has"
    raise ValueError(f"{option}={wanted!r}, but {cause} that name. The columns are: {listing(names)}")


def only(names: Sequence[str], role: str, found: list[int]) -> int | None:
    """Return the one candidate for a role, if there is any."""
    if len(found) > 1:
        either = " or ".join(repr(names[at]) for at in found)
        raise ValueError(
            f"the {role} column may be {either}: choose with {role}=. The columns are: {listing(names)}"
        )
    return found[0] if found else None


def as_names(given: str | Sequence[str] | None) -> list[str]:
    return [] if given is None else [given] if isinstance(given, str) else list(map(str, given))
