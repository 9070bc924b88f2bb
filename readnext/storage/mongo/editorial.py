"""The record of editorial rules."""

from collections.abc import Iterable
from datetime import UTC, datetime, tzinfo

from msgspec import structs

from readnext.durations import DAY, SECOND, Duration
from readnext.errors import UserError
from readnext.feed.links import article_id
from readnext.feed.orp import MAX_ID_LENGTH, MAX_LIMIT
from readnext.serving.editorial import ABOUT_ARTICLES, Rule, Rules
from readnext.storage.redis.state_parts import RULES
from readnext.storage.replicated_table import ENDED_KEPT, FORMAT, ReplicatedTable, Row
from readnext.storage.stores import Stores

MAX_RULES = 5000
MAX_PINS = 20
LONGEST_PIN = 366 * DAY


class NoSuchRule(UserError):
    pass


class TooManyRules(UserError):
    pass


class RuleStore(ReplicatedTable[Rules]):
    collection = "editorial_rules"
    """One document for each rule. It expires 30 days after the rule has ended."""
    table = RULES

    def __init__(self, stores: Stores, placement: str = "") -> None:
        """With `placement`, the rules that it sets and removes are that one's alone."""
        super().__init__(stores)
        self._placement = placement

    def pin(self, publisher: str, article: str, length: Duration) -> Rule:
        if length > LONGEST_PIN:
            raise UserError("a pin can last a year at most")
        end = round(datetime.now(UTC).timestamp() * SECOND) + length
        return self._set(publisher, Rule("pin", _checked(article_id(article), "article"), end))

    def block_article(self, publisher: str, article: str) -> Rule:
        return self._set(publisher, Rule("block-article", _checked(article_id(article), "article")))

    def block_category(self, publisher: str, category: str) -> Rule:
        return self._set(publisher, Rule("block-category", _checked(category, "category")))

    def set_max_age(self, publisher: str, age: Duration) -> Rule:
        return self._set(publisher, Rule("max-age", "", int(age)))

    def cap(self, publisher: str, count: int, category: str = "") -> Rule:
        if not 1 <= count <= MAX_LIMIT:
            raise UserError(f"a cap must be between 1 and {MAX_LIMIT}: to allow none, block the category")
        return self._set(publisher, Rule("cap", category and _checked(category, "category"), count))

    def remove(self, publisher: str, kind: str, subject: str = "") -> None:
        if kind in ABOUT_ARTICLES:
            subject = article_id(subject)
        name = kind, subject, self._placement
        if name not in map(_name, self.rules(publisher)):
            where = f" in the placement {self._placement}" if self._placement else ""
            raise NoSuchRule(f"{publisher!r} has no rule {f'{kind} {subject}'.strip()!r}{where}")
        self._documents.update_one(_by_id(publisher, *name), {"$set": {"ends": datetime.now(UTC)}})
        self._publish(publisher)

    def remove_all(self, publisher: str) -> None:
        """Of this store's placement."""
        own = {"publisher": publisher, "placement": self._placement}
        if self._documents.update_many(own, {"$set": {"ends": datetime.now(UTC)}}).modified_count:
            self._publish(publisher)

    def rules(self, publisher: str) -> list[Rule]:
        """Those in force, oldest first."""
        return _in_force(self._find({"publisher": publisher}))

    def to_table(self, documents: Iterable[Row]) -> Rules:
        return Rules.of(_in_force(documents))

    def _set(self, publisher: str, rule: Rule) -> Rule:
        rule = structs.replace(rule, placement=self._placement)
        others = [old for old in self.rules(publisher) if _name(old) != _name(rule)]
        is_pin = rule.kind == "pin"
        if len(others) >= MAX_RULES or (is_pin and sum(old.kind == "pin" for old in others) >= MAX_PINS):
            raise TooManyRules(
                f"a publisher can have {MAX_RULES:,} rules, {MAX_PINS} of them pins: remove one"
            )
        self._documents.create_index("ends", expireAfterSeconds=ENDED_KEPT // SECOND)
        document = {
            "format": FORMAT,
            "publisher": publisher,
            "kind": rule.kind,
            "subject": rule.subject,
            "value": rule.value,
            "placement": rule.placement,
            "created": datetime.now(UTC),
            "ends": datetime.fromtimestamp(rule.value / SECOND, UTC) if is_pin else None,
        }
        self._documents.replace_one(_by_id(publisher, *_name(rule)), document, upsert=True)
        self._publish(publisher)
        return rule


def describe(rule: Rule, zone: tzinfo = UTC) -> str:
    effect = _effect(rule, zone)
    return f"{effect}, in the placement {rule.placement}" if rule.placement else effect


def _effect(rule: Rule, zone: tzinfo) -> str:
    if rule.kind == "pin":
        return f"Listed first until {datetime.fromtimestamp(rule.value / SECOND, zone):%Y-%m-%d %H:%M} {zone}"
    if rule.kind == "max-age":
        return f"Nothing older than {Duration(rule.value)}"
    if rule.kind == "cap":
        return f"At most {rule.value} of {'this' if rule.subject else 'any one'} category in a list"
    return "Never recommended"


def _name(rule: Rule) -> tuple[str, str, str]:
    return rule.kind, rule.subject, rule.placement


def _by_id(publisher: str, kind: str, subject: str, placement: str) -> Row:
    kind = f"{kind}/{placement}" if placement else kind
    return {"_id": f"{kind}:{len(publisher)}:{publisher}:{subject}"}


def _checked(name: str, what: str) -> str:
    if not 0 < len(name) <= MAX_ID_LENGTH:
        raise UserError(f"name the {what}, in at most {MAX_ID_LENGTH} characters")
    return name


def _in_force(documents: Iterable[Row]) -> list[Rule]:
    now = datetime.now(UTC)
    return [
        Rule(rule["kind"], rule["subject"], int(rule["value"]), rule.get("placement", ""))
        for rule in documents
        if rule["ends"] is None or rule["ends"] > now
    ]
